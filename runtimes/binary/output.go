//go:build unix

package binary

import (
	"net/http"
	"sync"
	"time"
)

// A program's status comes after its output, so that much is held back, for that long.
const (
	heldBytes = 64 << 10
	heldTime  = 500 * time.Millisecond
)

// An output is a program's stdout, on its way to being a response.
type output struct {
	w http.ResponseWriter

	mu        sync.Mutex
	held      []byte
	timer     *time.Timer
	streaming bool
	ended     bool
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held = append(o.held, p...); o.streaming || len(o.held) > heldBytes {
		return len(p), o.streamLocked()
	}
	if o.timer == nil {
		o.timer = time.AfterFunc(heldTime, func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			if !o.ended {
				_ = o.streamLocked() // the next write fails too
			}
		})
	}
	return len(p), nil
}

func (o *output) streamLocked() error {
	_, err := o.w.Write(o.held)
	o.held, o.streaming = o.held[:0], true
	if err != nil {
		return err
	}
	return http.NewResponseController(o.w).Flush()
}

// hold keeps back whatever has not been sent, now that the program has ended.
func (o *output) hold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
}

func (o *output) finish(succeeded bool) {
	switch {
	case succeeded:
		_, _ = o.w.Write(o.held) // nobody is left to tell
	case o.streaming:
		panic(http.ErrAbortHandler) // so that the caller sees that the body is not whole
	default:
		http.Error(o.w, "Internal Server Error", http.StatusInternalServerError)
	}
}
