package trigger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

// statusPause bounds the status writes that a busy trigger causes.
const statusPause = time.Second

// Readers keeps one reader going for each trigger of a kind that has a source to read,
// and keeps the triggers' status.
type Readers[T v1.Object] struct {
	view    *store.View
	mirror  *store.Mirror[T]
	courier *Courier
	loop    *reconcile.Loop
	plan    func(T) Plan
	status  func(T) *v1.ConsumerStatus
	running sync.WaitGroup

	mu    sync.Mutex
	byKey map[store.Key]*Reader
}

// A Plan says how to read a trigger's source.
type Plan struct {
	// Unfit, unless True, says why it cannot be read.
	Unfit condition.State
	// Read works until ctx ends or the source fails, and is then called again. Without it there is nothing to read.
	Read func(ctx context.Context, r *Reader) error
}

// A Reader is how the reading of one trigger's source fares.
type Reader struct {
	revision string
	stop     context.CancelFunc
	stopped  chan struct{}
	changed  func(after time.Duration)

	mu          sync.Mutex
	state       condition.State
	lag         int64
	lastError   string
	lastErrorAt time.Time
}

// NewReaders returns a controller, which must be run.
func NewReaders[T interface {
	comparable
	v1.Object
}](view *store.View, mirror *store.Mirror[T], courier *Courier, plan func(T) Plan, status func(T) *v1.ConsumerStatus) *Readers[T] {
	rs := &Readers[T]{view: view, mirror: mirror, courier: courier, plan: plan, status: status, byKey: map[store.Key]*Reader{}}
	rs.loop = reconcile.NewLoop(courier.Log, rs.reconcile)
	var none T
	mirror.OnChange(func(old, t T) {
		if t == none {
			rs.loop.Add(store.KeyOf(old))
		} else if old == none || old.GetGeneration() != t.GetGeneration() {
			rs.loop.Add(store.KeyOf(t))
		}
	})
	view.Secrets.OnChange(store.Either(func(s *v1.Secret) { rs.loop.Add(mirror.Using(kind.Secret, store.KeyOf(s))...) }))
	reconcile.OnTargets(view, mirror, rs.loop)
	return rs
}

// Run works until ctx ends, and then waits for the readers.
func (rs *Readers[T]) Run(ctx context.Context) {
	rs.loop.Run(ctx, 4)
	rs.running.Wait()
}

// Touch has a trigger's lag brought up to date soon.
func (rs *Readers[T]) Touch(key store.Key) { rs.loop.AddAfter(statusPause, key) }

// Trouble returns a [Policy.Trouble] that records a trigger's last error.
func (rs *Readers[T]) Trouble(key store.Key) func(string) {
	return func(message string) {
		rs.mu.Lock()
		r := rs.byKey[key]
		rs.mu.Unlock()
		if r != nil {
			r.Trouble(message)
		}
	}
}

func (rs *Readers[T]) reconcile(ctx context.Context, key store.Key) error {
	t, found := rs.mirror.Find(key)
	if !found {
		rs.replace(ctx, key, "", nil)
		return nil
	}
	secret := rs.secretVersion(t) // before the plan reads it, so that a change between them is planned again
	plan := Plan{Unfit: condition.Valid(t)}
	if err := rs.courier.Queue.Absent(); err != nil {
		plan.Unfit = condition.False(v1.ReasonUnsupported, "%v", err)
	} else if plan.Unfit.IsTrue() {
		plan = rs.plan(t)
	}
	r := rs.replace(ctx, key, fmt.Sprint(t.GetUID(), " ", t.GetGeneration(), " ", secret), &plan)

	queued := rs.courier.Queue.Depth(event.OwnerOf(t))
	if queued > 0 {
		rs.Touch(key)
	}
	_, err := reconcile.Status(ctx, rs.view, t, func(t T) {
		status := rs.status(t)
		ready := r.report(status)
		if ready.IsTrue() {
			ready = reconcile.Targets(rs.view, t)
		}
		status.Lag, status.ObservedSecret = status.Lag+queued, secret
		condition.Set(&status.Conditions, t, v1.ConditionReady, ready)
	})
	return err
}

// secretVersion returns the resource version of the Secret that a trigger names, if there is one.
func (rs *Readers[T]) secretVersion(t T) string {
	for _, ref := range kind.References(t) {
		if secret := rs.view.Secrets.Get(store.Beside(t, ref.Name)); ref.Kind == kind.Secret && secret != nil {
			return secret.ResourceVersion
		}
	}
	return ""
}

// replace returns the reader for a revision of a trigger, or with no plan ends the one that it had.
// A new one starts when the one before has finished its calls, so that none is made twice.
func (rs *Readers[T]) replace(ctx context.Context, key store.Key, revision string, plan *Plan) *Reader {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	before := rs.byKey[key]
	if before != nil && before.revision == revision {
		return before
	} else if before != nil {
		before.stop()
	}
	if plan == nil {
		delete(rs.byKey, key)
		return nil
	}

	r := &Reader{revision: revision, stopped: make(chan struct{}), state: plan.Unfit, changed: func(after time.Duration) { rs.loop.AddAfter(after, key) }}
	if plan.Read != nil {
		r.state = condition.Progressing("connecting, once any calls in flight have ended")
	}
	ctx, r.stop = context.WithCancel(ctx)
	rs.byKey[key] = r
	rs.running.Go(func() {
		defer close(r.stopped)
		if before != nil {
			<-before.stopped
		}
		if plan.Read != nil {
			r.run(ctx, plan.Read)
		}
	})
	return r
}

func (r *Reader) run(ctx context.Context, read func(context.Context, *Reader) error) {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		if err := read(ctx, r); err != nil && ctx.Err() == nil {
			r.Failed(err)
		}
		if time.Since(began) > 4*longestPause {
			pause = firstPause
		}
		sleep.For(ctx, pause)
	}
}

// Reading says that no event from now on will be missed.
func (r *Reader) Reading() { r.setState(condition.True) }

// Unsupported marks a source that this server will not read until the trigger or its own settings change.
type Unsupported struct{ Err error }

func (u Unsupported) Error() string { return u.Err.Error() }
func (u Unsupported) Unwrap() error { return u.Err }

// Failed says that the source cannot be read.
func (r *Reader) Failed(err error) {
	reason := v1.ReasonSourceFailed
	if errors.As(err, new(Unsupported)) {
		reason = v1.ReasonUnsupported
	}
	r.Trouble(err.Error())
	r.setState(condition.False(reason, "%v", err))
}

func (r *Reader) setState(state condition.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Reason != state.Reason {
		r.changed(0)
	}
	r.state = state
}

// Trouble records the last error.
func (r *Reader) Trouble(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// One that lasts, as when a broker is away, is not news every second.
	if message = strings.ToValidUTF8(fmt.Sprintf("%.1000s", message), "?"); message != r.lastError || time.Since(r.lastErrorAt) > time.Minute {
		r.lastError, r.lastErrorAt = message, time.Now()
		r.changed(statusPause)
	}
}

// SetLag records how many events the source holds that have not been dealt with.
func (r *Reader) SetLag(lag int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lag != lag {
		r.lag = lag
		r.changed(0)
	}
}

func (r *Reader) report(status *v1.ConsumerStatus) condition.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	if status.Lag = r.lag; r.lastError != "" {
		status.LastError, status.LastErrorTime = r.lastError, metav1.NewTime(r.lastErrorAt.Truncate(time.Second))
	}
	return r.state
}
