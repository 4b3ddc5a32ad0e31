package release

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file runs the canary between a function's version and its next, which all its callers take part in.

// canaryOf returns the steps by which a version is to take over, or nil if at once.
func canaryOf(fn *v1.Function, version string) *v1.CanarySteps {
	if v := fn.Spec.Versioning; v != nil && v.Canary != nil && (v.Canary.From == "" || v.Canary.From == fn.Status.Version) && rollbackTarget(fn) != version {
		return &v.Canary.CanarySteps
	}
	return nil
}

// reviewCanary judges the version that is taking calls, whatever else the function waits for.
func (c *Controller) reviewCanary(fn *v1.Function, status *v1.FunctionStatus) {
	if status.Canary != nil && canaryOf(fn, status.Canary.Version) == nil {
		status.Canary = nil
	}
	key := store.KeyOf(fn)
	if status.Canary == nil || status.Canary.Status != v1.CanaryPending {
		c.jury.dismiss(key)
		return
	}
	version := status.Canary.Version
	callsTo := func(version string) selection {
		return selection{key, func(k meter.Key) bool { return k.Version == version && k.Pin == "" }}
	}
	calls := candidate{fmt.Sprint(fn.UID, " ", version), callsTo(version), callsTo(status.Version)}
	status.Canary.CanaryProgress = c.jury.review(key, calls, canaryOf(fn, version), status.Canary.CanaryProgress)
}

// holdBack starts a canary for a version that has loaded, if one is wanted, and reports whether the version may not serve yet.
func (c *Controller) holdBack(ctx context.Context, fn *v1.Function, version *v1.FunctionVersion, status *v1.FunctionStatus) (state condition.State, held bool, err error) {
	steps := canaryOf(fn, version.Name)
	if steps == nil {
		return state, false, nil
	} else if status.Canary == nil {
		status.Canary = &v1.VersionCanaryStatus{Version: version.Name, CanaryProgress: firstStep(steps)}
	}
	switch progress := status.Canary; progress.Status {
	case v1.CanaryPending:
		return condition.State{Status: metav1.ConditionTrue, Reason: v1.ReasonCanary, Message: fmt.Sprintf("%s takes %d%% of the calls", version.Name, progress.Weight)}, true, nil
	case v1.CanaryFailed:
		state = condition.False(v1.ReasonCanaryFailed, "%s was rolled back: %s", version.Name, progress.Message)
		return state, true, c.mark(ctx, version, state)
	}
	return state, false, nil
}

// split describes where a function's calls go.
func split(status *v1.FunctionStatus) string {
	if c := status.Canary; c != nil && c.Weight > 0 {
		return fmt.Sprintf("%s, with %d%% for %s", status.Version, c.Weight, c.Version)
	}
	return status.Version
}
