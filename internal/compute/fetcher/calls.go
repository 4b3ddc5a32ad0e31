package fetcher

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// This file sends HTTP requests to a runtime.

type request struct {
	method, path string
	body         []byte
	// header, if set, is the name of an extra header to send.
	header string
	// onHeaders, if set, is called when the response's headers have arrived.
	onHeaders func()
}

type response struct {
	status int
	header http.Header
	text   string
}

// isWorkflow reports whether the response to a load request says that the code is a workflow.
func (r response) isWorkflow() bool { return r.header.Get("X-Stoke-Workflow") != "" }

// refusal returns a [RefusedError] unless the response is a success.
func (r response) refusal() error {
	switch {
	case r.status < http.StatusMultipleChoices:
		return nil
	case r.text != "":
		return &RefusedError{r.text}
	}
	return &RefusedError{fmt.Sprintf("the runtime answered %d %s", r.status, http.StatusText(r.status))}
}

// call sends a request that must succeed.
func (f *Fetcher) call(ctx context.Context, method, path string, body []byte) error {
	answer, err := f.send(ctx, request{method: method, path: path, body: body})
	if err != nil {
		return err
	}
	return answer.refusal()
}

// send sends one request to the runtime, on a new connection. A new connection distinguishes a runtime that
// was already dead ([ErrUnreachable]) from a runtime that died while it loaded the code ([ErrHungUp]).
func (f *Fetcher) send(ctx context.Context, r request) (response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, "http://runtime"+r.path, bytes.NewReader(r.body))
	if err != nil {
		return response{}, err
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	if r.header != "" {
		req.Header.Set(r.header, "true")
	}

	conn, err := new(net.Dialer).DialContext(ctx, f.network, f.address)
	if err != nil {
		return response{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer conn.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	if err := req.Write(conn); err != nil {
		return response{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxResponseBytes)), req)
	if err != nil {
		return response{}, fmt.Errorf("%w: %w", ErrHungUp, err)
	}
	defer resp.Body.Close()
	if r.onHeaders != nil {
		r.onHeaders()
	}
	text, _ := io.ReadAll(resp.Body) // if the read fails, a partial error message is still useful
	return response{status: resp.StatusCode, header: resp.Header, text: strings.TrimSpace(string(text))}, nil
}
