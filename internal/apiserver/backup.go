package apiserver

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/state"
)

// exportData responds with a backup of the durable data, as it was at one moment. The response is a multipart form.
// Each of its parts is named as api/v1 describes, and has one JSON record on each line.
func (a *API) exportData(w http.ResponseWriter, r *http.Request) error {
	// The backup goes to a file first, because a snapshot must not wait for the client.
	file, err := a.createTempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewWriter(file)
	parts := multipart.NewWriter(buffered)
	namespaces, marks, err := a.writeSnapshot(r, parts)
	if err == nil {
		err = errors.Join(a.writeTokens(r, parts), a.Database.Write(r.Context(), marks.save), parts.Close())
	}
	if err != nil {
		return fmt.Errorf("take the backup: %w", err)
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	w.Header().Set("Content-Type", parts.FormDataContentType())
	w.Header().Set(v1.BackupIDHeader, a.backupID)
	w.Header().Set(v1.BackupNamespacesHeader, strings.Join(sets.List(namespaces), " "))
	_, _ = io.Copy(w, file) // If this fails, the client misses the form's last boundary.
	return nil
}

// createTempFile returns a file with no name, which goes when it is closed.
func (a *API) createTempFile() (*os.File, error) {
	file, err := os.CreateTemp(a.TempDir, ".backup-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	return file, nil
}

// writeSnapshot writes the state, the runs and the queue, and returns the namespaces that have records, and the marks of the events.
func (a *API) writeSnapshot(r *http.Request, parts *multipart.Writer) (sets.Set[string], *eventMarks, error) {
	found := sets.New[string]()
	marks := newEventMarks(a.backupID)
	err := a.Database.Snapshot(r.Context(), func(snapshot database.Reader) error {
		records, err := newRecordWriter(parts, v1.BackupState)
		if err != nil {
			return err
		}
		err = state.Export(snapshot, namespaceToRead(r), func(record *state.Record) error {
			found.Insert(record.Namespace)
			return records.Encode(record)
		})
		if err != nil {
			return err
		}
		if records, err = newRecordWriter(parts, v1.BackupRuns); err != nil {
			return err
		}
		err = workflow.Export(snapshot, namespaceToRead(r), func(record *workflow.Record) error {
			found.Insert(record.Namespace)
			return records.Encode(record)
		})
		if err != nil {
			return err
		}
		if records, err = newRecordWriter(parts, v1.BackupQueue); err != nil {
			return err
		}
		return queue.Export(snapshot, namespaceToRead(r), a.functionUID, func(record *queue.Record) error {
			found.Insert(record.Namespace)
			marks.add(record, record.Namespace)
			return records.Encode(record)
		})
	})
	return found, marks, err
}

func newRecordWriter(parts *multipart.Writer, name string) (*json.Encoder, error) {
	part, err := parts.CreateFormField(name)
	records := json.NewEncoder(part)
	records.SetEscapeHTML(false)
	return records, err
}

// writeTokens writes the tokens that are limited to the request's namespace, or all tokens if it has none.
// It writes nothing unless the caller may manage tokens.
func (a *API) writeTokens(r *http.Request, parts *multipart.Writer) error {
	if !token.IsUnlimited(requestToken(r)) {
		return nil
	}
	namespace := namespaceToRead(r)
	records, err := newRecordWriter(parts, v1.BackupTokens)
	for _, grant := range a.Tokens.Grants() {
		if err == nil && (namespace == "" || grant.Namespace == namespace) {
			err = records.Encode(grant)
		}
	}
	return err
}

func (a *API) functionUID(function types.NamespacedName) types.UID {
	if fn := a.View.Functions.Get(function); fn != nil {
		return fn.UID
	}
	return ""
}

// dataMayHoldSecrets is why state and backups need full access.
const dataMayHoldSecrets = "and stored data may hold secrets"
