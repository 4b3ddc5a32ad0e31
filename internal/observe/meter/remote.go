package meter

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"time"

	"github.com/stokefn/stoke/internal/auth/peer"
)

// Path is where a [Receiver] is served to routers in other processes.
const Path = "/tallies/v1"

// Receiver passes on the batches that a [Sender] sends. Whoever serves it authenticates callers.
func Receiver(add func([]Tally)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var batch []Tally
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		add(batch)
	}
}

// Sender returns a function for [Meter.Run] that sends to the control process at an address.
// It fails only if a batch cannot have arrived, so nothing is counted twice.
func Sender(address string, config *tls.Config) func([]Tally) error {
	transport := peer.Transport(config)
	transport.IdleConnTimeout = time.Minute
	client := &http.Client{Timeout: 5 * time.Second, Transport: transport}
	return func(batch []Tally) error {
		body, _ := json.Marshal(batch) // its types all encode
		resp, err := client.Post("https://"+address+Path, "application/json", bytes.NewReader(body))
		if err == nil {
			_ = resp.Body.Close()
		} else if peer.NeverArrived(err) {
			return err
		}
		return nil
	}
}
