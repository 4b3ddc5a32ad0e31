package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

// briefGrace is for an instance that has had its time, or cannot use more.
const briefGrace = time.Second

// streamGrace is how long a stream can keep a retired instance.
const streamGrace = time.Hour

// A state is where a runtime is in its life, which only goes forward.
type state string

const (
	warm     state = v1.InstanceWarm
	loading  state = v1.InstanceLoading
	ready    state = v1.InstanceReady
	retiring state = v1.InstanceRetiring
)

// An instance is a runtime from its start to its end, warm at first.
type instance struct {
	runtime Runtime
	reserve *reserve
	started time.Time
	cpu     cpuMeter // the sweeper's alone

	// assigned is closed when fleet is set, and ctx ends when grace is.
	assigned chan struct{}
	ctx      context.Context
	cancel   context.CancelFunc

	state    state
	fleet    *fleet
	workload Workload
	shares   map[*Session]*share
	readyAt  time.Time
	lastUsed time.Time
	// justLoaded is how long its load took, while it is first lent.
	justLoaded time.Duration
	fault      Fault
	// superseded is set on one that serves until another is ready in its place.
	superseded bool
	// evictedIdle is set if it had no request when it was retired to make room.
	evictedIdle bool
	// absent counts the slots that a dispatcher may hold without a session.
	absent      int
	absentUntil time.Time
	// deadline, if set, is when a retiring instance stops without its slots. By requestsEndBy, only streams can be left on it.
	deadline, requestsEndBy time.Time
	grace                   time.Duration
	// givenUp is when it was condemned or told to stop.
	givenUp time.Time
}

// counts reports whether the instance counts against its version's limit. One
// that is slow to go does not keep its replacement from starting.
func (in *instance) counts(now time.Time) bool {
	return !in.superseded && !in.hasOnlyStreams(now) && (in.givenUp.IsZero() || now.Sub(in.givenUp) < briefGrace+sweepInterval)
}

// hasOnlyStreams reports whether the instance was retired so long ago that every ordinary request on it has ended.
func (in *instance) hasOnlyStreams(now time.Time) bool {
	return !in.requestsEndBy.IsZero() && now.After(in.requestsEndBy)
}

// isKeptByStreams reports whether the instance would have been stopped by now, but for its streams.
func (in *instance) isKeptByStreams(now time.Time) bool {
	return in.hasOnlyStreams(now) && in.ctx.Err() == nil
}

// hostLocked starts a runtime, generic or made for a fleet, on a goroutine that
// attends it until it has ended.
func (p *Pool) hostLocked(r *reserve, madeFor *fleet) {
	env := r.env
	ctx, cancel := context.WithCancel(r.ctx)
	var w *Workload
	forget := func() bool { return false }
	if madeFor != nil {
		w, forget = new(madeFor.workload()), context.AfterFunc(madeFor.wanted, cancel)
	}
	p.hosts.Go(func() {
		in := p.start(ctx, r, env, madeFor, w)
		forget()
		cancel()
		if in != nil {
			p.attendWarm(in)
		}
	})
}

// attendWarm is attend for a runtime that has yet to be loaded.
func (p *Pool) attendWarm(in *instance) {
	select {
	case <-in.assigned:
		p.load(in)
	case <-in.ctx.Done():
	case <-in.runtime.Done():
	}
	p.attend(in)
}

// attend returns once an instance has ended, by itself or because it was told to.
func (p *Pool) attend(in *instance) {
	select {
	case <-in.ctx.Done():
		ctx, cancel := context.WithTimeout(p.alive, in.grace)
		in.runtime.Stop(ctx)
		cancel()
	case <-in.runtime.Done():
	}
	p.ended(in)
}

func (p *Pool) admitLocked(runtime Runtime, r *reserve, started time.Time) *instance {
	in := &instance{runtime: runtime, reserve: r, started: started, state: warm, assigned: make(chan struct{})}
	in.ctx, in.cancel = context.WithCancel(context.Background())
	p.instances[runtime.Name()] = in
	return in
}

func (p *Pool) start(ctx context.Context, r *reserve, env *v1.Environment, madeFor *fleet, w *Workload) *instance {
	timeout := p.driver.StartTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not accept connections within %v", timeout))
	defer cancel()
	began := time.Now()
	runtime, err := p.driver.Start(ctx, env, w, p.waiter(r, madeFor))

	p.mu.Lock()
	defer p.mu.Unlock()
	var in *instance
	if err == nil {
		in = p.admitLocked(runtime, r, time.Now())
	}
	if madeFor != nil {
		madeFor.startedLocked(r, in, *w, err)
	} else {
		r.startedLocked(in, time.Since(began), err)
	}
	return in
}

func (p *Pool) waiter(r *reserve, madeFor *fleet) (w Waiter) {
	w.Urgent = func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return madeFor != nil || len(r.claims) > 0
	}
	w.Delayed = func(why string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		waiting := r.claims
		if madeFor != nil {
			waiting = []*fleet{madeFor}
		} else {
			r.delay = why
			p.environments.Add(store.KeyOf(r.env))
		}
		for _, f := range waiting {
			if message := "an instance is slow to start: " + why; f.health.Message != message {
				f.troubleLocked(nil, v1.ReasonStartDelayed, message)
			}
		}
	}
	return w
}

// assignLocked is the claim. It is made in memory; the load follows.
func (in *instance) assignLocked(f *fleet) {
	in.fleet, in.workload, in.state, in.shares = f, f.workload(), loading, map[*Session]*share{}
	f.instances = append(f.instances, in)
	close(in.assigned)
}

func (p *Pool) load(in *instance) {
	f := in.fleet
	p.mu.Lock()
	timeout, w := f.settings.loadTimeout, in.workload
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(in.ctx, timeout)
	defer cancel()
	began := time.Now()
	err := in.runtime.Load(ctx, w)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = &CodeError{fmt.Sprintf("the code did not finish loading within SpecializationTimeout (%v)", timeout)}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if in.state == loading {
		f.loadedLocked(in, time.Since(began), err)
	}
}

func (p *Pool) ended(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	was, ending := in.state, in.runtime.Ending()
	in.stopLocked(0)
	delete(p.instances, in.runtime.Name())
	f := in.fleet
	if f == nil {
		if was == warm {
			in.reserve.diedLocked(in, errors.New("a warm runtime "+ending))
		}
		return
	}

	for s := range in.shares {
		s.sendLocked(Ended{RefOf(f.version), in.runtime.Name(), strings.HasPrefix(ending, OutOfMemory)})
	}
	in.recallAllLocked()
	f.instances = slices.DeleteFunc(f.instances, func(other *instance) bool { return other == in })
	if was == ready || in.fault == Broken {
		f.crashedLocked(in, "the instance "+ending)
	}
	f.balanceLocked()
}

func (in *instance) condemnLocked(why Fault) {
	if in.fault != 0 || in.ctx.Err() != nil {
		return
	}
	in.fault, in.givenUp = why, time.Now()
	switch why {
	case Stuck:
		in.fleet.troubleLocked(in, v1.ReasonInstanceFailed, "a request outlasted the function's timeout, so its instance is replaced")
	case Unsound:
		in.fleet.crashedLocked(in, "the instance had an uncaught exception, so it is replaced once its requests have finished")
	}
	in.retireLocked()
}

// retireLocked recalls the instance's slots, and stops it when they are back. Each request is bounded
// by its function's timeout, except a stream that keeps sending. That has until the deadline.
func (in *instance) retireLocked() {
	if in.deadline.IsZero() {
		ordinary := max(seconds(in.fleet.version.Spec.Snapshot.FunctionTimeout), in.reserve.grace())
		in.requestsEndBy, in.deadline = time.Now().Add(ordinary), time.Now().Add(max(ordinary, streamGrace))
	}
	if in.state == loading {
		in.stopLocked(0)
	}
	in.state = retiring
	in.recallAllLocked()
	in.stopIfReturnedLocked()
}

// expireLocked stops a retiring instance whose slots have not come back by its deadline.
func (in *instance) expireLocked() {
	if in.ctx.Err() != nil {
		return
	}
	for s := range in.shares {
		s.sendLocked(Recall{Version: RefOf(in.fleet.version), Instance: in.runtime.Name(), Expired: true})
	}
	in.fleet.pool.opts.Note(in.fleet.version, in.runtime.Name(), "the instance is retired and its time is up, so the streams that it still has are ended")
	in.stopLocked(min(briefGrace, in.reserve.grace()))
}

func (in *instance) stopIfReturnedLocked() {
	switch {
	case in.state != retiring || in.lent() > 0:
	case in.fault == Stuck || in.fault == Broken:
		in.stopLocked(min(briefGrace, in.reserve.grace()))
	default:
		in.stopLocked(in.reserve.grace())
	}
}

// stopLocked has the instance's goroutine stop the runtime. The first call decides.
func (in *instance) stopLocked(grace time.Duration) {
	if in.ctx.Err() == nil {
		in.state, in.grace, in.givenUp = retiring, grace, cmp.Or(in.givenUp, time.Now())
		in.cancel()
	}
}
