package workflow

import (
	"context"
	"encoding/json"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// This file has what users do to a run that exists: signal it, cancel it and retry it.

// Signal sends a run an event. The run keeps the event until one of its steps waits for it.
func (e *Engine) Signal(ctx context.Context, key store.Key, name string, data json.RawMessage) error {
	if err := checkName("an event's name", name); err != nil {
		return failure.BadRequest.New("%v", err)
	}
	if err := e.checkIncomingValue("the event's data", data); err != nil {
		return err
	}
	if len(data) == 0 {
		data = json.RawMessage("null")
	}
	signal := newIncoming(v1.RunEvent{Type: v1.EventSignalled, Target: name, Input: data})
	return e.changeRunning(ctx, key, func(tx *database.Tx, row *runstore.Run) error {
		if row.Version == "" {
			return failure.RunConflict.New("run %s belongs to a Workflow resource, which has no way to wait for an event", row.ID)
		}
		// Half of a run's size is left for its steps, which include a copy of each event that they take.
		if err := e.Limits.RunSize.Check(2 * (row.Received + int64(len(signal.record)))); err != nil {
			return failure.QueueFull.New("the events that run %s has been sent would take it %v", row.ID, err)
		}
		if err := e.checkRoom(tx, row, signal.record); err != nil {
			return err
		}
		e.receive(tx, row, signal)
		return nil
	})
}

// Cancel asks a run to stop. Unless the request is forced, the run's code gets an error from a step, and can clean up.
func (e *Engine) Cancel(ctx context.Context, key store.Key, isForced bool) error {
	request := newIncoming(v1.RunEvent{Type: v1.EventCancelRequested, IsForced: isForced})
	return e.changeRunning(ctx, key, func(tx *database.Tx, row *runstore.Run) error {
		// A forced request ends the run at once, so only the others can pile up.
		if err := e.Limits.RunSize.Check(row.Received); err != nil && !isForced {
			return failure.QueueFull.New("the requests to cancel run %s are %v; force it", row.ID, err)
		}
		e.receive(tx, row, request)
		return nil
	})
}

// changeRunning makes a change to a run that has not ended.
func (e *Engine) changeRunning(ctx context.Context, key store.Key, change func(*database.Tx, *runstore.Run) error) error {
	return e.asRefusal(ctx, e.DB.Write(ctx, func(tx *database.Tx) error {
		row, err := findRun(tx, key)
		if err != nil {
			return err
		}
		if row.Phase != v1.RunRunning {
			return failure.RunConflict.New("run %s has already ended, as %s", row.ID, row.Phase)
		}
		return change(tx, row)
	}))
}

// An incoming is an event from outside a run, with its record.
type incoming struct {
	event  v1.RunEvent
	record []byte
}

func newIncoming(event v1.RunEvent) incoming {
	event.At = time.Now().UTC()
	return incoming{event, runstore.Encode(event)}
}

// receive adds an event to the history of a run that has not ended, and wakes the run.
func (e *Engine) receive(tx *database.Tx, row *runstore.Run, in incoming) {
	sequence := runstore.Receive(tx, row, in.record, in.event.At)
	received := &receivedEvent{RunEvent: in.event, sequence: sequence, received: row.Received}
	tx.AfterCommit(func() { e.wake(e.newExecution(row.Key(), row.WorkflowKey()), received) })
}

// RetryOptions say how a run is retried.
type RetryOptions struct {
	// OnLatest moves the run to the version that now serves, or to the Workflow as it is now.
	OnLatest bool
	// From names the failed step to begin with. By default it is the step whose error has ended the run.
	From string
}

func canBeRetried(phase string) bool { return phase == v1.RunFailed || phase == v1.RunTimedOut }

// Retry makes a run that has failed or timed out go on, from the step that failed.
func (e *Engine) Retry(ctx context.Context, key store.Key, opts RetryOptions) (v1.Run, error) {
	failed, h, _, err := e.read(ctx, key)
	if err != nil {
		return v1.Run{}, err
	}
	retried, err := e.newRetryEvent(ctx, failed, h, opts)
	if err != nil {
		return v1.Run{}, err
	}
	h.Apply(retried)
	record := runstore.Encode(retried)
	row := *failed
	row.Phase = v1.RunRunning
	row.Version = h.Version
	row.Finished = time.Time{}
	row.Due = retried.At
	row.Message = ""

	err = e.DB.Write(ctx, func(tx *database.Tx) error {
		stored, err := findRun(tx, key)
		if err != nil {
			return err
		}
		if stored.Sequence != failed.Sequence || !stored.Finished.Equal(failed.Finished) {
			return failure.RunConflict.New("run %s has just been retried", key.Name)
		}
		runstore.Append(tx, &row, record)
		runstore.ChangePhase(tx, stored, &row)
		tx.AfterCommit(func() { e.wake(e.newExecution(key, row.WorkflowKey()), nil) })
		return nil
	})
	if err == nil {
		e.releaseVersion(failed)
	}
	return row.Summary(), e.asRefusal(ctx, err)
}

func (e *Engine) newRetryEvent(ctx context.Context, row *runstore.Run, h *history.History, opts RetryOptions) (retried v1.RunEvent, err error) {
	if !canBeRetried(row.Phase) {
		return retried, failure.RunConflict.New("run %s is %s; only a run that has failed or timed out can be retried", row.ID, row.Phase)
	}
	if opts.OnLatest {
		isCode := h.Spec == nil
		if retried, err = e.findProgram(ctx, row.Namespace, kind.Callee{Function: row.Workflow}, isCode); err != nil {
			return retried, err
		}
	}
	retried.Type = v1.EventRunRetried
	retried.At = time.Now().UTC().Truncate(time.Microsecond)
	retried.Step = h.StepToRetry()
	if opts.From != "" {
		retried.Step = h.LastFailedStep(opts.From)
	}
	if retried.Step == 0 && opts.From != "" {
		return retried, failure.BadRequest.New("run %s has no failed step named %.300q", row.ID, opts.From)
	}
	if retried.Step == 0 && !opts.OnLatest && h.End.RunError.Type == v1.ErrorFailState {
		return retried, failure.BadRequest.New("run %s would only reach its Fail state again; name a failed step with --from, or use --latest", row.ID)
	}
	if retried.Step != 0 {
		retried.State = h.Steps[retried.Step-1].Name
	}
	return retried, nil
}
