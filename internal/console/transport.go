package console

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
)

// inProcess is a transport that hands requests to a handler, as if from a browser's connection.
// Responses stream, and closing one ends its request.
type inProcess struct {
	handler http.Handler
	browser *http.Request
}

func (t inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	r := req.Clone(ctx)
	r.RequestURI, r.RemoteAddr, r.TLS = r.URL.RequestURI(), t.browser.RemoteAddr, t.browser.TLS
	r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody)

	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	w := &pipedResponse{header: http.Header{}, body: writer, begun: make(chan struct{})}
	ended := make(chan error, 1)
	go func() {
		defer r.Body.Close()
		err := serve(t.handler, w, r)
		writer.CloseWithError(err)
		ended <- err
	}()
	select {
	case <-w.begun:
	case err := <-ended:
		if w.status == 0 {
			cancel()
			return nil, err
		}
	case <-ctx.Done():
		cancel()
		return nil, ctx.Err()
	}
	return &http.Response{
		StatusCode: w.status, Status: fmt.Sprint(w.status, " ", http.StatusText(w.status)),
		Header: w.sent, Body: cancelOnClose{reader, cancel}, ContentLength: -1, Request: req,
	}, nil
}

// serve turns a panic into an error, as a server would: that is how a handler breaks an answer off.
func serve(handler http.Handler, w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // it is never wrapped
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			err = fmt.Errorf("the API failed: %v", cause)
		}
	}()
	handler.ServeHTTP(w, r)
	w.WriteHeader(http.StatusOK)
	return nil
}

type cancelOnClose struct {
	io.Reader
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	c.cancel()
	return nil
}

type pipedResponse struct {
	header http.Header
	body   io.Writer
	// begun is closed once status and sent are set.
	begun  chan struct{}
	status int
	sent   http.Header
}

func (w *pipedResponse) Header() http.Header { return w.header }

func (w *pipedResponse) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status, w.sent = status, w.header.Clone()
		close(w.begun)
	}
}

func (w *pipedResponse) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

func (w *pipedResponse) Flush() { w.WriteHeader(http.StatusOK) }
