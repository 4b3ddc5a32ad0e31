//go:build go1.22

package host

import (
	"bytes"
	"log"
	"net/http"
	"os"
	goruntime "runtime"
	"sync"
)

// maxHeld bounds the part of a line that waits for its end.
const maxHeld = 1 << 20

// A Log writes whole lines to stderr, and begins each with a request's id, in a mark
// that the platform takes off. It is for one goroutine at a time.
type Log struct {
	id   string
	held []byte
}

// LogOf returns a log for a request, which must be flushed.
func LogOf(r *http.Request) *Log { return &Log{id: r.Header.Get("X-Fission-Request-Id")} }

func (l *Log) Write(p []byte) (int, error) {
	var out []byte
	for rest := p; len(rest) > 0; {
		line, after, ended := bytes.Cut(rest, []byte("\n"))
		if l.held, rest = append(l.held, line...), after; !ended && len(l.held) < maxHeld {
			break
		}
		if l.id != "" {
			out = append(out, "\x1f[request "+l.id+"] "...)
		}
		out, l.held = append(append(out, l.held...), '\n'), l.held[:0]
	}
	if len(out) > 0 {
		_, _ = os.Stderr.Write(out) // there is nowhere to tell of a failure
	}
	return len(p), nil
}

// Flush ends the last line, if it has no end.
func (l *Log) Flush() {
	if len(l.held) > 0 {
		_, _ = l.Write([]byte("\n"))
	}
}

// handlers maps the number of each goroutine that is answering a request to its *Log.
// Nothing else tells whose call of log.Print it is: that takes no context.
var handlers sync.Map

func goroutine() string {
	var trace [40]byte
	number, _, _ := bytes.Cut(trace[:goruntime.Stack(trace[:], false)], []byte(" ["))
	return string(number)
}

// attribute makes what this goroutine logs a request's, until the function that it returns is called.
func attribute(r *http.Request, to *Log) (done func()) {
	c := r.Context().Value(connKey{}).(*connection)
	if c.goroutine == "" {
		c.goroutine = goroutine()
	}
	handlers.Store(c.goroutine, to)
	return func() {
		handlers.Delete(c.goroutine)
		to.Flush()
	}
}

// A standardLog is where package log writes, and with it the default logger of log/slog.
type standardLog struct{}

func (standardLog) Write(p []byte) (int, error) {
	if l, ok := handlers.Load(goroutine()); ok {
		return l.(*Log).Write(p)
	}
	return os.Stderr.Write(p)
}

func markStandardLog() {
	if log.Writer() == os.Stderr { // or the function has chosen otherwise
		log.SetOutput(standardLog{})
	}
}
