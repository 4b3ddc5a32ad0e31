package runstore

import (
	"fmt"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// A Filter selects runs. A field that has its zero value selects every run.
type Filter struct {
	Namespace, Workflow, Phase string
	// Since and Until select the runs with Since <= Started < Until.
	Since, Until time.Time
	// EndedBefore selects the runs that have ended before a time.
	EndedBefore time.Time
	// IsOldestFirst reverses the order. After selects the runs that come after the run with this Sequence.
	IsOldestFirst bool
	After         int64
	// HasEnded selects the runs that have ended, and HasResource the runs that a WorkflowRun has asked for.
	HasEnded, HasResource bool
}

// Selects reports whether a run has the filter's namespace, workflow, phase and time of start.
func (f Filter) Selects(run *v1.Run) bool {
	matches := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
	isInTime := !run.StartedAt.Before(f.Since) && (f.Until.IsZero() || run.StartedAt.Before(f.Until))
	return isInTime && matches(f.Namespace, run.Namespace) && matches(f.Workflow, run.Workflow) && matches(f.Phase, run.Phase)
}

// byWorkflowIndex is the condition that lets a query use the index stoke_runs_workflow.
const byWorkflowIndex = `workflow <> ''`

// List returns the first runs that a filter selects, up to a count. The newest come first, unless the filter says otherwise.
func List(from database.Reader, filter Filter, count int) ([]Run, error) {
	conditions := []string{"1 = 1"}
	var args []any
	requireIf := func(isSet bool, comparison string, value any) {
		if isSet {
			args = append(args, value)
			conditions = append(conditions, fmt.Sprint(comparison, " $", len(args)))
		}
	}
	// Without a workflow, no index has a namespace's runs in order. Joining an empty text keeps the planner from sorting them all.
	namespaceColumn := "namespace"
	if filter.Workflow == "" {
		namespaceColumn = "namespace || ''"
	}
	requireIf(filter.Namespace != "", namespaceColumn+" =", filter.Namespace)
	requireIf(filter.Workflow != "", byWorkflowIndex+" AND workflow =", filter.Workflow)
	requireIf(filter.Phase != "", "phase =", filter.Phase)
	requireIf(filter.HasEnded, "phase <>", v1.RunRunning)
	requireIf(filter.HasResource, "resource <>", "")
	requireIf(!filter.Since.IsZero(), "started >=", filter.Since.UnixMicro())
	requireIf(!filter.Until.IsZero(), "started <", filter.Until.UnixMicro())
	requireIf(!filter.EndedBefore.IsZero(), "finished <", filter.EndedBefore.UnixMicro())
	order, comesAfter := "DESC", "sequence <"
	if filter.IsOldestFirst {
		order, comesAfter = "ASC", "sequence >"
	}
	requireIf(filter.After != 0, comesAfter, filter.After)
	statement := fmt.Sprintf(`SELECT %s FROM stoke_runs WHERE %s ORDER BY sequence %s LIMIT CAST($%d AS BIGINT)`,
		runColumns, strings.Join(conditions, " AND "), order, len(args)+1)
	return collectRuns(from.Query(statement, append(args, count)...))
}

// EachPage calls use with every run that a filter selects, a page at a time. use may write to the database.
func EachPage(from database.Reader, filter Filter, use func([]Run) error) error {
	const pageSize = 200
	for {
		runs, err := List(from, filter, pageSize)
		if err != nil || len(runs) == 0 {
			return err
		}
		filter.After = runs[len(runs)-1].Sequence
		if err := use(runs); err != nil {
			return err
		}
	}
}

// ListDue returns the ids of a workflow's runs that are due at a time, up to a count. The longest overdue come first.
// It also returns the due time of the next run after those, or zero if there is no such run.
func ListDue(from database.Reader, workflow store.Key, now time.Time, count int) (ids []string, next time.Time, _ error) {
	rows := from.Query(`SELECT id, due FROM stoke_runs WHERE namespace = $1 AND workflow = $2 AND due IS NOT NULL
		ORDER BY due LIMIT CAST($3 AS BIGINT)`, workflow.Namespace, workflow.Name, count+1)
	for row, err := range rows {
		var id string
		var due int64
		if err == nil {
			err = row.Scan(&id, &due)
		}
		if err != nil {
			return nil, time.Time{}, err
		}
		if due > now.UnixMicro() || len(ids) == count {
			return ids, time.UnixMicro(due), nil
		}
		ids = append(ids, id)
	}
	return ids, time.Time{}, nil
}

// MakeDue wakes every run of a program that has not ended.
func MakeDue(tx *database.Tx, program Program, now time.Time) {
	tx.Exec(`UPDATE stoke_runs SET due = $1 WHERE `+byWorkflowIndex+` AND namespace = $2 AND workflow = $3
		AND version = $4 AND phase = $5 AND (due IS NULL OR due > $1)`,
		now.UnixMicro(), program.Workflow.Namespace, program.Workflow.Name, program.Version, v1.RunRunning)
}
