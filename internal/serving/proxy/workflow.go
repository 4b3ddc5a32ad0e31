package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file turns a request to a workflow into the start of a run. The workflow's code does not see such a request.

const (
	// WorkflowHeader marks the engine's requests to a workflow's code.
	// It is also how a runtime answers any other request, if its code is a workflow. The answer's body is then the request's body.
	// That happens only until the version has [kind.WorkflowAnnotation].
	WorkflowHeader = "X-Stoke-Workflow"
)

// ErrIsWorkflow is returned by [Proxy.Send] for a call that has [Call.RefusesWorkflow].
var ErrIsWorkflow = errors.New("the function is a workflow")

// callsWorkflow reports whether the request goes to a workflow. resolveErr is the result of resolve.
func (inv *invocation) callsWorkflow(resolveErr error) bool {
	if inv.target.Function == nil {
		return inv.call.Pin == "" && inv.proxy.Dispatcher.HasWorkflow(inv.call.Function)
	}
	return resolveErr == nil && kind.IsWorkflow(inv.target.Version)
}

// startRun starts a run on the version that was chosen for the request, and returns the run's id.
func (inv *invocation) startRun(ctx context.Context, call *AsyncCall) (string, error) {
	call.Call = inv.call
	call.StartsRun = true
	if inv.target.Version != nil {
		call.Pin = inv.target.Version.Name
	}
	if inv.traceContext != nil {
		inv.setTraceparent(inv.traceContext)
		call.Request.Header = call.Request.Header.Clone()
		call.Request.Header.Set("Traceparent", inv.traceparent)
	}
	return inv.proxy.StoreCall(ctx, call)
}

// runResponse returns the response that tells a caller the id of its run.
func runResponse(id string) *Response {
	body, _ := json.Marshal(map[string]string{"id": id})
	header := http.Header{"Content-Type": {"application/json"}, v1.RunIDHeader: {id}}
	return &Response{Status: http.StatusAccepted, Header: header, Body: append(body, '\n')}
}

// startRun answers a stored request to a workflow. The run's id follows from the request's, so a second delivery starts no second run.
func (s *sender) startRun(ctx context.Context) (*Response, error) {
	if s.call.RefusesWorkflow {
		s.endSpan(0, "", nil)
		return nil, ErrIsWorkflow
	}
	id, err := s.invocation.startRun(ctx, &AsyncCall{Request: *s.request, EventID: s.requestID})
	s.endSpan(http.StatusAccepted, "", err)
	if err != nil {
		return nil, err
	}
	return runResponse(id), nil
}

// startRun answers a client's request to a workflow.
func (x *exchange) startRun() (err error) {
	// Browsers and proxies send these methods on their own.
	if x.method == http.MethodHead || x.method == http.MethodOptions || isWebSocketUpgrade(x.r) {
		x.w.Header().Set("Allow", http.MethodPost)
		return failure.MethodNotAllowed.New("start a run of a workflow with POST")
	}
	if x.body == nil {
		if x.body, err = x.readAsyncBody(); err != nil {
			return clientFailure(err)
		}
	}
	header := http.Header{"Content-Type": {x.r.Header.Get("Content-Type")}}
	request := Request{Method: x.method, URL: "/", Header: header, Body: x.body}
	id, err := x.invocation.startRun(x.r.Context(), &AsyncCall{Request: request, DedupKey: x.r.Header.Get(dedupHeader)})
	if err != nil {
		return err
	}
	response := runResponse(id)
	for name, values := range response.Header {
		x.w.Header()[name] = values
	}
	x.recordAnswer(response.Status)
	x.w.WriteHeader(response.Status)
	_, _ = x.w.Write(response.Body) // the run has started even if the client has gone
	return nil
}

// takeBackBody reads the request's body from the response of a runtime whose code is a workflow.
func (x *exchange) takeBackBody(resp *http.Response) (err error) {
	if x.body, err = io.ReadAll(x.proxy.Limits.AsyncBody.Reader(resp.Body)); err != nil {
		return clientFailure(err)
	}
	return ErrIsWorkflow
}
