package rollout

import (
	"cmp"
	"context"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file waits for the other controllers to put the written objects into effect.

const (
	// staleStatusTime is how long an object's status must keep showing a failure before the release believes it.
	// The object's controller may have written that status before it saw the release's latest write to another object.
	staleStatusTime = 5 * time.Second
	// maxConfirmTime is how long an object may take to become ready. It does not apply during a canary.
	maxConfirmTime = maxStartTime + 5*time.Minute
)

// awaitServing waits until each of some functions serves its latest version. It also waits for their canaries.
func (r *run) awaitServing(ctx context.Context, functions []*entry) error {
	for _, e := range functions {
		err := r.awaitState(ctx, e, func(obj v1.Object) condition.State { return r.servingState(e, obj.(*v1.Function)) })
		if err != nil {
			return err
		}
	}
	return nil
}

// servingState returns True once a function serves its latest version. It copies the progress of a canary into the release's status.
func (r *run) servingState(e *entry, fn *v1.Function) condition.State {
	ready := condition.Ready(fn)
	r.status.Canary = nil
	if canary := fn.Status.Canary; canary != nil && canary.Status == v1.CanaryPending {
		r.status.Canary = canary.DeepCopy()
		return condition.Progressing("%s takes %d%% of the calls", canary.Version, canary.Weight)
	}
	if ready.IsTrue() && fn.Status.Version == e.OldVersion && e.Version != e.OldVersion {
		return condition.False(v1.ReasonConflict, "someone else changed it back to %s", e.OldVersion)
	}
	return ready
}

// confirmTriggers waits until the written triggers and aliases are in effect. A lenient release leaves that to its client.
func (r *run) confirmTriggers(ctx context.Context) error {
	if r.request.Spec.Lenient {
		return nil
	}
	for _, e := range r.plan.entriesOf(callerKinds...) {
		if e.after == nil || !e.needsWrite() {
			continue
		}
		if err := r.awaitState(ctx, e, r.triggerState); err != nil {
			return err
		}
	}
	return nil
}

// triggerState returns a trigger's Ready state. A broker that cannot be reached may come back, so it only draws a warning.
func (r *run) triggerState(trigger v1.Object) condition.State {
	ready := condition.Ready(trigger)
	if ready.Reason == v1.ReasonSourceFailed {
		r.warnf("%s is not ready: %s", kind.Title(trigger), ready.Message)
		return condition.True
	}
	return ready
}

// awaitState waits until stateOf returns True for an entry's object. It returns an error if the state is False and stays so.
func (r *run) awaitState(ctx context.Context, e *entry, stateOf func(v1.Object) condition.State) error {
	var outcome error
	deadline := time.Now().Add(maxConfirmTime)
	lastNotFailingAt := time.Now()
	err := r.await(ctx, func() bool {
		obj := r.View.Get(e.kind, e.key)
		if obj == nil {
			outcome = fail(v1.ReasonConflict, "%s was deleted while the release ran", e)
			return true
		}
		state := stateOf(obj)
		if !state.IsFalse() {
			lastNotFailingAt = time.Now()
		}
		switch {
		case state.IsTrue():
			return true
		case r.status.Canary != nil && r.status.Phase != v1.ReleaseUndoing:
			r.setProgress(v1.ReleaseCanary, "%s", state.Message)
			deadline = time.Now().Add(maxConfirmTime)
			// A canary is the only part of the switch that can be cancelled. Another function's canary may also fail meanwhile.
			outcome = cmp.Or(context.Cause(r.cancellableCtx), r.findFailedCanary())
		case state.Reason == v1.ReasonCanaryFailed && e.Version != e.OldVersion && r.status.Phase != v1.ReleaseUndoing:
			outcome = canaryFailure(e, state)
		case time.Since(lastNotFailingAt) > staleStatusTime || time.Now().After(deadline):
			outcome = fail(state.Reason, "%s is not ready: %s", e, state.Message)
		default:
			r.setProgress(v1.ReleaseSwitching, "%s: %s", e, state.Message)
		}
		return outcome != nil
	})
	if err != nil {
		return err
	}
	return outcome
}

// findFailedCanary returns the failure of any of the release's canaries that has failed, or nil.
func (r *run) findFailedCanary() error {
	for _, e := range r.plan.entriesOf(kind.Function) {
		fn := r.View.Functions.Get(e.key)
		if fn != nil && e.IsNewVersion && condition.Ready(fn).Reason == v1.ReasonCanaryFailed {
			return canaryFailure(e, condition.Ready(fn))
		}
	}
	return nil
}

func canaryFailure(e *entry, ready condition.State) error {
	return fail(ready.Reason, "%s\n%s is serving; see why with 'stoke fn log %s --version %s'", ready.Message, e.OldVersion, e.key.Name, e.Version)
}
