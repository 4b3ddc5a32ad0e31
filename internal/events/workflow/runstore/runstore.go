// Package runstore keeps the runs of workflows in the database.
//
// The table stoke_runs has a row for each run. [Run] explains its columns. A run's due is null if nothing but an event from outside
// can wake the run. It stays in the past while the run executes, so a new leader finds every run that was interrupted.
//
// The table stoke_run_events has a row for each commit that added to a run's history. Its record is lines of JSON, one for each event.
package runstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// A Run is the row of one run.
type Run struct {
	// Sequence identifies the row, and orders the runs by their starts.
	Sequence                int64
	Namespace, ID, Workflow string
	// Version is empty for a state machine.
	Version string
	// Resource is the UID of the WorkflowRun that has asked for the run, or "".
	Resource string
	Phase    string
	// Finished and Due are zero if their columns are null.
	Started, Finished, Due time.Time
	// Received is the size of all the events that have come from outside the run. It also shows whether any has come since a reading.
	Received int64
	Message  string
}

// Key returns the run's namespace and id.
func (r *Run) Key() store.Key { return store.Key{Namespace: r.Namespace, Name: r.ID} }

// WorkflowKey returns the namespace and the name of the run's workflow.
func (r *Run) WorkflowKey() store.Key { return store.Key{Namespace: r.Namespace, Name: r.Workflow} }

// Summary returns the run as a list shows it.
func (r *Run) Summary() v1.Run {
	return v1.Run{
		ID:         r.ID,
		Namespace:  r.Namespace,
		Workflow:   r.Workflow,
		Version:    r.Version,
		Phase:      r.Phase,
		StartedAt:  r.Started,
		FinishedAt: r.Finished,
		Message:    r.Message,
	}
}

const runColumns = `sequence, namespace, id, workflow, version, resource, phase, started, finished, due, received, message`

// readRuns calls use for each row of a query for runColumns.
func readRuns(rows database.Rows, use func(Run) error) error {
	var run Run
	var started int64
	var finished, due *int64
	var message []byte
	return rows.Each(func() error {
		run.Started = time.UnixMicro(started).UTC()
		run.Finished = fromColumn(finished)
		run.Due = fromColumn(due)
		run.Message = string(message)
		return use(run)
	}, &run.Sequence, &run.Namespace, &run.ID, &run.Workflow, &run.Version, &run.Resource, &run.Phase,
		&started, &finished, &due, &run.Received, &message)
}

func collectRuns(rows database.Rows) ([]Run, error) {
	var runs []Run
	err := readRuns(rows, func(run Run) error {
		runs = append(runs, run)
		return nil
	})
	return runs, err
}

func fromColumn(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return time.UnixMicro(*micros).UTC()
}

// toColumn rounds up, so that a run never wakes before the time that it waits for.
func toColumn(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.Add(time.Microsecond - 1).UnixMicro()
}

// Find returns the run with a namespace and an id, or nil.
func Find(from database.Reader, key store.Key) (*Run, error) {
	runs, err := collectRuns(from.Query(`SELECT `+runColumns+` FROM stoke_runs WHERE namespace = $1 AND id = $2`, key.Namespace, key.Name))
	if err != nil || len(runs) == 0 {
		return nil, err
	}
	return &runs[0], nil
}

// Encode returns the record that holds some events. Encoding is slow, so it is done before a transaction begins.
func Encode(events ...v1.RunEvent) []byte {
	var record bytes.Buffer
	encoder := json.NewEncoder(&record)
	encoder.SetEscapeHTML(false)
	for i := range events {
		_ = encoder.Encode(&events[i]) // The engine accepts only valid JSON and times.
	}
	return record.Bytes()
}

// Events is the stored history of a run.
type Events struct {
	List []v1.RunEvent
	// Bytes is the size of the records, and LastSequence is the sequence of the last record.
	Bytes, LastSequence int64
}

// ReadEvents returns a run's history.
func ReadEvents(from database.Reader, run *Run) (Events, error) {
	var events Events
	var record []byte
	err := from.Query(`SELECT sequence, record FROM stoke_run_events WHERE run = $1 ORDER BY sequence`, run.Sequence).Each(func() error {
		events.Bytes += int64(len(record))
		return events.decode(record)
	}, &events.LastSequence, &record)
	return events, err
}

func (e *Events) decode(record []byte) error {
	for decoder := json.NewDecoder(bytes.NewReader(record)); ; {
		var event v1.RunEvent
		err := decoder.Decode(&event)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		event.Seq = len(e.List) + 1
		e.List = append(e.List, event)
	}
}

// Insert adds a run and its first record, and sets the run's Sequence. No other run may have its id.
func Insert(tx *database.Tx, run *Run, record []byte) {
	run.Sequence = tx.NextSequence()
	tx.Exec(`INSERT INTO stoke_runs (`+runColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		run.Sequence, run.Namespace, run.ID, run.Workflow, run.Version, run.Resource, run.Phase,
		run.Started.UnixMicro(), toColumn(run.Finished), toColumn(run.Due), run.Received, run.messageColumn())
	tx.AddUsage(sizeKey(run.WorkflowKey()), 1, rowBytes)
	countPhase(tx, run, 1)
	Append(tx, run, record)
}

func (r *Run) messageColumn() []byte {
	const maxMessageBytes = 1000
	return database.NotNull([]byte(strings.ToValidUTF8(r.Message[:min(len(r.Message), maxMessageBytes)], "")))
}

// Append adds a record to a run's history, unless the record is empty. It returns the record's sequence.
func Append(tx *database.Tx, run *Run, record []byte) int64 {
	if len(record) == 0 {
		return 0
	}
	sequence := tx.NextSequence()
	tx.Exec(`INSERT INTO stoke_run_events (run, sequence, record) VALUES ($1, $2, $3)`, run.Sequence, sequence, record)
	tx.AddUsage(sizeKey(run.WorkflowKey()), 0, int64(len(record)))
	return sequence
}

// Receive is [Append] for a record from outside the run. It makes the run due, and updates run. run must have been read in tx.
func Receive(tx *database.Tx, run *Run, record []byte, now time.Time) int64 {
	run.Received += int64(len(record))
	if run.Due.IsZero() || run.Due.After(now) {
		run.Due = now.Truncate(time.Microsecond)
	}
	tx.Exec(`UPDATE stoke_runs SET received = $1, due = $2 WHERE sequence = $3`, run.Received, toColumn(run.Due), run.Sequence)
	return Append(tx, run, record)
}

// Suspend stores a run's Due and Message. If a record has come from outside since run.Received was read, the run stays due.
func Suspend(tx *database.Tx, run *Run) {
	tx.Exec(`UPDATE stoke_runs SET due = $1, message = $2 WHERE sequence = $3 AND received = $4`,
		toColumn(run.Due), run.messageColumn(), run.Sequence, run.Received)
}

// Resume clears the message that says what a run waits for.
func Resume(tx *database.Tx, run *Run) {
	tx.Exec(`UPDATE stoke_runs SET message = $1 WHERE sequence = $2`, []byte{}, run.Sequence)
}

// ChangePhase stores the Phase, Version, Finished, Due and Message of a run that ends or is retried. old is the run before the change.
func ChangePhase(tx *database.Tx, old, run *Run) {
	tx.Exec(`UPDATE stoke_runs SET phase = $1, version = $2, finished = $3, due = $4, message = $5 WHERE sequence = $6`,
		run.Phase, run.Version, toColumn(run.Finished), toColumn(run.Due), run.messageColumn(), run.Sequence)
	countPhase(tx, old, -1)
	countPhase(tx, run, 1)
}

// Delete deletes a run and its history. run must have been read in tx.
func Delete(tx *database.Tx, run *Run) error {
	var size int64
	_, err := tx.Query(`SELECT CAST(COALESCE(SUM(LENGTH(record)), 0) AS BIGINT) FROM stoke_run_events WHERE run = $1`, run.Sequence).First(&size)
	tx.Exec(`DELETE FROM stoke_run_events WHERE run = $1`, run.Sequence)
	tx.Exec(`DELETE FROM stoke_runs WHERE sequence = $1`, run.Sequence)
	tx.AddUsage(sizeKey(run.WorkflowKey()), -1, -size-rowBytes)
	countPhase(tx, run, -1)
	return err
}
