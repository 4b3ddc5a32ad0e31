// Package dispatch chooses where a request goes. It resolves a function to a version, and then finds a free slot on one
// of that version's instances. It moves no bytes: package proxy does that, with the slot.
//
// A warm request reads the view without a lock, and takes only its own version's mutex.
// It never calls the pool, which lends slots in advance and gets reports of their use in batches.
package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Options are a dispatcher's settings.
type Options struct {
	// Connect opens a link to the pool. held lists the loans that the dispatcher has from an earlier link.
	Connect func(ctx context.Context, held []link.Loan) (link.Pool, error)
	// OnGrants, if set, receives the hashes of the API tokens, each time that the pool sends them. Routes that require a token need them.
	OnGrants func([]token.Grant)
	// KeepAlive is how long an unused connection to an instance stays open.
	KeepAlive time.Duration
	Limits    limit.Set
}

// A Dispatcher gives requests the slots that it has borrowed from the pool.
type Dispatcher struct {
	view   *store.View
	opts   Options
	queues sync.Map // version UID to *queue, for the versions in use
	// waitingUploads counts the uploads that wait for a [Turn], over all versions.
	waitingUploads atomic.Int64

	mu   sync.Mutex // held to add a queue, or to change pool
	pool link.Pool  // nil while there is no link
}

// New returns a dispatcher, which must be run.
func New(view *store.View, opts Options) *Dispatcher {
	return &Dispatcher{view: view, opts: opts}
}

// A Target is the function and the version that a request goes to.
type Target struct {
	Function *v1.Function
	Version  *v1.FunctionVersion
	// key chooses the instance. It is zero if any instance will do.
	key StickyKey
}

// Resolve is like [Dispatcher.ResolveRequest], for a request that has no sticky key.
func (d *Dispatcher) Resolve(function store.Key, pin string) (Target, error) {
	return d.ResolveRequest(function, pin, &Request{})
}

// ResolveRequest chooses the version for one request to a function. pin names a version or an alias, or is empty.
// The error is a *failure.Error. If the function exists, the target's Function is set even with an error.
func (d *Dispatcher) ResolveRequest(function store.Key, pin string, request *Request) (Target, error) {
	fn := d.view.Functions.Get(function)
	if fn == nil {
		return Target{}, failure.FunctionNotFound.New("function %s does not exist", function.Name)
	}
	percentile := request.StickyKey(&fn.Spec).Percentile(versionSplit)
	target := Target{Function: fn, Version: d.view.ResolveAt(fn, pin, percentile)}
	switch {
	case target.Version != nil:
		if pool.IsSticky(target.Version) {
			target.key = request.StickyKey(&target.Version.Spec.Snapshot)
		}
		return target, nil
	case pin != "":
		return target, failure.FunctionNotFound.New("function %s has no version or alias %s", fn.Name, pin)
	}
	return target, failure.Unavailable.New("function %s is not ready", fn.Name).WithDetail(condition.Ready(fn).Message)
}

// HasWorkflow reports whether there is a Workflow resource with a key.
func (d *Dispatcher) HasWorkflow(key store.Key) bool { return d.view.Workflows.Get(key) != nil }

// Acquire returns a slot, which must be released. If no slot is free, the request waits in the version's queue until
// ctx ends or the function's SpecializationTimeout has passed. A retry goes to the front of the queue.
// A request with a sticky key takes only a slot of the key's instance.
// The error is ctx's, or a *failure.Error. The slot's Waited is set even with an error.
func (d *Dispatcher) Acquire(ctx context.Context, target Target, isRetry bool) (Slot, error) {
	q := d.lockQueue(link.RefOf(target.Version))
	if free := q.freeLoanLocked(target.key); free != nil {
		q.addKeyLocked(target.key)
		slot := free.takeSlotLocked(target.key)
		q.mu.Unlock()
		return slot, nil
	}
	request, err := q.enqueueLocked(target.key, isRetry)
	q.mu.Unlock()
	if err != nil {
		return Slot{}, err
	}

	began := time.Now()
	timeout := time.Duration(target.Function.Spec.InvokeStrategy.ExecutionStrategy.SpecializationTimeout) * time.Second
	slot, err := q.awaitSlot(ctx, request, timeout)
	slot.Waited = time.Since(began)
	return slot, err
}

// BusyInstances returns the names of the instances on which requests hold slots.
func (d *Dispatcher) BusyInstances() []string {
	var names []string
	d.eachQueue(func(q *queue) {
		for _, l := range q.loans {
			if l.busySlots > 0 {
				names = append(names, l.Instance)
			}
		}
	})
	return names
}

// lockQueue returns a version's queue with its mutex held. It creates the queue if there is none.
func (d *Dispatcher) lockQueue(version link.VersionRef) *queue {
	for {
		found, ok := d.queues.Load(version.UID)
		if !ok {
			found = d.addQueue(version)
		}
		q := found.(*queue)
		q.mu.Lock()
		if !q.isDropped {
			return q
		}
		q.mu.Unlock()
	}
}

func (d *Dispatcher) addQueue(version link.VersionRef) any {
	d.mu.Lock()
	defer d.mu.Unlock()
	q := &queue{version: version, limits: &d.opts.Limits, pool: d.pool}
	q.turns.waitingInAll = &d.waitingUploads
	found, _ := d.queues.LoadOrStore(version.UID, q)
	return found
}

// withQueue calls visit while it holds the mutex of a version's queue.
func (d *Dispatcher) withQueue(version link.VersionRef, visit func(*queue)) {
	q := d.lockQueue(version)
	defer q.mu.Unlock()
	visit(q)
}

// eachQueue calls visit for each queue, while it holds that queue's mutex.
func (d *Dispatcher) eachQueue(visit func(*queue)) {
	d.queues.Range(func(_, found any) bool {
		q := found.(*queue)
		q.mu.Lock()
		defer q.mu.Unlock()
		visit(q)
		return true
	})
}
