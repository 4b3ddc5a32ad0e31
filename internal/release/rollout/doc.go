// Package rollout is the controller for Releases. A release changes several objects, all together or not at all.
//
// A release goes through these steps:
//
//  1. It is submitted (submit.go), and waits for earlier releases of the same objects (queue.go).
//  2. It is planned: each object gets a state before and a state after (plan.go, rollbacks.go, analysis.go).
//  3. Its code is built (staging.go), and its new versions are loaded as a trial (trials.go). These steps only add staged objects,
//     which nothing calls. If either step fails, the staged objects are deleted, and nothing else has changed (cleanup.go).
//     The plan then takes in what others have written meanwhile (rebase.go).
//  4. The plan is stored as the release's journal (journal.go). From here on, a restarted server continues with that plan.
//  5. The switch puts the plan into effect (switch.go, access.go). If it fails, the journal is used to undo it (undo.go).
//
// A release's subject is the project or the function that it changes. A staged object is stored with an annotation that keeps it
// out of effect. A record is an encrypted blob that holds a release's request or its journal (records.go).
//
// Every step can be repeated, so a new leader simply runs an unfinished release again, from its plan or from its journal.
// run.go has the sequence, and is the place to start reading.
package rollout
