package release

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// trialRetryDelay is how soon a trial load is repeated after a failure that the function's code did not cause.
const trialRetryDelay = 10 * time.Second

// trials runs trial loads, which check that a new version can load before it serves calls.
// Each load has its own goroutine, so code that hangs while loading does not block the controller's workers.
type trials struct {
	pool    *pool.Pool
	loop    *reconcile.Loop
	running sync.WaitGroup

	mu         sync.Mutex
	byFunction map[store.Key]*trial
}

// trialInputs identifies everything that the result of a trial load depends on.
// Code that failed to load is tried again only when an input changes, or through [Controller.Load].
type trialInputs struct {
	versionUID            types.UID
	environmentUID        types.UID
	environmentGeneration int64
	valuesRevision        string // The revision of the Secrets and ConfigMaps that the version uses.
}

// A trial is a trial load that is running or has finished.
type trial struct {
	inputs  trialInputs
	cancel  context.CancelFunc
	result  condition.State
	retryAt time.Time // When to repeat the trial. It is zero if the trial is running or its result is final.
}

func newTrials(instances *pool.Pool, loop *reconcile.Loop) *trials {
	return &trials{pool: instances, loop: loop, byFunction: map[store.Key]*trial{}}
}

// resultOrStart returns the result of a version's trial load. If there is no current result, it starts a trial
// and returns Progressing. When the trial ends, the version's function is queued to be reconciled.
func (t *trials) resultOrStart(version *v1.FunctionVersion, env *v1.Environment, valuesRevision string) condition.State {
	key := functionKeyOf(version)
	inputs := trialInputs{
		versionUID:            version.UID,
		environmentUID:        env.UID,
		environmentGeneration: env.Generation,
		valuesRevision:        valuesRevision,
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	previous := t.byFunction[key]
	if previous != nil && previous.inputs == inputs {
		if previous.retryAt.IsZero() {
			return previous.result
		}
		if untilRetry := time.Until(previous.retryAt); untilRetry > 0 {
			// Schedule the retry on every call, because the loop keeps only the earliest time for each key.
			t.loop.AddAfter(untilRetry, key)
			return previous.result
		}
	}
	if previous != nil {
		previous.cancel()
	}

	ctx, cancel := context.WithCancel(context.Background())
	current := &trial{inputs: inputs, cancel: cancel, result: condition.Progressing("loading %s", version.Name)}
	t.byFunction[key] = current
	t.running.Go(func() {
		err := t.pool.Load(ctx, version)
		if ctx.Err() != nil {
			return
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.setResultLocked(current, version, err)
	})
	return current.result
}

// replaceResult replaces the result of a version's trial with the outcome of a later load.
// It does nothing if the version has no trial.
func (t *trials) replaceResult(version *v1.FunctionVersion, loadErr error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.byFunction[functionKeyOf(version)]
	if current != nil && current.inputs.versionUID == version.UID {
		t.setResultLocked(current, version, loadErr)
	}
}

// setResultLocked records the outcome of a load in a trial, and queues the version's function to be reconciled.
func (t *trials) setResultLocked(current *trial, version *v1.FunctionVersion, loadErr error) {
	result, isFinal := TrialResult(version.Name, loadErr)
	current.result = result
	current.retryAt = time.Time{}
	if !isFinal {
		current.retryAt = time.Now().Add(trialRetryDelay)
	}
	t.loop.Add(functionKeyOf(version))
}

// TrialResult describes the outcome of a trial load. subject names what was loaded.
// isFinal is false after a failure that the function's code did not cause.
func TrialResult(subject string, loadErr error) (result condition.State, isFinal bool) {
	cause, isFailure := errors.AsType[*failure.Error](loadErr)
	switch {
	case loadErr == nil:
		return condition.True, true
	case isFailure && cause.Kind == failure.LoadFailed:
		return condition.False(v1.ReasonLoadFailed, "%s failed to load: %s", subject, cause.Detail), true
	}
	return condition.False(v1.ReasonLoadFailed, "%s could not be tried: %v", subject, loadErr), false
}

// forget cancels a function's trial, if there is one, and discards its result.
func (t *trials) forget(function store.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if current := t.byFunction[function]; current != nil {
		current.cancel()
		delete(t.byFunction, function)
	}
}

// stop cancels every trial, and waits for their goroutines to return.
func (t *trials) stop() {
	t.mu.Lock()
	for _, current := range t.byFunction {
		current.cancel()
	}
	t.mu.Unlock()
	t.running.Wait()
}
