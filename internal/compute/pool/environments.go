package pool

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// recheckInterval is how soon a missing interpreter is looked for again.
const recheckInterval = 5 * time.Second

// reconcileEnvironment gives an environment its reserve, and reports on it.
func (p *Pool) reconcileEnvironment(ctx context.Context, key store.Key) error {
	env := p.view.Environments.Get(key)
	if env == nil {
		p.adopt(key, nil, nil)
		return nil
	}

	valid := condition.Valid(env)
	unusable := errors.New(valid.Message)
	if valid.IsTrue() {
		if unusable = p.driver.Check(env); unusable != nil {
			p.environments.AddAfter(recheckInterval, key)
		}
	}
	state := p.adopt(key, env, unusable)
	if !valid.IsTrue() {
		state = valid
	}

	if state != condition.Ready(env) {
		// Routers must have let go of the last revision's instances.
		if err := p.Sync(ctx, store.MarkOf(env)); err != nil {
			return err
		}
	}
	_, err := reconcile.Status(ctx, p.view, env, func(env *v1.Environment) {
		condition.Set(&env.Status.Conditions, env, v1.ConditionReady, state)
	})
	return err
}

// adopt makes env, or its absence, the one that the pool works from.
func (p *Pool) adopt(key store.Key, env *v1.Environment, unusable error) condition.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.reserves[key]
	if r != nil && env != nil && sameRevision(r.env, env) && (r.unusable == nil) == (unusable == nil) {
		r.env = env
		r.balanceLocked()
		p.resizeLocked(key, r)
		return r.state()
	}

	if r != nil {
		r.closeLocked()
		delete(p.reserves, key)
	}
	var state condition.State
	if env != nil {
		r = p.newReserve(env, unusable)
		p.reserves[key] = r
		r.balanceLocked()
		state = r.state()
	}
	p.resizeLocked(key, p.reserves[key])
	for _, f := range p.fleets {
		if f.environment() == key {
			f.backOffLocked(nil) // the change may be what its code lacked
			f.balanceLocked()
		}
	}
	return state
}

// reserveLocked returns an environment's reserve, or nil. Container functions
// have no environment, and share an empty reserve in each namespace.
func (p *Pool) reserveLocked(key store.Key) *reserve {
	if key.Name == "" && p.reserves[key] == nil && p.running {
		p.reserves[key] = p.newReserve(kind.BlankEnvironment(key), nil)
	}
	return p.reserves[key]
}

// sameRevision reports whether runtimes started for a will do for b.
func sameRevision(a, b *v1.Environment) bool {
	spec := b.Spec
	spec.Poolsize = a.Spec.Poolsize
	return a.UID == b.UID && equality.Semantic.DeepEqual(a.Spec, spec)
}
