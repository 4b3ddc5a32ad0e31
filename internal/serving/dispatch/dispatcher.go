// Package dispatch takes a request to an instance. It resolves the function to
// a version, waits in that version's queue for a slot, and proxies.
//
// A warm request reads two lock-free mirrors and takes its own version's mutex.
// It never calls the pool, which lends slots in advance and hears of their use
// in batches.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/spool"
)

// Options are a dispatcher's settings.
type Options struct {
	// Connect opens a link to the pool, declaring the loans that are held.
	Connect func(ctx context.Context, held []pool.Loan) (pool.Link, error)
	// Confirm checks that an address still belongs to an instance. It is asked
	// before each new connection while there is no link to say otherwise.
	Confirm func(ctx context.Context, instance string, address pool.Address) error
	// OnGrants, if set, is given the tokens whenever the pool tells of them.
	OnGrants func([]token.Grant)
	// Store keeps an asynchronous call, and returns its id, which is an earlier
	// call's if that had the same key. It fails with a *failure.Error.
	Store func(ctx context.Context, e *event.Event, dedupKey string) (id string, err error)

	// Tracer, if set, is given the spans of each call.
	Tracer trace.Tracer

	// TrustedProxies are the callers whose forwarded headers are believed.
	TrustedProxies []netip.Prefix

	DialTimeout time.Duration
	// KeepAlive is how long an unused connection to an instance stays open.
	// Zero closes each one after its request.
	KeepAlive time.Duration
	// Retries is how many more instances a request that reached none may try.
	Retries int
	Limits  limit.Set
	// Disk holds the bodies of slow clients.
	Disk *spool.Disk
}

// A Call says where a request is to go.
type Call struct {
	Function store.Key
	// Version names the version or the alias to call, or is empty for the version that serves.
	Version string
	// Route names the one that the request came by, if any.
	Route string
	// Path is what the function sees, and Prefix what was cut from before it.
	// Both are as the client encoded them.
	Path, Prefix string
	Params       []pathpattern.Param
	// Trusted callers are shown why a function failed, stack trace and all.
	Trusted bool
	// Token names the one that the route required, which the function is not shown.
	Token string
	// Caller keeps one caller's dedup keys apart from another's. It is empty for the functions of the namespace.
	Caller string
	// Mode is a route's invocation mode. Unless it is sync or async, the client chooses.
	Mode string
}

// TokenCaller returns the [Call.Caller] for a token's name.
func TokenCaller(name string) string { return "token/" + name }

// To returns a call, with no path yet.
func To(namespace string, callee kind.Callee) Call {
	return Call{Function: store.Key{Namespace: namespace, Name: callee.Function}, Version: callee.Pin}
}

// Target returns a call to NAME, NAME:VERSION or NAME:ALIAS.
func Target(namespace, target string) Call { return To(namespace, kind.CalleeOf(target)) }

// A Dispatcher proxies requests to instances.
type Dispatcher struct {
	// Meter counts the calls. Whoever runs the dispatcher runs that too.
	Meter meter.Meter

	view   *store.View
	opts   Options
	queues sync.Map // version UID to *queue, for versions in use
	// waitingUploads counts the uploads that wait for a turn.
	waitingUploads atomic.Int64

	mu   sync.Mutex // taken to add a queue or to change the link
	link pool.Link
}

// New returns a dispatcher, which must be run.
func New(view *store.View, opts Options) *Dispatcher {
	return &Dispatcher{view: view, opts: opts}
}

// Serve answers a request with the function's response, or with a failure.
func (d *Dispatcher) Serve(w http.ResponseWriter, r *http.Request, call Call) {
	later, err := isAsync(r, call.Mode)
	switch {
	case err != nil:
	case later:
		err = d.serveLater(w, r, call)
	default:
		err = d.serve(&exchange{w: w, r: r, call: call, opts: &d.opts})
	}
	if f, ok := errors.AsType[*failure.Error](err); ok {
		f.Write(w, call.Trusted)
	} else if err != nil {
		// The response has begun, or the caller has gone. Dropping the
		// connection is the only way left to say that it is incomplete.
		panic(http.ErrAbortHandler)
	}
}

func (d *Dispatcher) serve(x *exchange) (err error) {
	x.begin()
	defer func() { x.finish(&d.Meter, err) }()
	x.function, x.version, err = d.resolve(x.call)
	if err = cmp.Or(err, x.refusal()); err != nil {
		return err
	}
	fn, version := x.function, x.version
	if err := x.prepare(&version.Spec.Snapshot); err != nil {
		return err
	}
	if x.hasUnreadBody() {
		defer func() { x.upload.finish(err == nil) }()
		if err := d.awaitTurn(x); err != nil {
			return err
		}
	}

	patience := seconds(fn.Spec.InvokeStrategy.ExecutionStrategy.SpecializationTimeout)
	for attempt := 0; ; attempt++ {
		s, err := d.acquire(x, version, patience, attempt > 0)
		if err != nil {
			return err
		}
		err = x.run(s)
		if !errors.Is(err, errNotReached) {
			return err
		}
		if attempt == d.opts.Retries {
			return failure.InstanceDied.New("no instance of the function could be reached").Because(err.Error())
		}
	}
}

func (d *Dispatcher) resolve(call Call) (*v1.Function, *v1.FunctionVersion, error) {
	fn := d.view.Functions.Get(call.Function)
	if fn == nil {
		return nil, nil, failure.FunctionNotFound.New("function %s does not exist", call.Function.Name)
	}
	switch version := d.view.Resolve(fn, call.Version); {
	case version != nil:
		return fn, version, nil
	case call.Version != "":
		return fn, nil, failure.FunctionNotFound.New("function %s has no version or alias %s", fn.Name, call.Version)
	}
	return fn, nil, failure.Unavailable.New("function %s is not ready", fn.Name).Because(condition.Ready(fn).Message)
}

// refusal says why no function may be sent a request.
func (x *exchange) refusal() error {
	if x.r.Method == http.MethodConnect {
		return failure.MethodNotAllowed.New("functions do not take CONNECT")
	}
	if isLoadEndpoint(x.call.Path) {
		return failure.RouteNotFound.New("this path belongs to the function's runtime")
	}
	return nil
}

// isLoadEndpoint reports whether some runtime might take a path for its load
// endpoint. Frameworks differ in what they normalize, so this does it all.
func isLoadEndpoint(escaped string) bool {
	if len(escaped) < len("/specialize") {
		return false
	}
	decoded := strings.Join(pathpattern.Split(escaped).Decoded(), "/")
	if end := strings.IndexAny(decoded, ";#"); end >= 0 {
		decoded = decoded[:end]
	}
	clean := path.Clean("/" + strings.ReplaceAll(decoded, `\`, "/"))
	return strings.EqualFold(clean, "/specialize") || strings.EqualFold(clean, "/v2/specialize")
}

// awaitTurn starts to receive a request's body, and returns when that is whole or may go to an instance as it comes.
func (d *Dispatcher) awaitTurn(x *exchange) error {
	x.queue = d.lockQueue(pool.RefOf(x.version))
	x.upload = x.startUpload()
	granted := x.queue.askTurnLocked(x.upload, pool.HasOneSlot(x.function, x.version))
	x.queue.mu.Unlock()

	// The uploads that have the turns may be too new to count as stalled yet.
	secondTry := time.AfterFunc(mostStall, func() {
		x.queue.mu.Lock()
		defer x.queue.mu.Unlock()
		x.queue.takeStalledTurnLocked(x.upload)
	})
	defer secondTry.Stop()
	select {
	case <-granted:
	case <-x.upload.received:
	}
	if cause := x.upload.failure(); cause != nil {
		return clientFailure(cause)
	}
	return nil
}

// acquire waits for a slot. A request that has waited once goes first.
func (d *Dispatcher) acquire(x *exchange, version *v1.FunctionVersion, patience time.Duration, again bool) (slot, error) {
	q := d.lockQueue(pool.RefOf(version))
	s, w, err := q.enterLocked(again)
	q.mu.Unlock()
	if w == nil {
		return s, err
	}
	ctx := x.r.Context()
	if x.event != nil {
		ctx = x.waiting
	} else if x.upload != nil {
		ctx = x.upload.receiving
	}
	since := time.Now()
	s, err = q.wait(ctx, w, patience)
	x.waited(since, s.loaded)
	if cause := x.upload.failure(); err != nil && cause != nil {
		return s, clientFailure(cause)
	}
	return s, err
}

// lockQueue returns a version's queue, locked.
func (d *Dispatcher) lockQueue(ref pool.VersionRef) *queue {
	for {
		found, ok := d.queues.Load(ref.UID)
		if !ok {
			d.mu.Lock()
			found, _ = d.queues.LoadOrStore(ref.UID, &queue{ref: ref, opts: &d.opts, link: d.link, turns: turns{waitingInAll: &d.waitingUploads}})
			d.mu.Unlock()
		}
		q := found.(*queue)
		if q.mu.Lock(); !q.dropped {
			return q
		}
		q.mu.Unlock()
	}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
