package async

import (
	"context"

	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// Accept stores a call that a proxy in this process has received. It returns the invocation ID, as [Calls.Store] does.
// For a call to a workflow, it starts a run and returns the run's id.
func (c *Calls) Accept(ctx context.Context, call *proxy.AsyncCall) (string, error) {
	if call.StartsRun {
		return c.StartRun(ctx, call)
	}
	return c.Store(ctx, newEvent(call), call.Caller, call.DedupKey)
}

// Encode converts a call to the message that a router in another process sends over its link, so that the leader can store the call.
func Encode(call *proxy.AsyncCall) link.Call {
	return link.Call{Record: event.Marshal(newEvent(call)), DedupKey: []byte(call.DedupKey), Caller: call.Caller, StartsRun: call.StartsRun}
}

// AcceptEncoded stores a call that [Encode] has encoded. It returns the invocation ID, as [Calls.Store] does.
func (c *Calls) AcceptEncoded(ctx context.Context, call link.Call) (string, error) {
	var evt event.Event
	if err := event.Unmarshal(call.Record, &evt); err != nil {
		return "", notStoredError(err)
	}
	if call.StartsRun {
		target := proxy.Call{Function: evt.FunctionKey(), Pin: evt.Version, Caller: call.Caller}
		return c.StartRun(ctx, &proxy.AsyncCall{Call: target, Request: evt.Request, DedupKey: string(call.DedupKey)})
	}
	return c.Store(ctx, &evt, call.Caller, string(call.DedupKey))
}

func newEvent(call *proxy.AsyncCall) *event.Event {
	return &event.Event{
		ID:          event.NewID(),
		Owner:       event.Owner{Kind: kind.Function.Name, Namespace: call.Function.Namespace, Name: call.Function.Name},
		Function:    call.Function.Name,
		Version:     call.Pin,
		Route:       call.Route,
		OrderingKey: call.OrderingKey,
		NotBefore:   call.NotBefore,
		Request:     call.Request,
	}
}
