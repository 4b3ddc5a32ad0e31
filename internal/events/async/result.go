package async

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A result is what a destination is sent, in Fission's shape. Bodies are in base64.
type result struct {
	Version        string `json:"version"`
	RequestContext struct {
		InvocationID string `json:"invocationId"`
		FunctionRef  string `json:"functionRef"`
		Condition    string `json:"condition"`
		Attempts     int    `json:"attempts"`
	} `json:"requestContext"`
	RequestPayload  []byte `json:"requestPayload,omitempty"`
	ResponseContext struct {
		StatusCode int    `json:"statusCode"`
		Error      string `json:"error,omitempty"`
		Truncated  bool   `json:"truncated,omitempty"`
	} `json:"responseContext"`
	ResponsePayload []byte `json:"responsePayload,omitempty"`
}

var conditions = map[string]string{"": "Success", v1.DeadRetriesExhausted: "RetriesExhausted", v1.DeadExpired: "EventAgeExceeded", v1.DeadRejected: "Http4xx"}

func resultOf(e *event.Event, o trigger.Outcome) []byte {
	r := result{Version: "1.0"}
	c := &r.RequestContext
	c.InvocationID, c.FunctionRef, c.Condition, c.Attempts = e.ID, e.Owner.Key().String(), conditions[o.Reason], e.Attempts
	if len(e.Body) <= event.KeptBody {
		r.RequestPayload = e.Body
	}
	if o.Reason != "" {
		r.ResponseContext.Error = e.Failure
	}
	if answer := o.Answer(); answer != nil {
		r.ResponseContext.StatusCode, r.ResponsePayload = answer.Status, answer.Body
		r.ResponseContext.Truncated = o.Response.Cut || len(answer.Body) < len(o.Response.Body)
	}
	body, _ := json.Marshal(r) // its types all encode
	return body
}

// resultID tells apart the results of a call that is redriven, which keeps its id and is accepted anew.
func resultID(e *event.Event, o trigger.Outcome) string {
	return e.ResultID(fmt.Sprint(conditions[o.Reason], " ", e.Accepted.UnixNano()))
}

// pass sends a call's result to a destination, if there is one.
func (c *Calls) pass(ctx context.Context, to *v1.Destination, e *event.Event, o trigger.Outcome) error {
	switch {
	case to == nil || (to.Topic == nil && to.Function == nil):
		return nil
	case to.Topic != nil:
		return c.publish(ctx, *to.Topic, e, resultID(e, o), resultOf(e, o))
	}
	fn := c.view.Functions.Get(store.Key{Namespace: e.Owner.Namespace, Name: to.Function.Name})
	if fn == nil {
		return fmt.Errorf("%w by function %s, which does not exist", trigger.ErrRefused, to.Function.Name)
	}
	if pin := kind.Sole(to.Function).Pin; pin != "" && c.view.Resolve(fn, pin) == nil {
		return fmt.Errorf("%w by function %s, which has no version or alias %s", trigger.ErrRefused, fn.Name, pin)
	}
	if err := trigger.CheckChain(e); err != nil {
		return err
	}
	next := &event.Event{
		ID: resultID(e, o), Owner: event.OwnerOf(fn), Function: fn.Name, Version: kind.Sole(to.Function).Pin,
		Accepted: time.Now(), Depth: e.Depth + 1, Request: event.Post("application/json", resultOf(e, o)),
	}
	next.Describe("io.fission.invocation.result", e.ID, next.Accepted)
	return c.courier.Enqueue(ctx, queue.Derived, next)
}
