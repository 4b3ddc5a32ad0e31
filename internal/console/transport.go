package console

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// An inProcessTransport is an [http.RoundTripper] that calls a handler directly, without using the network.
// Response bodies are streamed. Closing a response body cancels the handler's request.
type inProcessTransport struct {
	handler http.Handler
	// browserRequest supplies the remote address and TLS state, so that each request appears to the handler
	// to come from the browser's connection.
	browserRequest *http.Request
}

// RoundTrip runs the handler in a new goroutine, and returns as soon as the handler has written the response header.
func (t inProcessTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	serverRequest := t.newServerRequest(ctx, req)

	bodyReader, bodyWriter := io.Pipe()
	context.AfterFunc(ctx, func() { bodyWriter.CloseWithError(ctx.Err()) })
	w := &pipeResponseWriter{
		header:        http.Header{},
		body:          bodyWriter,
		headerWritten: make(chan struct{}),
	}
	handlerDone := make(chan error, 1)
	go func() {
		defer serverRequest.Body.Close()
		err := serveAndRecover(t.handler, w, serverRequest)
		bodyWriter.CloseWithError(err)
		handlerDone <- err
	}()

	select {
	case <-w.headerWritten:
	case err := <-handlerDone:
		if w.status == 0 { // The handler panicked before it wrote the header.
			cancel()
			return nil, err
		}
	case <-ctx.Done():
		cancel()
		return nil, ctx.Err()
	}
	return &http.Response{
		StatusCode:    w.status,
		Status:        fmt.Sprint(w.status, " ", http.StatusText(w.status)),
		Header:        w.sentHeader,
		Body:          cancelOnClose{bodyReader, cancel},
		ContentLength: -1,
		Request:       req,
	}, nil
}

// newServerRequest copies a client's request, and sets the fields that an HTTP server sets on an incoming request.
func (t inProcessTransport) newServerRequest(ctx context.Context, req *http.Request) *http.Request {
	r := req.Clone(ctx)
	r.RequestURI = r.URL.RequestURI()
	r.RemoteAddr = t.browserRequest.RemoteAddr
	r.TLS = t.browserRequest.TLS
	if r.Body == nil {
		r.Body = http.NoBody
	}
	return r
}

// serveAndRecover calls a handler, and returns an error if the handler panics. Like an HTTP server, it must
// recover from panics, because a handler aborts its response by panicking with [http.ErrAbortHandler].
func serveAndRecover(handler http.Handler, w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		cause := recover()
		if cause == http.ErrAbortHandler { //nolint:errorlint // ErrAbortHandler is never wrapped.
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			err = fmt.Errorf("the API failed: %v", cause)
		}
	}()
	handler.ServeHTTP(w, r)
	w.WriteHeader(http.StatusOK)
	return nil
}

// A cancelOnClose is a response body whose Close method cancels the request's context.
type cancelOnClose struct {
	io.Reader
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	c.cancel()
	return nil
}

// A pipeResponseWriter is an [http.ResponseWriter] that writes the response body to a pipe.
type pipeResponseWriter struct {
	header http.Header
	body   io.Writer
	// headerWritten is closed once status and sentHeader are set.
	headerWritten chan struct{}
	status        int
	// sentHeader is a copy of header, made when the status was written.
	sentHeader http.Header
}

func (w *pipeResponseWriter) Header() http.Header { return w.header }

// WriteHeader records the response's status and header. It ignores 1xx statuses, and does nothing once a status is recorded.
func (w *pipeResponseWriter) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
		w.sentHeader = w.header.Clone()
		close(w.headerWritten)
	}
}

func (w *pipeResponseWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

// Flush sends the response header if it has not been sent. The body needs no flushing, because the pipe has no buffer.
func (w *pipeResponseWriter) Flush() { w.WriteHeader(http.StatusOK) }
