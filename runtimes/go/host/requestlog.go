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

// maxPartialLine is how many bytes of a line are buffered while the newline has not arrived.
// A line that reaches this size is written as if it had ended.
const maxPartialLine = 1 << 20

// A RequestLog writes whole lines to stderr, and prefixes each line with a request's ID.
// Stoke removes the prefix when it stores the line. A RequestLog is not safe for concurrent use.
type RequestLog struct {
	requestID   string
	partialLine []byte
}

// NewRequestLog returns a log for a request. The caller must call Flush when the request ends.
func NewRequestLog(r *http.Request) *RequestLog {
	return &RequestLog{requestID: r.Header.Get("X-Fission-Request-Id")}
}

func (l *RequestLog) Write(p []byte) (int, error) {
	var lines []byte
	for unread := p; len(unread) > 0; {
		line, after, hasNewline := bytes.Cut(unread, []byte("\n"))
		unread = after
		l.partialLine = append(l.partialLine, line...)
		if !hasNewline && len(l.partialLine) < maxPartialLine {
			break
		}
		if l.requestID != "" {
			lines = append(lines, "\x1f[request "+l.requestID+"] "...)
		}
		lines = append(lines, l.partialLine...)
		lines = append(lines, '\n')
		l.partialLine = l.partialLine[:0]
	}
	if len(lines) > 0 {
		_, _ = os.Stderr.Write(lines) // if stderr fails, there is nowhere to report the error
	}
	return len(p), nil
}

// Flush writes any buffered partial line, followed by a newline.
func (l *RequestLog) Flush() {
	if len(l.partialLine) > 0 {
		_, _ = l.Write([]byte("\n"))
	}
}

// logsByGoroutine maps the ID of each goroutine that is serving a request to that request's *RequestLog.
// log.Print takes no context, so the goroutine is the only way to find which request is logging.
var logsByGoroutine sync.Map

// currentGoroutineID returns the start of the calling goroutine's stack trace, such as "goroutine 7".
func currentGoroutineID() string {
	var trace [40]byte
	n := goruntime.Stack(trace[:], false)
	id, _, _ := bytes.Cut(trace[:n], []byte(" ["))
	return string(id)
}

// redirectGoroutineLog sends what the calling goroutine writes through package log to a request's log.
// The returned function ends the redirection and flushes the request's log.
func redirectGoroutineLog(r *http.Request, requestLog *RequestLog) (end func()) {
	conn := connectionOf(r)
	if conn.goroutineID == "" {
		conn.goroutineID = currentGoroutineID()
	}
	logsByGoroutine.Store(conn.goroutineID, requestLog)
	return func() {
		logsByGoroutine.Delete(conn.goroutineID)
		requestLog.Flush()
	}
}

// A standardLogWriter is the output of package log, and therefore of the default logger of log/slog.
// It writes to the log of the request that the calling goroutine is serving, or to stderr if there is no such request.
type standardLogWriter struct{}

func (standardLogWriter) Write(p []byte) (int, error) {
	if requestLog, ok := logsByGoroutine.Load(currentGoroutineID()); ok {
		return requestLog.(*RequestLog).Write(p)
	}
	return os.Stderr.Write(p)
}

// installStandardLogWriter sets the output of package log, unless the function's code has already changed that output.
func installStandardLogWriter() {
	if log.Writer() == os.Stderr {
		log.SetOutput(standardLogWriter{})
	}
}
