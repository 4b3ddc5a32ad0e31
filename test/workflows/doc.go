// Package workflows tests durable workflows, in code and as state machines: steps, events, versions, triggers, dumps and faults.
package workflows
