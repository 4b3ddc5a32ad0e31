package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/binding"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// handover is how long a replaced version keeps its instances, for the
	// requests that were resolved to it just before.
	handover = 250 * time.Millisecond
	// memory is how long what is known of an unused version is kept.
	memory = time.Minute
)

// A fleet is the instances of one version.
type fleet struct {
	pool     *Pool
	version  *v1.FunctionVersion
	settings settings
	// values are the last that could be resolved, and unbound says why none can be now.
	values  binding.Values
	unbound error
	memory  int64 // of an instance, as last seen
	// wanted ends when the version is deleted, and with it the starts for it alone.
	wanted  context.Context
	abandon context.CancelFunc

	instances []*instance
	claims    int // runtimes asked of the reserve
	custom    int // runtimes being started for this version alone
	demands   map[*Session]Demand
	// trials are callers of Load, who wait for any ready instance.
	trials []chan<- error

	loadTime   time.Duration
	overlapped bool // an instance had several requests at once since the last sweep
	wantsCore  bool
	retireAt   time.Time
	lastActive time.Time

	health   condition.State
	troubled time.Time
	failure  *failure.Error // why the last load failed
	failures int
	crashes  int
	retryAt  time.Time
}

func (f *fleet) environment() store.Key { return kind.EnvironmentOf(f.version) }

// bindLocked takes up the values that the version's Secrets and ConfigMaps have now.
// If one is missing, instances keep what they have: it may be about to be made again.
func (f *fleet) bindLocked() {
	values, err := binding.Resolve(f.pool.view, f.version)
	if f.unbound = err; err == nil && (values.Revision != f.values.Revision || values.Revision == "") {
		f.values = values
		f.backOffLocked(nil) // the change may be what its code lacked
	}
}

func (f *fleet) workload() Workload { return Workload{f.version, f.values} }

func (f *fleet) count(s state) int {
	n := 0
	for _, in := range f.instances {
		if in.state == s {
			n++
		}
	}
	return n
}

// balanceLocked brings the fleet in line with its settings and its demand.
func (f *fleet) balanceLocked() {
	now, r := time.Now(), f.pool.reserveForLocked(f.version)
	fn := f.pool.functionOf(f.version)
	if fn == nil || f.pool.closed {
		f.abandon()
		f.disbandLocked(r, failure.FunctionNotFound.New("function %s has been deleted", f.version.Spec.FunctionName))
		return
	}
	if r == nil {
		var why *failure.Error // nil if there will be a reserve in a moment
		if key := f.environment(); key.Name != "" && f.pool.view.Environments.Get(key) == nil {
			why = failure.Unavailable.New("the function's environment does not exist")
		}
		f.disbandLocked(nil, why)
		return
	}

	if f.wanted.Err() != nil { // the view had the version before its function
		f.wanted, f.abandon = context.WithCancel(context.Background())
	}
	next := settingsOf(fn, f.version)
	if f.settings.serving && !next.serving {
		f.retireAt = now.Add(handover)
	}
	f.settings = next
	f.trimLocked(r)
	f.lendLocked()
	f.scaleLocked(r, now)
}

// disbandLocked retires every instance and, given a reason, refuses those who wait.
func (f *fleet) disbandLocked(r *reserve, why *failure.Error) {
	delete(f.pool.starved, f)
	for f.claims > 0 {
		r.withdrawLocked(f)
	}
	for _, in := range f.instances {
		in.retireLocked()
		if why != nil { // the function or its environment has been deleted, so streams get no extra time
			in.deadline = in.requestsEndBy
		}
	}
	if f.pool.closed {
		why = failure.Unavailable.New("the server is shutting down")
	}
	if why != nil {
		f.refuseLocked(why)
	}
}

// trimLocked retires instances of an old revision or with old values, and those over the limit.
func (f *fleet) trimLocked(r *reserve) {
	kept := 0
	for _, in := range f.instances {
		current := in.reserve.baseReserve() == r.baseReserve() && (in.workload.Revision == f.values.Revision || f.unbound != nil)
		switch {
		case in.state == retiring, current && in.superseded:
		case current && kept < f.settings.most:
			kept++
		default:
			in.retireLocked()
		}
	}
}

// superseded returns an instance that waits to be replaced, or nil.
func (f *fleet) superseded() *instance {
	for _, in := range f.instances {
		if in.superseded && in.state == ready {
			return in
		}
	}
	return nil
}

// scaleLocked asks for the instances that are missing, and withdraws claims
// that are no longer needed.
func (f *fleet) scaleLocked(r *reserve, now time.Time) {
	loaded, coming := f.count(ready), f.count(loading)+f.custom
	pooled := f.pool.driver.Fits(r.env, f.version)
	s := supply{load: f.loadTime, start: r.startTime}
	if pooled {
		s.warm = len(r.warm)
	}

	want := instancesToAdd(f.pressure(now, loaded, coming), s)
	if (len(f.trials) > 0 && loaded+coming == 0) || ((f.wantsCore || f.superseded() != nil) && coming == 0) {
		want = max(want, 1)
	}
	want = min(max(want, f.settings.least-loaded-coming), f.room(now))

	if r.broken(now) != nil {
		want = min(want, s.warm)
	}
	if why := f.blocked(r, s, now); why != nil || now.Before(f.retryAt) {
		if want = 0; why != nil && loaded+coming == 0 {
			f.refuseLocked(why)
		}
	} else if f.failure != nil {
		want = min(want, 1-coming) // one load finds out whether it works now
	}

	// A first instance is never held back for the instances that other functions have.
	guaranteed := max(max(f.settings.least, 1)-loaded-coming-f.claims, 0)
	want = min(want, f.claims+f.pool.allotLocked(f, want-f.claims, guaranteed, now))
	for f.claims > max(want, 0) {
		r.withdrawLocked(f)
	}
	for range want - f.claims {
		if pooled {
			r.claimLocked(f)
		} else if f.custom < f.pool.opts.MaxStarting {
			f.custom++
			r.custom++
			f.pool.hostLocked(r, f)
		}
	}
}

// room is how many more instances the version's own limit allows.
func (f *fleet) room(now time.Time) int {
	room := f.settings.most - f.custom
	for _, in := range f.instances {
		if in.counts(now) {
			room--
		}
	}
	return room
}

func (f *fleet) pressure(now time.Time, loaded, coming int) pressure {
	each := f.settings.slots
	p := pressure{waiting: -coming * each, slots: (loaded + coming) * each, slotsEach: each, once: f.version.Spec.Snapshot.OnceOnly}
	for s, d := range f.demands {
		p.waiting += f.unmet(s)
		p.service, p.stalled = max(p.service, d.Service), max(p.stalled, d.Stalled)
	}
	// Waiting for a load says nothing of how long requests take.
	var served time.Duration
	for _, in := range f.instances {
		if in.state == ready {
			served = max(served, now.Sub(in.readyAt))
		}
	}
	p.stalled = min(p.stalled, served)
	return p
}

// blocked says why requests should fail now rather than wait for a start.
func (f *fleet) blocked(r *reserve, s supply, now time.Time) *failure.Error {
	if err := r.broken(now); err != nil && s.warm == 0 {
		return failure.Unavailable.New("the function's environment is not ready").Because(err.Error())
	}
	if f.unbound != nil {
		return failure.Unavailable.New("the function lacks a secret or a configmap").Because(f.unbound.Error())
	}
	if now.Before(f.retryAt) {
		return f.failure
	}
	return nil
}

func (f *fleet) refuseLocked(why *failure.Error) {
	for s := range f.demands {
		s.sendLocked(Refusal{RefOf(f.version), *why})
	}
	clear(f.demands)
	f.endTrialsLocked(why)
}

func (f *fleet) endTrialsLocked(result error) {
	for _, trial := range f.trials {
		trial <- result
	}
	f.trials = nil
}

// startedLocked takes the result of starting a runtime for this version alone.
func (f *fleet) startedLocked(r *reserve, in *instance, w Workload, err error) {
	f.custom--
	r.custom--
	switch {
	case in != nil:
		in.assignLocked(f)
		in.workload = w
	case r.ctx.Err() == nil && f.wanted.Err() == nil:
		f.backOffLocked(failure.LoadFailed.New("the function's runtime did not start").Because(err.Error()))
		f.troubleLocked(nil, v1.ReasonLoadFailed, err.Error())
	}
	f.balanceLocked()
}

func (f *fleet) loadedLocked(in *instance, took time.Duration, err error) {
	switch {
	case err == nil:
		in.state, in.readyAt, in.lastUsed = ready, time.Now(), time.Now()
		f.loadTime, f.wantsCore = smooth(f.loadTime, took), false
		f.backOffLocked(nil)
		f.setHealthLocked(condition.True)
		f.endTrialsLocked(nil)
		if len(f.demands) > 0 {
			f.pool.opts.ColdStart(f.version, took)
		}
		in.justLoaded = took
		f.lendLocked()
		in.justLoaded = 0
		in.spreadLocked()
		if old := f.superseded(); old != nil {
			old.retireLocked()
		}
	case errors.Is(err, ErrLost):
		in.stopLocked(0)
		f.crashedLocked(in, err.Error())
	default:
		in.stopLocked(0)
		why := failure.Unavailable.New("the function's code could not be fetched")
		if errors.As(err, new(*CodeError)) {
			why = failure.LoadFailed.New("the function failed to load")
		} else {
			f.pool.opts.Unfetched(f.version)
		}
		f.backOffLocked(why.Because(err.Error()))
		f.troubleLocked(in, v1.ReasonLoadFailed, err.Error())
	}
	f.balanceLocked()
}

func (f *fleet) sweepLocked(now time.Time, freeCores float64) {
	replaced := !f.retireAt.IsZero() && now.After(f.retireAt) && len(f.demands) == 0
	if replaced {
		replaced = !f.settings.serving && !f.pool.view.Pinned(store.KeyOf(f.version))
		// An instance that is still on its way is retired by a later sweep.
		if !replaced || f.count(loading)+f.claims+f.custom == 0 {
			f.retireAt = time.Time{}
		}
	}

	var shares []float64
	spare := f.count(ready) - f.settings.retain
	// Dispatchers favour the oldest instances, so the newest go first.
	for _, in := range slices.Backward(f.instances) {
		if in.absent > 0 && now.After(in.absentUntil) {
			in.absent = 0
			in.stopIfReturnedLocked()
		}
		switch {
		case in.state == retiring && !in.deadline.IsZero() && now.After(in.deadline):
			in.expireLocked()
		case in.state != ready:
		case replaced:
			in.retireLocked()
		case spare > 0 && now.Sub(in.lastUsed) > max(f.settings.idle, 2*sweepInterval):
			spare--
			in.retireLocked()
		default:
			shares, f.memory = append(shares, in.cpu.shareAt(now)), in.runtime.Memory()
		}
	}
	contended := f.overlapped || len(f.demands) > 0
	f.overlapped = false
	f.wantsCore = contended && needsAnotherCore(shares, freeCores) || f.wantsCore && f.claims > 0

	f.balanceLocked()
	if len(f.instances)+f.claims+f.custom+len(f.demands)+len(f.trials)+f.settings.least > 0 && f.pool.functionOf(f.version) != nil {
		f.lastActive = now
	}
}

func (f *fleet) forgettable(now time.Time) bool {
	return len(f.instances)+f.custom == 0 && now.Sub(f.lastActive) > memory
}
