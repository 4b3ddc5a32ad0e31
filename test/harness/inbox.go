//go:build !cluster || disposable

package harness

import (
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// An Inbox is an HTTP server in the test's process that counts the events which a function relays to it.
// The counts therefore survive when the Stoke server is killed.
type Inbox struct {
	// Relay is the code of a Node function that posts each event's body to the inbox.
	// If the body is empty, it posts the event's ID.
	Relay string

	mu     sync.Mutex
	counts map[string]int
}

// NewInbox starts an inbox on host, which must be an address of this machine that functions can reach.
func NewInbox(t *testing.T, host string) *Inbox {
	inbox := &Inbox{counts: map[string]int{}}
	listener, err := net.Listen("tcp", host+":0")
	stoketest.Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			inbox.mu.Lock()
			defer inbox.mu.Unlock()
			inbox.counts[string(body)]++
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	inbox.Relay = `module.exports = ({ request }) => new Promise((done, fail) =>
		require('http').request('http://` + listener.Addr().String() + `', { method: 'POST' }, (r) => r.resume().on('end', () => done('ok'))).on('error', fail)
			.end(request.rawBody?.length ? request.rawBody : request.headers['x-fission-invocation-id']));`
	return inbox
}

// Has reports whether text has arrived.
func (in *Inbox) Has(text string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.counts[text] > 0
}

// Total returns how many different texts have arrived, and how many arrivals repeated an earlier text.
func (in *Inbox) Total() (distinct, duplicates int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, n := range in.counts {
		duplicates += n - 1
	}
	return len(in.counts), duplicates
}
