package workflow

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// ErrInvalidRecord is wrapped by the error for a record of a backup that cannot be restored.
var ErrInvalidRecord = errors.New("the run is not valid")

// A Record is one run in a backup. Its JSON is a stored format.
type Record struct {
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	Workflow  string `json:"workflow"`
	// HasResource is set if a WorkflowRun has asked for the run.
	HasResource bool `json:"hasResource,omitempty"`
	// Due and Message say until when, and for what, the run waits.
	Due     time.Time     `json:"due,omitzero"`
	Message string        `json:"message,omitempty"`
	Events  []v1.RunEvent `json:"events"`
}

// Export calls use for each run of a namespace, oldest first. An empty namespace means all namespaces.
func Export(from database.Reader, namespace string, use func(*Record) error) error {
	return runstore.EachPage(from, runstore.Filter{Namespace: namespace, IsOldestFirst: true}, func(rows []runstore.Run) error {
		for _, row := range rows {
			events, err := runstore.ReadEvents(from, &row)
			if err != nil {
				return err
			}
			record := &Record{Namespace: row.Namespace, ID: row.ID, Workflow: row.Workflow, HasResource: row.Resource != "", Due: row.Due, Message: row.Message}
			record.Events = events.List
			if err := use(record); err != nil {
				return err
			}
		}
		return nil
	})
}

// Restore stores a run of a backup, and reports whether it did. It leaves out a run whose id is taken.
// The run's WorkflowRun, if it had one, must have been restored first.
func (e *Engine) Restore(tx *database.Tx, record *Record) (isStored bool, _ error) {
	h, err := checkRecord(record)
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrInvalidRecord, err)
	}
	row := &runstore.Run{
		Namespace: record.Namespace,
		ID:        record.ID,
		Workflow:  record.Workflow,
		Version:   h.Version,
		Phase:     h.Phase(),
		Started:   h.Start.At,
		Message:   record.Message,
	}
	if h.End != nil {
		row.Finished = h.End.At
	} else {
		row.Due = record.Due
	}
	if resource := e.View.WorkflowRuns.Get(row.Key()); resource != nil && record.HasResource {
		row.Resource = string(resource.UID)
	}
	if existing, err := runstore.Find(tx, row.Key()); err != nil || existing != nil {
		return false, err
	}
	encoded := runstore.Encode(record.Events...)
	if err := runstore.CheckRoom(tx, &e.Limits, row.WorkflowKey(), len(encoded)); err != nil {
		return false, err
	}
	runstore.Insert(tx, row, encoded)
	key, workflow, due, hasResource := row.Key(), row.WorkflowKey(), row.Due, row.Resource != ""
	tx.AfterCommit(func() { e.afterRestore(key, workflow, due, hasResource) })
	return true, nil
}

func (e *Engine) afterRestore(run, workflow store.Key, due time.Time, hasResource bool) {
	e.scheduleAt(workflow, due)
	if hasResource {
		e.onResourceChange(run)
	}
}

// checkRecord returns a record's history, or an error if the engine could not execute or show the run.
func checkRecord(record *Record) (*history.History, error) {
	if !idPattern.MatchString(record.ID) || len(validation.IsDNS1123Label(record.Workflow)) > 0 || len(record.Events) == 0 {
		return nil, errors.New("it needs an id, a workflow and a history")
	}
	for _, event := range record.Events {
		if event.Spec == nil {
			continue
		}
		definition := &v1.Workflow{Spec: *event.Spec}
		definition.Namespace = record.Namespace
		definition.Name = record.Workflow
		if problems := definition.Validate(); len(problems) > 0 {
			return nil, problems.ToAggregate()
		}
	}
	h, err := history.Of(record.Events...)
	if err == nil && h.End != nil && h.End.Type != v1.EventRunSucceeded && h.End.RunError.Type == "" {
		err = errors.New("it has failed with no error")
	}
	return h, err
}
