package dispatch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/textproto"
	"strings"
	"time"

	"github.com/stokefn/stoke/internal/event"
	"github.com/stokefn/stoke/internal/failure"
)

// Headers with which a client asks for an asynchronous call.
const (
	ModeHeader  = "X-Fission-Invoke-Mode"
	DedupHeader = "X-Fission-Dedup-Key"
)

// AsksForAsync reports whether a client does not want to wait for the function.
func AsksForAsync(r *http.Request) bool {
	mode := r.Header[ModeHeader]
	return len(mode) > 0 && strings.EqualFold(mode[0], "async")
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
	id, err := d.opts.Store(r.Context(), e, r.Header.Get(DedupHeader))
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
