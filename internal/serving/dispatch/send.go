package dispatch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Response is a function's answer to an event.
type Response struct {
	Status int
	Header http.Header
	// Body is cut at the limit on an asynchronous call's, and Cut is then set.
	Body []byte
	Cut  bool
}

// Send calls a function with an event's request. It waits for a slot while waiting
// lasts, and for the answer while ctx does. An error is one of theirs, or a *failure.Error.
func (d *Dispatcher) Send(ctx, waiting context.Context, e *event.Event) (*Response, error) {
	r := (&http.Request{Method: e.Method, ContentLength: int64(len(e.Body)), Body: http.NoBody}).WithContext(ctx)
	w := &recorder{Response: Response{Header: http.Header{failure.RequestIDHeader: {e.ID}}}, most: int(d.opts.Limits.AsyncBody.Max)}
	call := Call{Function: store.Key{Namespace: e.Owner.Namespace, Name: e.Function}, Version: e.Version, Route: e.Route, Trusted: true}
	call.Path, _, _ = strings.Cut(e.URL, "?")

	x := exchange{w: w, r: r, call: call, opts: &d.opts, event: e, waiting: waiting, body: e.Body}
	err := d.serve(&x)
	switch {
	case err == nil:
		return &w.Response, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.As(err, new(*failure.Error)), errors.Is(err, waiting.Err()):
		return nil, err
	}
	return nil, failure.InstanceDied.New("the function's answer broke off").Because(err.Error())
}

// appendEventHead appends an event's request, up to the headers that every request has.
func (x *exchange) appendEventHead(b []byte) []byte {
	e := x.event
	b = append(append(append(append(b, e.Method...), ' '), e.URL...), " HTTP/1.1\r\n"...)
	b = appendHeader(b, "Host", cmp.Or(e.Host, "localhost"))
	for name, values := range e.Header {
		if name == "Traceparent" && x.traceparent != "" {
			continue
		}
		for _, value := range values {
			b = appendHeader(b, name, value)
		}
	}
	if e.Header["X-Fission-Full-Url"] == nil {
		b = appendHeader(b, "X-Fission-Full-Url", e.URL)
	}
	return b
}

// Passable returns those of a message's headers that may go into a request or another
// message: not what HTTP cannot carry, nor what describes a connection, nor the platform's.
func Passable(from http.Header) http.Header {
	to := http.Header{}
	for name, values := range from {
		name = http.CanonicalHeaderKey(name)
		if !httpguts.ValidHeaderFieldName(name) || name == "Host" || isForwarded(name) || isWithheld(name, from) {
			continue
		}
		for _, value := range values {
			if httpguts.ValidHeaderFieldValue(value) {
				to[name] = append(to[name], value)
			}
		}
	}
	return to
}

// A recorder stands in for a client.
type recorder struct {
	Response
	most int
}

func (r *recorder) Header() http.Header    { return r.Response.Header }
func (r *recorder) WriteHeader(status int) { r.Status = status }
func (r *recorder) Flush()                 {}

func (r *recorder) Write(p []byte) (int, error) {
	room := r.most - len(r.Body)
	r.Body, r.Cut = append(r.Body, p[:min(len(p), room)]...), r.Cut || len(p) > room
	return len(p), nil
}
