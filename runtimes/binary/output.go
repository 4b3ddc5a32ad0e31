//go:build unix

package binary

import (
	"net/http"
	"sync"
	"time"
)

// A program's exit status is known only after its output, but the HTTP status must be sent first.
// Output is therefore buffered until it exceeds either of these limits. After that it is streamed with status 200.
const (
	maxBufferedBytes = 64 << 10
	maxBufferTime    = 500 * time.Millisecond
)

// An output turns a program's stdout into an HTTP response.
type output struct {
	w http.ResponseWriter

	mu           sync.Mutex
	buffered     []byte
	streamTimer  *time.Timer
	isStreaming  bool
	programEnded bool
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.buffered = append(o.buffered, p...)
	if o.isStreaming || len(o.buffered) > maxBufferedBytes {
		return len(p), o.streamLocked()
	}
	if o.streamTimer == nil {
		o.streamTimer = time.AfterFunc(maxBufferTime, o.streamUnlessEnded)
	}
	return len(p), nil
}

func (o *output) streamUnlessEnded() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.programEnded {
		_ = o.streamLocked() // if this fails, the next Write fails too and returns the error
	}
}

// streamLocked sends the buffered output to the caller, and turns buffering off for later writes.
func (o *output) streamLocked() error {
	_, err := o.w.Write(o.buffered)
	o.buffered = o.buffered[:0]
	o.isStreaming = true
	if err != nil {
		return err
	}
	return http.NewResponseController(o.w).Flush()
}

// markProgramEnded stops the buffered output from being sent on a timer. So finish can still choose the HTTP status.
func (o *output) markProgramEnded() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.programEnded = true
}

// finish completes the response. If the program failed, finish sends a 500, or aborts a response that has already started.
func (o *output) finish(succeeded bool) {
	switch {
	case succeeded:
		_, _ = o.w.Write(o.buffered) // an error means that the caller has disconnected
	case o.isStreaming:
		panic(http.ErrAbortHandler) // the broken connection shows the caller that the body is incomplete
	default:
		http.Error(o.w, "Internal Server Error", http.StatusInternalServerError)
	}
}
