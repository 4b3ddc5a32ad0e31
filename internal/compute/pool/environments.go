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

// recheckInterval is how often the pool checks again an environment that the driver cannot run.
// The cause, such as a missing interpreter, can go away without any change in the store.
const recheckInterval = 5 * time.Second

// enqueueEnvironment schedules a call to reconcileEnvironment, which updates the environment's warm pool and status.
func (p *Pool) enqueueEnvironment(env *v1.Environment) { p.environmentLoop.Add(store.KeyOf(env)) }

// reconcileEnvironment creates, updates or closes an environment's warm pool, and writes the environment's Ready condition.
func (p *Pool) reconcileEnvironment(ctx context.Context, key store.Key) error {
	env := p.view.Environments.Get(key)
	if env == nil {
		p.applyEnvironment(key, nil, nil)
		return nil
	}

	ready := p.checkAndApplyEnvironment(env)
	if ready != condition.Ready(env) {
		// Routers must stop using the previous revision's instances before the status shows the change.
		if err := p.Sync(ctx, store.MarkOf(env)); err != nil {
			return err
		}
	}
	_, err := reconcile.UpdateStatus(ctx, p.view, env, func(env *v1.Environment) {
		condition.Set(&env.Status.Conditions, env, v1.ConditionReady, ready)
	})
	return err
}

// checkAndApplyEnvironment checks that an environment is valid and that the driver can run it, and then updates
// the environment's warm pool. It returns the environment's Ready condition.
func (p *Pool) checkAndApplyEnvironment(env *v1.Environment) condition.State {
	key := store.KeyOf(env)
	if valid := condition.Valid(env); !valid.IsTrue() {
		p.applyEnvironment(key, env, errors.New(valid.Message))
		return valid
	}
	checkErr := p.driver.Check(env)
	if checkErr != nil {
		p.environmentLoop.AddAfter(recheckInterval, key)
	}
	return p.applyEnvironment(key, env, checkErr)
}

// applyEnvironment makes an environment's warm pool match env, and returns the warm pool's Ready condition.
// env is nil if the environment has been deleted. checkErr is set if the environment cannot be run at all.
func (p *Pool) applyEnvironment(key store.Key, env *v1.Environment, checkErr error) condition.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	wp := p.warmPools[key]
	canKeepPool := wp != nil && env != nil && IsSameRevision(wp.env, env) && (wp.checkErr == nil) == (checkErr == nil)
	if !canKeepPool {
		return p.replaceWarmPoolLocked(key, env, checkErr)
	}
	wp.env = env
	wp.checkErr = checkErr
	wp.fillLocked()
	p.updateSizedPoolsLocked(key, wp)
	return wp.readyCondition()
}

// replaceWarmPoolLocked closes an environment's warm pool, and creates a new warm pool unless env is nil.
// The instances that came from the old warm pool are retired. It returns the new warm pool's Ready condition.
func (p *Pool) replaceWarmPoolLocked(key store.Key, env *v1.Environment, checkErr error) condition.State {
	if old := p.warmPools[key]; old != nil {
		old.closeLocked()
		delete(p.warmPools, key)
	}
	var ready condition.State
	if env != nil {
		wp := p.newWarmPool(env, checkErr)
		p.warmPools[key] = wp
		wp.fillLocked()
		ready = wp.readyCondition()
	}
	p.updateSizedPoolsLocked(key, p.warmPools[key])
	for _, set := range p.instanceSets {
		if set.environmentKey() == key {
			// Code that failed to load before may load in the changed environment.
			set.resetBackoffLocked()
			set.reconcileLocked()
		}
	}
	return ready
}

// basePoolLocked returns an environment's base warm pool, or nil if the environment has no warm pool.
// Container functions have no environment, so their key has no name. They share one warm pool
// in each namespace, which is created here on first use and holds no warm runtimes.
func (p *Pool) basePoolLocked(key store.Key) *warmPool {
	if key.Name == "" && p.warmPools[key] == nil && p.isRunning {
		p.warmPools[key] = p.newWarmPool(kind.DefaultEnvironment(key), nil)
	}
	return p.warmPools[key]
}

// IsSameRevision reports whether two copies of an environment differ in nothing but their pool size.
// If so, the runtimes that were started before the change can still be used.
func IsSameRevision(before, after *v1.Environment) bool {
	spec := after.Spec
	spec.Poolsize = before.Spec.Poolsize
	return before.UID == after.UID && equality.Semantic.DeepEqual(before.Spec, spec)
}
