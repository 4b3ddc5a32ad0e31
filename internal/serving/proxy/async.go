package proxy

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

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
)

const (
	// modeHeader lets a client ask for an asynchronous call.
	modeHeader = "X-Fission-Invoke-Mode"
	// dedupHeader lets a client repeat an asynchronous call without the function being called twice.
	dedupHeader = "X-Fission-Dedup-Key"
	// InvocationIDHeader carries the id of an asynchronous call or an event.
	InvocationIDHeader = "X-Fission-Invocation-Id"

	// asyncBodyTimeout is how long a client may take to send the body of an asynchronous call.
	asyncBodyTimeout = time.Minute
)

// An AsyncCall is a request whose client does not wait for the function.
type AsyncCall struct {
	Call
	// Request is the request as the function would have seen it in a synchronous call.
	Request Request
	// DedupKey is empty if the client sent no key. It merges only the calls of one [Call.Caller].
	DedupKey string
	Schedule

	// StartsRun is set if the call goes to a workflow, and so starts a run in place of being queued.
	StartsRun bool
	// EventID is set if that call delivers an event.
	EventID string
}

// isAsyncCall reports whether a request is to be stored for later. routeMode is its route's invocation mode.
func isAsyncCall(r *http.Request, routeMode string) (bool, error) {
	asked := strings.ToLower(strings.Join(r.Header[modeHeader], ","))
	switch {
	case asked != "" && asked != v1.InvokeAsync && asked != v1.InvokeSync:
		return false, failure.BadRequest.New("%s must be %s or %s", modeHeader, v1.InvokeAsync, v1.InvokeSync)
	case asked == v1.InvokeAsync && routeMode == v1.InvokeSync:
		return false, failure.BadRequest.New("this route does not take asynchronous calls; its owner can allow them with --invocation-mode %s", v1.InvokeEither)
	}
	isAsync := asked == v1.InvokeAsync || routeMode == v1.InvokeAsync
	if !isAsync && hasSchedule(r.Header) {
		return false, failure.BadRequest.New("only an asynchronous call can be delayed or ordered; add the header %s: %s", modeHeader, v1.InvokeAsync)
	}
	return isAsync, nil
}

// storeCall stores the request as an asynchronous call, and answers 202 with its invocation id. It takes no slot.
func (x *exchange) storeCall() error {
	if err := x.checkAsyncCall(); err != nil {
		return err
	}
	schedule, err := parseSchedule(x.r.Header, time.Now())
	if err != nil {
		return err
	}
	request, err := x.readRequest()
	if err != nil {
		return err
	}
	call := &AsyncCall{Call: x.call, Request: request, DedupKey: x.r.Header.Get(dedupHeader), Schedule: schedule}
	id, err := x.proxy.StoreCall(x.r.Context(), call)
	if err != nil {
		return err
	}

	x.requestID = id
	x.recordAnswer(http.StatusAccepted)
	x.w.Header().Set(InvocationIDHeader, id)
	x.w.Header().Set(failure.RequestIDHeader, id)
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(http.StatusAccepted)
	_ = json.NewEncoder(x.w).Encode(map[string]string{"invocationId": id}) // the call is stored even if the client has gone
	return nil
}

// checkAsyncCall refuses a call that could never be delivered. It accepts a call to a function that is not ready yet.
func (x *exchange) checkAsyncCall() error {
	_, err := x.proxy.Dispatcher.Resolve(x.call.Function, x.call.Pin)
	if err != nil && x.proxy.Dispatcher.HasWorkflow(x.call.Function) {
		return failure.BadRequest.New("a call to a Workflow resource cannot be delayed or ordered; begin the workflow with a Wait")
	}
	if failed, ok := errors.AsType[*failure.Error](err); ok && failed.Kind != failure.Unavailable {
		return err
	}
	if isAnonymous := x.call.Route != "" && x.call.Token == ""; isAnonymous && hasSchedule(x.r.Header) {
		// Anyone could otherwise fill the function's share of the queue for a year, or hold up another caller's key.
		return failure.Forbidden.New("a call can be delayed or ordered only through a route that requires a token")
	}
	if len(x.r.Header.Get(dedupHeader)) > maxKeyLength {
		return failure.BadRequest.New("%s must be at most %d bytes long", dedupHeader, maxKeyLength)
	}
	if isWebSocketUpgrade(x.r) {
		return failure.BadRequest.New("a WebSocket cannot be an asynchronous call")
	}
	return x.checkMethodAndPath()
}

// readRequest reads the whole body, and returns the request with the headers that the function would have seen.
func (x *exchange) readRequest() (Request, error) {
	body, err := x.readAsyncBody()
	if err != nil {
		return Request{}, clientFailure(err)
	}
	if x.traceContext != nil {
		x.setTraceparent(x.traceContext)
	}
	headerLines := append(x.appendCallerHeaders(nil), "\r\n"...)
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(headerLines), len(headerLines))).ReadMIMEHeader()
	if err != nil {
		return Request{}, failure.BadRequest.New("the request's headers cannot be stored").WithDetail(err.Error())
	}
	if x.traceparent != "" {
		header.Set("Traceparent", x.traceparent)
	}
	return Request{
		Method: x.r.Method,
		URL:    string(x.appendURL(nil)),
		Host:   x.r.Host,
		Header: http.Header(header),
		Body:   body,
	}, nil
}

func (x *exchange) readAsyncBody() ([]byte, error) {
	bodyLimit := x.proxy.Limits.AsyncBody
	if err := bodyLimit.Check(x.r.ContentLength); err != nil {
		return nil, err
	}
	client := http.NewResponseController(x.w)
	_ = client.SetReadDeadline(time.Now().Add(asyncBodyTimeout))
	body, err := io.ReadAll(bodyLimit.Reader(x.r.Body))
	if err == nil {
		_ = client.SetReadDeadline(time.Time{})
	}
	return body, err
}
