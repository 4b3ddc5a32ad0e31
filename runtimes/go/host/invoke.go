//go:build go1.22

package host

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
)

// invoke calls the function for one request. A panic fails only that request.
// The panic's stack trace goes to the log, and is not sent to the caller.
func invoke(function http.Handler, w http.ResponseWriter, r *http.Request) {
	response := &trackingWriter{ResponseWriter: w}
	log := NewRequestLog(r)
	endRedirect := redirectGoroutineLog(r, log)
	defer endRedirect()
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares this error with == too
			fmt.Fprintf(log, "panic: %v\n%s", cause, debug.Stack())
		}
		if response.hasStarted {
			panic(http.ErrAbortHandler)
		}
		clear(w.Header())
		http.Error(w, "Internal Server Error", http.StatusInternalServerError)
	}()
	if r.Body != http.NoBody {
		_ = http.NewResponseController(w).EnableFullDuplex() // this cannot fail on an HTTP/1 connection
	}
	function.ServeHTTP(response, r)
}

// A trackingWriter records whether a response has started. After the start, it is too late to send an error status.
type trackingWriter struct {
	http.ResponseWriter
	hasStarted bool
}

func (w *trackingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *trackingWriter) WriteHeader(status int) {
	w.hasStarted = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *trackingWriter) Write(p []byte) (int, error) {
	w.hasStarted = true
	return w.ResponseWriter.Write(p)
}

func (w *trackingWriter) Flush() {
	w.hasStarted = true
	w.ResponseWriter.(http.Flusher).Flush()
}

func (w *trackingWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.hasStarted = true
	return w.ResponseWriter.(http.Hijacker).Hijack()
}
