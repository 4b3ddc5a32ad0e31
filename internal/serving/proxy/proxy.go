// Package proxy moves the bytes of a request to an instance, and the bytes of the response back.
// It gets the version and the slot from package dispatch.
//
// [Proxy.Serve] streams between an HTTP client and a function. [Proxy.Send] sends a stored request, such as an event's,
// and returns the whole response. [Proxy.OpenStream] exchanges messages with a workflow's code.
package proxy

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/spool"
)

// A Proxy sends requests to functions. Set its fields before the first request.
type Proxy struct {
	Dispatcher *dispatch.Dispatcher
	// Meter counts the requests.
	Meter *meter.Meter
	// Tracer, if set, records the spans of each request.
	Tracer trace.Tracer
	// ConfirmAddress checks that an address still belongs to an instance.
	// It is called before each new connection while the dispatcher has no link to the pool.
	ConfirmAddress func(ctx context.Context, instance string, address link.Address) error
	// StoreCall queues an asynchronous call, and returns its invocation id. For a call that starts a run, it returns the run's id.
	// Its error is a *failure.Error.
	StoreCall func(ctx context.Context, call *AsyncCall) (string, error)

	// TrustedProxies are the callers whose X-Forwarded headers are believed.
	TrustedProxies []netip.Prefix
	DialTimeout    time.Duration
	// ReuseConnections keeps a connection to an instance open after its request.
	ReuseConnections bool
	// Retries is how many more instances a request may try after it has failed to reach one.
	Retries int
	Limits  limit.Set
	// Disk holds the bodies of slow clients.
	Disk *spool.Disk
	// EndStreams is closed when the server is stopping, and no longer waits for responses of unknown length. It may be nil.
	EndStreams <-chan struct{}
}

// A Call describes where a request is to go, and how it arrived.
type Call struct {
	Function store.Key
	// Pin names the version or the alias to call. If it is empty, the request goes to the version that serves.
	Pin string
	// Route names the route that matched the request, if any did.
	Route string
	// Path is the path that the function sees. Prefix is the part that was cut from its start.
	// Both are percent-encoded as the client sent them.
	Path, Prefix string
	Params       []pathpattern.Param
	// Trusted is set if the caller may see why a function failed, including its stack trace.
	Trusted bool
	// Token names the token that the route required. The function does not get the token itself.
	Token string
	// Caller keeps the dedup keys of different callers apart. It is empty for the functions of the namespace.
	Caller string
	// Mode is the route's invocation mode. Unless it is sync or async, the client chooses with a header.
	Mode string

	// The remaining fields apply only to [Proxy.Send].

	// MaxResponseBytes limits how much of the response's body is kept. The default is the server's --max-async-body.
	MaxResponseBytes int64
	// RefusesWorkflow makes a call to a workflow fail, where it would otherwise start a run.
	RefusesWorkflow bool
}

// NewCall returns a call to a function. The caller must still set its Path.
func NewCall(namespace string, callee kind.Callee) Call {
	return Call{Function: store.Key{Namespace: namespace, Name: callee.Function}, Pin: callee.Pin}
}

// TokenCaller returns the [Call.Caller] for a token's name.
func TokenCaller(name string) string { return "token/" + name }

// Serve answers a request with the function's response, or with a failure.
// If the request is an asynchronous call, Serve stores it and answers with its invocation id.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, call Call) {
	x := &exchange{invocation: invocation{proxy: p, call: call, method: r.Method}, w: w, r: r}
	err := x.serve()
	if failed, ok := errors.AsType[*failure.Error](err); ok {
		failed.Write(w, call.Trusted)
	} else if err != nil {
		// The response has begun, or the caller has gone. Dropping the
		// connection is the only way left to show that the response is incomplete.
		panic(http.ErrAbortHandler)
	}
}
