package collector

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Path is where [Receiver] is served.
const Path = "/logs/v1"

// A Batch is some of one pod's output.
type Batch struct {
	Version  pool.VersionRef
	Instance string
	Entries  []v1.LogEntry
}

// Sender returns a function that delivers a batch to the control process at an address.
func Sender(address string, config *tls.Config) func(context.Context, Batch) error {
	transport := peer.Transport(config)
	transport.MaxConnsPerHost = 2
	client := &http.Client{Timeout: 10 * time.Second, Transport: transport}
	return func(ctx context.Context, batch Batch) error {
		body, err := json.Marshal(batch)
		if err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+Path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return errors.New("the control process answered " + resp.Status)
		}
		return nil
	}
}

// Receiver stores batches. Whoever serves it authenticates callers. A pod can name
// only a version of its own namespace, so it cannot write into another's log.
func Receiver(view *store.View, recorder *logs.Recorder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var batch Batch
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		version := view.Versions.Get(batch.Version.Key)
		if version == nil || version.UID != batch.Version.UID {
			return // it has been deleted
		}
		if err := recorder.Collected(r.Context(), version, batch.Instance, batch.Entries); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}
