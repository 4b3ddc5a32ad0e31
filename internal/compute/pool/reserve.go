package pool

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// refillPause keeps the start of a replacement from competing for the CPU
	// with the cold request that took a warm runtime.
	refillPause = 25 * time.Millisecond
	// growthFactor bounds a reserve's growth, as a multiple of its size.
	growthFactor = 3
	// deathsToFail is how many warm runtimes may die in a row before the
	// environment counts as broken.
	deathsToFail = 3
)

// A reserve is the warm runtimes of one revision of an environment. A new
// revision gets a new reserve, and instances from the old one retire.
type reserve struct {
	pool *Pool
	env  *v1.Environment
	// base is the environment's own reserve, if this is a sized one.
	base *reserve
	// ctx ends when the reserve is closed, and with it the starts under way.
	ctx    context.Context
	cancel context.CancelFunc

	warm     []*instance
	starting int
	custom   int // runtimes being started for one version alone
	// claims are the fleets that wait for a runtime, once for each that they want.
	claims    []*fleet
	refill    *time.Timer // set during refillPause
	growth    int
	shrinkAt  time.Time
	startTime time.Duration

	unusable error  // why the backend cannot run the environment at all
	failure  error  // why the last start failed
	delay    string // why the last slow one was
	proven   bool   // a runtime has started
	failures int
	deaths   int
	retryAt  time.Time
}

func (p *Pool) newReserve(env *v1.Environment, unusable error) *reserve {
	r := &reserve{pool: p, env: env, unusable: unusable}
	r.ctx, r.cancel = context.WithCancel(p.alive)
	return r
}

func (r *reserve) grace() time.Duration { return seconds(*r.env.Spec.TerminationGracePeriod) }

// baseReserve returns the environment's own reserve, which all its sized reserves share.
func (r *reserve) baseReserve() *reserve { return cmp.Or(r.base, r) }

// size is how many warm runtimes the reserve should have.
func (r *reserve) size() int {
	if r.unusable != nil || !r.pool.view.Functions.AnyUsing(kind.Environment, store.KeyOf(r.env)) {
		return 0
	}
	if r.base != nil {
		return min(*r.base.env.Spec.Poolsize, 1) + r.growth
	}
	return *r.env.Spec.Poolsize + r.growth
}

// broken says why no runtime can be started just now, or is nil.
func (r *reserve) broken(now time.Time) error {
	if r.unusable != nil {
		return r.unusable
	}
	if now.Before(r.retryAt) {
		return r.failure
	}
	return nil
}

func (r *reserve) state() condition.State {
	switch {
	case r.unusable != nil:
		return condition.False(v1.ReasonUnsupported, "%v", r.unusable)
	case r.failure != nil:
		return condition.False(v1.ReasonRuntimeFailed, "%v", r.failure)
	case !r.proven && r.size() > 0 && r.starting > 0:
		return condition.Progressing("%s", strings.TrimSuffix("starting a runtime: "+r.delay, ": "))
	}
	return condition.True
}

// claimLocked gets f a runtime: now if one is warm, or else as one starts.
func (r *reserve) claimLocked(f *fleet) {
	if len(r.warm) > 0 {
		in := r.warm[0]
		r.warm = slices.Delete(r.warm, 0, 1)
		r.deaths = 0
		in.assignLocked(f)
		r.pauseRefillLocked()
		return
	}

	// A function's first instance goes ahead of another's tenth.
	place := len(r.claims)
	if len(f.instances)+f.claims == 0 {
		if i := slices.IndexFunc(r.claims, func(c *fleet) bool { return len(c.instances)+c.claims > 1 }); i >= 0 {
			place = i
		}
	}
	r.claims = slices.Insert(r.claims, place, f)
	f.claims++
	if r.proven {
		r.growth = min(r.growth+1, growthFactor**r.env.Spec.Poolsize)
		r.shrinkAt = time.Now().Add(r.pool.opts.ShrinkAfter)
	}
	r.balanceLocked()
}

// withdrawLocked drops f's last claim. A runtime that was starting for it stays warm.
func (r *reserve) withdrawLocked(f *fleet) {
	for i, claim := range slices.Backward(r.claims) {
		if claim == f {
			r.claims = slices.Delete(r.claims, i, i+1)
			f.claims--
			return
		}
	}
}

func (r *reserve) pauseRefillLocked() {
	if r.refill != nil {
		return
	}
	r.refill = time.AfterFunc(refillPause, func() {
		r.pool.mu.Lock()
		defer r.pool.mu.Unlock()
		r.refill = nil
		r.balanceLocked()
	})
}

// balanceLocked starts the runtimes that claims and the reserve's size call for.
func (r *reserve) balanceLocked() {
	if r.ctx.Err() != nil {
		return
	}
	want := len(r.claims)
	// A refill waits for the claims, whose starts it would slow.
	if want == 0 && r.refill == nil && !time.Now().Before(r.retryAt) {
		if want = r.size() - len(r.warm); r.failure != nil {
			want = min(want, 1) // a probe
		}
		if want > r.starting {
			want = r.starting + r.pool.spareLocked(want-r.starting)
		}
	}
	for r.starting < min(want, r.pool.opts.MaxStarting) {
		r.starting++
		r.pool.hostLocked(r, nil)
	}
}

// startedLocked takes the result of starting a generic runtime.
func (r *reserve) startedLocked(in *instance, took time.Duration, err error) {
	r.starting--
	switch {
	case r.ctx.Err() != nil:
		if in != nil {
			in.stopLocked(0)
		}
		return
	case err != nil:
		r.failLocked(err)
		return
	}

	r.startTime = smooth(r.startTime, took)
	if !r.proven || (r.failure != nil && r.deaths < deathsToFail) {
		r.proven, r.failure, r.failures = true, nil, 0
		r.pool.environments.Add(store.KeyOf(r.env))
	}
	if len(r.claims) > 0 {
		f := r.claims[0]
		r.claims = slices.Delete(r.claims, 0, 1)
		f.claims--
		in.assignLocked(f)
	} else {
		r.warm = append(r.warm, in)
	}
	r.balanceLocked()
}

// diedLocked notes that a warm runtime ended by itself.
func (r *reserve) diedLocked(in *instance, err error) {
	r.warm = slices.DeleteFunc(r.warm, func(other *instance) bool { return other == in })
	if time.Since(in.started) < time.Second && in.runtime.Ending() != Evicted {
		r.deaths++
	}
	if r.deaths >= deathsToFail {
		r.failLocked(err)
	}
	r.balanceLocked()
}

func (r *reserve) failLocked(err error) {
	now := time.Now()
	if !now.Before(r.retryAt) { // runtimes that started together fail as one
		r.failures++
		r.retryAt = now.Add(backoff(r.failures))
	}
	if r.failure == nil {
		r.pool.opts.Log.Warn("environment is broken", "environment", store.KeyOf(r.env).String(), "error", err)
	}
	r.failure = err
	r.pool.environments.Add(store.KeyOf(r.env))
	for _, f := range r.dropClaimsLocked() {
		f.balanceLocked()
	}
}

func (r *reserve) dropClaimsLocked() []*fleet {
	claims := r.claims
	r.claims = nil
	for _, f := range claims {
		f.claims = 0
	}
	return claims
}

func (r *reserve) sweepLocked(now time.Time) {
	if r.deaths > 0 && len(r.warm) > 0 && now.Sub(r.warm[0].started) > time.Second {
		r.deaths, r.failure, r.failures = 0, nil, 0
		r.pool.environments.Add(store.KeyOf(r.env))
	}
	if r.growth > 0 && r.starting > 0 && r.failure == nil {
		r.shrinkAt = now.Add(r.pool.opts.ShrinkAfter) // the burst is not over until it has been made up for
	} else if now.After(r.shrinkAt) {
		r.growth = 0
	}
	for size := r.size(); len(r.warm) > size; r.warm = slices.Delete(r.warm, 0, 1) {
		r.warm[0].stopLocked(0)
	}
	r.balanceLocked()
}

func (r *reserve) closeLocked() {
	r.cancel()
	r.dropClaimsLocked()
	for _, in := range r.warm {
		in.stopLocked(0)
	}
	r.warm = nil
}
