package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/docpath"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// A call is one attempt of a step that calls a function. It is made in a goroutine of its own, so it has copies of what it needs.
type call struct {
	*Engine
	proxy.Call
	requestID string
	request   *proxy.Request
	// timeout is zero if only the function's own timeout applies.
	timeout time.Duration
	// isFromStateMachine selects Fission's rules for reading the response.
	isFromStateMachine bool
	// child describes the run to start if the function is a workflow.
	child childRequest
}

func (x *execution) beginCall(step *history.Step, settings *stepSettings) {
	c := &call{
		Engine:             x.Engine,
		Call:               proxy.NewCall(x.key.Namespace, kind.ParseCallee(step.Target)),
		requestID:          history.RequestID(x.key.Name, step),
		request:            x.newCallRequest(step),
		timeout:            settings.timeout,
		isFromStateMachine: x.history.Spec != nil,
		child:              x.newChildRequest(step),
	}
	c.MaxResponseBytes = x.Limits.RunValue.Max
	c.RefusesWorkflow = true
	end := callEnd{step: step.Number, settings: settings}
	// The child may have ended, and even have been deleted, before its start was recorded.
	if ended, hasEnded := x.history.EndedChildren[c.child.ID]; hasEnded && ended.RunError.Type != v1.ErrorChildCancelled {
		x.recordForStep(step, v1.RunEvent{Type: v1.EventChildStarted, Child: c.child.ID})
		return
	}
	x.calls[step.Number] = true
	x.workers.Go(func() {
		end.child, end.outcome = c.attempt(x.ctx)
		x.mail.post(end)
	})
}

func (x *execution) newCallRequest(step *history.Step) *proxy.Request {
	request := x.newRequest("application/json", step.Input)
	key := x.history.StepKey(step)
	header := request.Header
	header.Set(proxy.InvocationIDHeader, key)
	header.Set(v1.RunIDHeader, x.key.Name)
	header.Set("X-Stoke-Step", url.PathEscape(step.Name))
	header.Set("X-Stoke-Step-Key", key)
	header.Set("X-Fission-Workflow-Run", x.history.Start.UID)
	header.Set("X-Fission-Workflow-Attempt", strconv.Itoa(step.Attempts))
	if step.Branch != "" {
		header.Set("X-Fission-Workflow-Branch", step.Branch)
	}
	return request
}

func (x *execution) handleCallEnd(end callEnd) {
	delete(x.calls, end.step)
	step := x.history.Steps[end.step-1]
	switch {
	case end.child == "":
	case step.HasEnded():
		x.childrenToCancel = append(x.childrenToCancel, end.child)
	default:
		x.recordForStep(step, v1.RunEvent{Type: v1.EventChildStarted, Child: end.child})
	}
	if end.outcome != nil {
		x.endAttempt(step, end.settings, *end.outcome)
	}
}

// attempt makes the call, and returns the fields of a [callEnd]. While the function has no room, it waits, until stopping ends.
func (c *call) attempt(stopping context.Context) (child string, _ *outcome) {
	inFlight := c.inFlightCtx
	if c.timeout > 0 {
		var cancel context.CancelFunc
		inFlight, cancel = context.WithTimeout(inFlight, c.timeout)
		defer cancel()
	}
	waiting, cancel := context.WithTimeout(stopping, cmp.Or(c.timeout, v1.DefaultTaskTimeout))
	defer cancel()

	backoff := retry.Backoff{First: 50 * time.Millisecond, Max: time.Second}
	for {
		response, err := c.Functions.Send(inFlight, waiting, c.Call, c.requestID, c.request)
		if err == nil {
			return "", c.outcomeOfResponse(response)
		}
		if errors.Is(err, proxy.ErrIsWorkflow) {
			var result *outcome
			if result, err = c.startChild(waiting, &c.child); err == nil {
				return c.child.ID, result
			}
		}
		refusal, isRefusal := errors.AsType[*failure.Error](err)
		mayPass := !isRefusal || isUnavailable(refusal) || refusal.Kind == failure.QueueUnavailable
		if !mayPass {
			return "", c.outcomeOfRefusal(refusal)
		}
		if errors.Is(inFlight.Err(), context.DeadlineExceeded) {
			return "", failedWith(v1.ErrorTimeout, "%s has not answered within the step's timeout (%v)", c.Function.Name, c.timeout)
		}
		if backoff.Wait(waiting) {
			continue
		}
		if stopping.Err() != nil {
			return "", nil
		}
		return "", failedWith(v1.ErrorTimeout, "%s could not take the call in time: %v", c.Function.Name, err)
	}
}

func failedWith(errorType, format string, args ...any) *outcome {
	return &outcome{failure: new(newError(errorType, format, args...))}
}

func (c *call) outcomeOfRefusal(refusal *failure.Error) *outcome {
	switch {
	case refusal.Kind == failure.Timeout:
		return failedWith(v1.ErrorTimeout, "%s: %v", c.Function.Name, refusal)
	case refusal.Status == http.StatusBadGateway && !c.isFromStateMachine:
		return failedWith(v1.ErrorCrashed, "%s: %v", c.Function.Name, refusal)
	case isRetryableStatus(refusal.Status):
		return failedWith(v1.ErrorFunction, "%s: %v", c.Function.Name, refusal)
	}
	return &outcome{failure: new(newError(v1.ErrorPermanent, "%v", refusal)), isFinal: true}
}

func isRetryableStatus(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

func (c *call) outcomeOfResponse(response *proxy.Response) *outcome {
	if response.Truncated {
		exceeded := &limit.ExceededError{Limit: c.Limits.RunValue}
		return &outcome{failure: new(newError(v1.ErrorFunction, "the response of %s is %v", c.Function.Name, exceeded)), isFinal: true}
	}
	value := c.valueOf(response)
	if response.Status/100 == 2 {
		return &outcome{output: value}
	}

	failed := &v1.RunError{Type: v1.ErrorPermanent, Cause: value}
	if isRetryableStatus(response.Status) {
		failed.Type = v1.ErrorFunction
	}
	failed.Message = strings.TrimSuffix(fmt.Sprintf("%s answered %d: %.200s", c.Function.Name, response.Status, response.Body), ": ")
	failed.Stack, _ = url.PathUnescape(response.Header.Get(failure.ExceptionHeader))
	// A function can give its error a type of its own. It cannot claim one of the types on which the engine acts.
	var typed v1.RunError
	if json.Unmarshal(response.Body, &typed) == nil && typed.Type != "" && !strings.HasPrefix(typed.Type, "Stoke.") {
		failed.Type = typed.Type
		failed.Cause = typed.Cause
	}
	return &outcome{failure: failed, isFinal: !isRetryableStatus(response.Status)}
}

// valueOf returns a response's body as a JSON value. A body that is not JSON becomes a string.
// For code, as in Stoke.call, a body is JSON only if its content type says so.
func (c *call) valueOf(response *proxy.Response) json.RawMessage {
	if len(response.Body) == 0 {
		return json.RawMessage("null")
	}
	mayBeJSON := c.isFromStateMachine || isJSONType(response.Header.Get("Content-Type"))
	if mayBeJSON && isJSON(response.Body) {
		return response.Body
	}
	return docpath.Encode(string(response.Body))
}

func isJSONType(contentType string) bool {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
}
