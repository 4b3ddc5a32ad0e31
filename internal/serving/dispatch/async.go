package dispatch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
)

// Headers with which a client asks for an asynchronous call.
const (
	ModeHeader  = "X-Fission-Invoke-Mode"
	DedupHeader = "X-Fission-Dedup-Key"
)

// isAsync reports whether a request is to be stored for later, given its route's mode.
func isAsync(r *http.Request, mode string) (bool, error) {
	asked := ""
	if values := r.Header[ModeHeader]; len(values) > 0 {
		asked = strings.ToLower(strings.Join(values, ","))
	}
	switch {
	case asked != "" && asked != v1.InvokeAsync && asked != v1.InvokeSync:
		return false, failure.BadRequest.New("%s must be %s or %s", ModeHeader, v1.InvokeAsync, v1.InvokeSync)
	case asked == v1.InvokeAsync && mode == v1.InvokeSync:
		return false, failure.BadRequest.New("this route does not take asynchronous calls; its owner can allow them with --invocation-mode %s", v1.InvokeEither)
	}
	return asked == v1.InvokeAsync || mode == v1.InvokeAsync, nil
}

// dedupKey returns the client's key within its caller's own keys, or nothing if it sent no key.
func dedupKey(r *http.Request, call Call) string {
	key := r.Header.Get(DedupHeader)
	if key == "" {
		return ""
	}
	return fmt.Sprintf("%q %s", call.Caller, key)
}

// serveLater stores a request as the function would have seen it, and answers with its id.
func (d *Dispatcher) serveLater(w http.ResponseWriter, r *http.Request, call Call) (err error) {
	x := exchange{w: w, r: r, call: call, opts: &d.opts}
	x.begin()
	defer func() { x.endSpan(x.verdict(err), "", err) }()
	fn, _, err := d.resolve(call)
	if f, ok := errors.AsType[*failure.Error](err); ok && f.Kind != failure.Unavailable { // a call can wait for a build
		return err
	}
	if wantsWebSocket(r) {
		return failure.BadRequest.New("a WebSocket cannot be an asynchronous call")
	}
	if err := x.refusal(); err != nil {
		return err
	}
	body, err := x.readWhole()
	if err != nil {
		return clientFailure(err)
	}
	if x.traced != nil {
		x.passOn(x.traced)
	}
	header, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(append(x.appendCallerHeaders(nil), "\r\n"...)))).ReadMIMEHeader()
	if err != nil {
		return failure.BadRequest.New("the request's headers cannot be stored").Because(err.Error())
	} else if x.traceparent != "" {
		header.Set("Traceparent", x.traceparent)
	}

	e := &event.Event{
		ID: event.NewID(), Owner: event.OwnerOf(fn), Function: fn.Name, Version: call.Version, Route: call.Route,
		Request: event.Request{Method: r.Method, URL: string(x.appendURL(nil)), Host: r.Host, Header: http.Header(header), Body: body},
	}
	id, err := d.opts.Store(r.Context(), e, dedupKey(r, call))
	if err != nil {
		return err
	}
	x.answered(http.StatusAccepted)
	w.Header().Set(event.IDHeader, id)
	w.Header().Set(failure.RequestIDHeader, id)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusAccepted)
	_ = json.NewEncoder(w).Encode(map[string]string{"invocationId": id}) // it is stored even if the caller has gone
	return nil
}

func (x *exchange) readWhole() ([]byte, error) {
	const patience = time.Minute
	most := x.opts.Limits.AsyncBody
	if err := most.Check(x.r.ContentLength); err != nil {
		return nil, err
	}
	client := http.NewResponseController(x.w)
	_ = client.SetReadDeadline(time.Now().Add(patience))
	body, err := io.ReadAll(most.Reader(x.r.Body))
	if err == nil {
		_ = client.SetReadDeadline(time.Time{})
	}
	return body, err
}
