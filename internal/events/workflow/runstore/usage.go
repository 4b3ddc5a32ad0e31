package runstore

import (
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// These are the usages that the runs have. Their values are stored.
const (
	// allRuns is the number and the size of each workflow's runs.
	allRuns = "runs"
	// runningRuns and failedRuns count runs under the name WORKFLOW:VERSION. A run that has timed out counts as failed.
	runningRuns = "running-runs"
	failedRuns  = "failed-runs"
)

// rowBytes is about the space that a run takes besides its records.
const rowBytes = 300

func sizeKey(workflow store.Key) database.UsageKey {
	return database.UsageKey{Counted: allRuns, Namespace: workflow.Namespace, Name: workflow.Name}
}

func versionKey(counted string, workflow store.Key, version string) database.UsageKey {
	return database.UsageKey{Counted: counted, Namespace: workflow.Namespace, Name: workflow.Name + ":" + version}
}

func countPhase(tx *database.Tx, run *Run, change int64) {
	switch run.Phase {
	case v1.RunRunning:
		tx.AddUsage(versionKey(runningRuns, run.WorkflowKey(), run.Version), change, 0)
	case v1.RunFailed, v1.RunTimedOut:
		tx.AddUsage(versionKey(failedRuns, run.WorkflowKey(), run.Version), change, 0)
	}
}

// CheckRoom returns a [limit.ExceededError] if a workflow's namespace, or the server, has no room for more bytes of runs.
func CheckRoom(tx *database.Tx, limits *limit.Set, workflow store.Key, bytes int) error {
	key := sizeKey(workflow)
	if err := limits.RunsNamespace.Check(tx.Usage(key.InNamespace()).Bytes + int64(bytes)); err != nil {
		return err
	}
	return limits.RunsSize.Check(tx.Usage(key.Total()).Bytes + int64(bytes))
}

// Totals returns the number and the size of all runs.
func Totals(db *database.DB) database.Totals { return db.Totals(allRuns) }

// Workflows lists the workflows that have any run.
func Workflows(db *database.DB) []store.Key {
	var workflows []store.Key
	for key := range db.Usages(allRuns) {
		workflows = append(workflows, store.Key{Namespace: key.Namespace, Name: key.Name})
	}
	return workflows
}

// A Program is one version of a workflow's code, or any state machine with the workflow's name if Version is empty.
type Program struct {
	Workflow store.Key
	Version  string
}

// CountRunning returns the number of runs that have not ended, for each program that has any.
func CountRunning(db *database.DB) map[Program]int64 { return countByProgram(db, runningRuns) }

// CountFailed returns the number of runs that can be retried, for each program that has any.
func CountFailed(db *database.DB) map[Program]int64 { return countByProgram(db, failedRuns) }

func countByProgram(db *database.DB, counted string) map[Program]int64 {
	counts := map[Program]int64{}
	for key, usage := range db.Usages(counted) {
		name, version, _ := strings.Cut(key.Name, ":")
		counts[Program{store.Key{Namespace: key.Namespace, Name: name}, version}] = usage.Count
	}
	return counts
}

// IsNeeded reports whether any run of a program has not ended, or can be retried.
func IsNeeded(db *database.DB, program Program) bool {
	running := db.Usage(versionKey(runningRuns, program.Workflow, program.Version))
	failed := db.Usage(versionKey(failedRuns, program.Workflow, program.Version))
	return running.Count+failed.Count > 0
}
