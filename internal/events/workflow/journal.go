package workflow

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/storage/database"
)

// This file has an execution's reads and writes of the database.

// A journal tracks how much of a history has been stored.
type journal struct {
	// unsaved is the record of the events that have not been stored. unsavedSince is the time of the first of them.
	unsaved      []byte
	unsavedSince time.Time
	// childrenToCancel holds the ids of the child runs that the next commit cancels.
	childrenToCancel []string
	// savedResults is how many of the history's results have been stored. The program may get only those.
	savedResults int
	// loadedSequence is the sequence of the last record that was loaded.
	loadedSequence int64
	// historyBytes is the size of the history, apart from any events that have come from outside since it was loaded.
	historyBytes int64
}

// load reads the run. It leaves row nil if the run has ended or has been deleted.
func (x *execution) load() error {
	row, err := runstore.Find(x.reader(x.ctx), x.key)
	if err != nil || row == nil || row.Phase != v1.RunRunning {
		return err
	}
	h, events, err := x.readHistory(x.ctx, row)
	if err != nil {
		return err
	}
	x.row = row
	x.history = h
	x.journal = journal{savedResults: len(h.Results), loadedSequence: events.LastSequence, historyBytes: events.Bytes}
	return nil
}

// resume marks a run that has been loaded as executing. It comes before any step, because a step would be repeated
// again and again if the database could be read but not written.
func (x *execution) resume() error {
	return x.commit(func(tx *database.Tx) error {
		runstore.Resume(tx, x.row)
		return nil
	})
}

// applyReceived adds an event from outside to the history, unless it is nil or was loaded with the history.
func (x *execution) applyReceived(event *receivedEvent) {
	if event == nil {
		return
	}
	x.row.Received = max(x.row.Received, event.received)
	if event.sequence > x.loadedSequence {
		x.history.Apply(event.RunEvent)
	}
}

// record adds an event to the history. The event is stored by the next commit.
func (x *execution) record(event v1.RunEvent) {
	if event.At.IsZero() {
		event.At = time.Now().UTC()
	}
	if len(x.unsaved) == 0 {
		x.unsavedSince = event.At
	}
	encoded := runstore.Encode(event)
	x.unsaved = append(x.unsaved, encoded...)
	x.historyBytes += int64(len(encoded))
	x.history.Apply(event)
	if err := x.Limits.RunSize.Check(x.historyBytes); err != nil {
		x.fail(v1.ErrorLimitExceeded, "step %q has taken the run %v", event.State, err)
	}
}

// recordForStep is record for an event about a step that has begun.
func (x *execution) recordForStep(step *history.Step, event v1.RunEvent) {
	event.Step = step.Number
	event.State = step.Name
	event.Branch = step.Branch
	event.Region = step.Region
	if event.Attempt == 0 {
		event.Attempt = step.Attempts
	}
	x.record(event)
	if step.HasEnded() {
		x.traceStep(step)
	}
}

// saveDue returns when the unsaved events must be stored, or zero if there are none.
func (x *execution) saveDue() time.Time {
	if len(x.unsaved) == 0 {
		return time.Time{}
	}
	return x.unsavedSince.Add(saveDelay)
}

func (x *execution) mustSave(now time.Time) bool {
	return x.savedResults < len(x.history.Results) || len(x.childrenToCancel) > 0 || isDue(x.saveDue(), now)
}

// save stores the unsaved events, if there are any.
func (x *execution) save() error {
	if len(x.unsaved) == 0 && len(x.childrenToCancel) == 0 {
		return nil
	}
	return x.commit(func(*database.Tx) error { return nil })
}

// commit makes a change and stores the unsaved events, in one transaction.
func (x *execution) commit(change func(*database.Tx) error) error {
	err := x.DB.Write(x.inFlightCtx, func(tx *database.Tx) error {
		runstore.Append(tx, x.row, x.unsaved)
		if err := x.writeCancellations(tx); err != nil {
			return err
		}
		return change(tx)
	})
	if err != nil {
		return err
	}
	x.unsaved = x.unsaved[:0]
	x.childrenToCancel = nil
	x.savedResults = len(x.history.Results)
	if x.row.Resource != "" {
		x.onResourceChange(x.key)
	}
	return nil
}

// suspend stores what the run waits for, and until when.
func (x *execution) suspend(p pause) error {
	x.row.Due = p.until
	x.row.Message = p.reason
	return x.commit(func(tx *database.Tx) error {
		runstore.Suspend(tx, x.row)
		return nil
	})
}

// finish stores the run's ending. The same commit tells any parent.
func (x *execution) finish() error {
	x.cancelChildrenAtEnd()
	x.record(*x.ending)
	ended := *x.row
	ended.Phase = x.history.Phase()
	ended.Finished = x.history.End.At
	ended.Due = time.Time{}
	ended.Message = ""
	if ended.Phase != v1.RunSucceeded {
		ended.Message = x.history.End.Summary()
	}
	run := ended.Summary()
	x.history.AddDetails(&run)

	err := x.commit(func(tx *database.Tx) error {
		runstore.ChangePhase(tx, x.row, &ended)
		tx.AfterCommit(func() {
			x.isRunning.Store(false)
			x.tellWaiters(x.key, run)
		})
		return x.tellParent(tx, run)
	})
	if err == nil {
		x.observeEnd(&ended)
	}
	return err
}
