package apiserver

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/state"
)

// This file restores the parts of a backup. Each part is restored in one transaction, and overwrites nothing.
// If the request's path names a namespace, every record goes to that namespace.

// receivePart copies a request's body to a file, so that the transaction does not wait for the client.
// stored is the limit on the data that the part holds.
func (a *API) receivePart(r *http.Request, stored limit.Limit) (backupPart, error) {
	file, err := a.createTempFile()
	if err != nil {
		return backupPart{}, err
	}
	const encodingFactor = 8 // allows for JSON and base64, and for a queue that is at twice its limit and has dead letters
	size, err := io.Copy(file, io.LimitReader(r.Body, min(stored.Max, 1<<50)*encodingFactor+1))
	if err := cmp.Or(err, stored.Check((size+encodingFactor-1)/encodingFactor)); err != nil {
		return backupPart{}, errors.Join(fmt.Errorf("receive the backup: %w", err), file.Close())
	}
	return backupPart{File: file, maxRecordBytes: 2 * int(max(v1.MaxStateValueBytes, min(a.Limits.AsyncBody.Max, 1<<29)))}, nil
}

// A backupPart is a part of a backup that has been received. It has a record on each line.
type backupPart struct {
	*os.File
	maxRecordBytes int
}

// forEachRecord calls use for each record in a part, from the part's start.
func forEachRecord[T any](part backupPart, use func(*T) error) error {
	if _, err := part.Seek(0, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewScanner(part)
	lines.Buffer(nil, part.maxRecordBytes)
	number := 1
	for ; lines.Scan(); number++ {
		record := new(T)
		decoder := json.NewDecoder(bytes.NewReader(lines.Bytes()))
		decoder.DisallowUnknownFields() // a newer Stoke's data must not be restored in part
		err := decoder.Decode(record)
		if err == nil {
			err = use(record)
		} else {
			err = fmt.Errorf("%w: %w", queue.ErrInvalidRecord, err)
		}
		if errors.Is(err, queue.ErrInvalidRecord) || errors.Is(err, state.ErrInvalidKey) || errors.Is(err, workflow.ErrInvalidRecord) {
			return apierrors.NewBadRequest(fmt.Sprintf("record %d: %v", number, err))
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return apierrors.NewBadRequest(fmt.Sprintf("record %d is longer than %d bytes, which is more than the server's limits allow", number, part.maxRecordBytes))
	}
	return lines.Err()
}

// targetNamespace returns the namespace that a record is restored into, or an error if the request's token does not cover it.
func targetNamespace(r *http.Request, recorded string) (string, error) {
	namespace := cmp.Or(r.PathValue("namespace"), recorded)
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return "", fmt.Errorf("%w: %q cannot be a namespace", queue.ErrInvalidRecord, namespace)
	}
	caller := requestToken(r)
	if !token.CoversNamespace(caller, namespace) {
		return "", admission.Forbidden(caller, "is for namespace %s, and the dump has data of %s", caller.Namespace, namespace)
	}
	return namespace, nil
}

// restoreState leaves a keyspace that already holds keys as it is. Mixing its keys with older ones could break what its functions rely on.
func (a *API) restoreState(w http.ResponseWriter, r *http.Request) error {
	part, err := a.receivePart(r, a.Limits.StateSize)
	if err != nil {
		return err
	}
	defer part.Close()
	var counts v1.RestoredData
	var isLeft map[state.Keyspace]bool
	err = a.Database.Write(r.Context(), func(tx *database.Tx) error {
		counts = v1.RestoredData{}
		isLeft = map[state.Keyspace]bool{}
		return forEachRecord(part, func(record *state.Record) (err error) {
			tx.KeepAlive()
			if record.Namespace, err = targetNamespace(r, record.Namespace); err != nil {
				return err
			}
			if len(validation.IsDNS1123Subdomain(record.Keyspace)) > 0 {
				return fmt.Errorf("%w: %q cannot be a keyspace", queue.ErrInvalidRecord, record.Keyspace)
			}
			keyspace := state.Keyspace{Namespace: record.Namespace, Name: record.Keyspace}
			if _, isKnown := isLeft[keyspace]; !isKnown {
				isLeft[keyspace] = state.HasKeys(tx, keyspace)
			}
			if isLeft[keyspace] {
				return nil
			}
			counts.Keys++
			return a.Keyspaces.State.Restore(tx, record)
		})
	})
	if err != nil {
		return fmt.Errorf("restore the state: %w", err)
	}
	for keyspace, wasLeft := range isLeft {
		if wasLeft {
			warn(w, "keyspace "+store.Key(keyspace).String(), "already holds keys, so it is not restored; to replace them, run 'stoke fn state purge' and restore again")
		}
	}
	writeJSON(w, http.StatusOK, counts)
	return nil
}

// restoreQueue leaves out the events that the database has had before, since they would be delivered twice.
func (a *API) restoreQueue(w http.ResponseWriter, r *http.Request) error {
	part, err := a.receivePart(r, a.Limits.QueueSize)
	if err != nil {
		return err
	}
	defer part.Close()
	var counts v1.RestoredData
	var skippedEvents int
	err = a.Database.Write(r.Context(), func(tx *database.Tx) error {
		counts = v1.RestoredData{}
		skippedEvents = 0
		marks := newEventMarks(r.Header.Get(v1.BackupIDHeader))
		err := forEachRecord(part, func(record *queue.Record) error {
			tx.KeepAlive()
			namespace, err := targetNamespace(r, record.Namespace)
			if err != nil {
				return err
			}
			if record.Event != nil && record.Sequence <= 0 {
				return fmt.Errorf("%w: its event has no sequence", queue.ErrInvalidRecord)
			}
			isCovered, err := marks.isCovered(tx, record, namespace)
			if err != nil || isCovered {
				skippedEvents++
				return err
			}
			marks.add(record, namespace)
			record.Namespace = namespace
			isStored, err := a.Deliverer.Queue.Restore(tx, record, a.functionUID)
			if isStored && record.Event != nil {
				counts.Events++
			} else if isStored && record.DeadLetter != nil {
				counts.DeadLetters++
			}
			return err
		})
		if err != nil {
			return err
		}
		return marks.save(tx)
	})
	if err != nil {
		return fmt.Errorf("restore the queue: %w", err)
	}
	if skippedEvents > 0 {
		warn(w, "queued events", fmt.Sprintf("%d are not restored, because this server has had them before", skippedEvents))
	}
	writeJSON(w, http.StatusOK, counts)
	return nil
}

// restoreRuns leaves out a run whose id is taken. That run may have gone on since the backup.
func (a *API) restoreRuns(w http.ResponseWriter, r *http.Request) error {
	part, err := a.receivePart(r, a.Limits.RunsSize)
	if err != nil {
		return err
	}
	defer part.Close()
	part.maxRecordBytes = 4 * int(min(a.Limits.RunSize.Max, 1<<28)) // allows for a run's last step, and for the events that it was sent
	var counts v1.RestoredData
	var skippedRuns int
	err = a.Database.Write(r.Context(), func(tx *database.Tx) error {
		counts = v1.RestoredData{}
		skippedRuns = 0
		return forEachRecord(part, func(record *workflow.Record) (err error) {
			tx.KeepAlive()
			if record.Namespace, err = targetNamespace(r, record.Namespace); err != nil {
				return err
			}
			isStored, err := a.Workflows.Restore(tx, record)
			if isStored {
				counts.Runs++
			} else {
				skippedRuns++
			}
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("restore the workflow runs: %w", err)
	}
	if skippedRuns > 0 {
		warn(w, "workflow runs", fmt.Sprintf("%d are not restored, because this server has runs with their ids", skippedRuns))
	}
	writeJSON(w, http.StatusOK, counts)
	return nil
}

// restoreTokens adds the tokens whose names are free.
func (a *API) restoreTokens(w http.ResponseWriter, r *http.Request) error {
	part, err := a.receivePart(r, a.Limits.Resource)
	if err != nil {
		return err
	}
	defer part.Close()
	var grants []token.Grant
	err = forEachRecord(part, func(grant *token.Grant) error {
		grants = append(grants, *grant)
		return nil
	})
	if err != nil {
		return err
	}
	added, taken, err := a.Tokens.Restore(r.Context(), grants)
	if err != nil {
		return err
	}
	for _, name := range taken {
		warn(w, "token "+name, "is not restored, because another token has its name")
	}
	a.waitForRouters(w, r, store.Mark{}, "tokens")
	writeJSON(w, http.StatusOK, v1.RestoredData{Tokens: added})
	return nil
}
