//go:build !cluster || disposable

package test

import (
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// An inbox counts what a relay passes on to it, and so outlives the server.
type inbox struct {
	relay string // the code of a function that passes on an event's text, or else its id

	mu     sync.Mutex
	counts map[string]int
}

// newInbox listens on an address of this machine that functions can reach.
func newInbox(t *testing.T, host string) *inbox {
	in := &inbox{counts: map[string]int{}}
	listener, err := net.Listen("tcp", host+":0")
	stoketest.Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.counts[string(body)]++
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	in.relay = `module.exports = ({ request }) => new Promise((done, fail) =>
		require('http').request('http://` + listener.Addr().String() + `', { method: 'POST' }, (r) => r.resume().on('end', () => done('ok'))).on('error', fail)
			.end(request.rawBody?.length ? request.rawBody : request.headers['x-fission-invocation-id']));`
	return in
}

func (in *inbox) has(text string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.counts[text] > 0
}

func (in *inbox) total() (distinct, duplicates int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, n := range in.counts {
		duplicates += n - 1
	}
	return len(in.counts), duplicates
}
