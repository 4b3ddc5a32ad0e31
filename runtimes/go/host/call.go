//go:build go1.22

package host

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
)

// call makes a panic one request's failure, with its stack in the log alone.
func call(function http.Handler, w http.ResponseWriter, r *http.Request) {
	out, log := &response{ResponseWriter: w}, LogOf(r)
	defer attribute(r, log)()
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if cause != http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			fmt.Fprintf(log, "panic: %v\n%s", cause, debug.Stack())
		}
		if out.begun {
			panic(http.ErrAbortHandler)
		}
		clear(w.Header())
		http.Error(w, "Internal Server Error", http.StatusInternalServerError)
	}()
	if r.Body != http.NoBody {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
	}
	function.ServeHTTP(out, r)
}

// A response knows whether it is too late to send an error instead.
type response struct {
	http.ResponseWriter
	begun bool
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) begin() http.ResponseWriter {
	r.begun = true
	return r.ResponseWriter
}

func (r *response) WriteHeader(status int)      { r.begin().WriteHeader(status) }
func (r *response) Write(p []byte) (int, error) { return r.begin().Write(p) }
func (r *response) Flush()                      { r.begin().(http.Flusher).Flush() }

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.begin().(http.Hijacker).Hijack()
}
