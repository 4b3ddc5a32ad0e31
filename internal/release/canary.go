package release

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file runs canaries between a function's serving version and its next version. Such a canary splits the calls
// from all of the function's callers. A CanaryConfig, in canaryconfigs.go, splits only the calls through one route.

// canaryStepsFor returns the steps of the canary that the named version must pass before it serves.
// It returns nil if the version may take all calls at once.
func canaryStepsFor(fn *v1.Function, versionName string) *v1.CanarySteps {
	isRollback := rolledBackTo(fn) == versionName && !strings.HasSuffix(fn.Annotations[kind.RollbackAnnotation], kind.CanarySuffix)
	if !HasCanary(fn) || isRollback {
		return nil
	}
	return &fn.Spec.Versioning.Canary.CanarySteps
}

// HasCanary reports whether a function's spec asks for a canary of the version that replaces the serving version.
func HasCanary(fn *v1.Function) bool {
	if fn.Spec.Versioning == nil || fn.Spec.Versioning.Canary == nil {
		return false
	}
	from := fn.Spec.Versioning.Canary.From
	return from == "" || from == fn.Status.Version
}

func hasPendingCanary(status *v1.FunctionStatus) bool {
	return status.Canary != nil && status.Canary.Status == v1.CanaryPending
}

// evaluateCanary updates the progress of a function's canary in status. It runs on every reconcile,
// even while the function waits for something else, because the new version is already taking calls.
func (c *Controller) evaluateCanary(fn *v1.Function, status *v1.FunctionStatus) {
	if status.Canary != nil && canaryStepsFor(fn, status.Canary.Version) == nil {
		status.Canary = nil
	}
	key := store.KeyOf(fn)
	if !hasPendingCanary(status) {
		c.evaluator.forget(key)
		return
	}
	newVersion := status.Canary.Version
	compared := comparison{
		id:       fmt.Sprint(fn.UID, " ", newVersion),
		newCalls: unpinnedCallsTo(key, newVersion),
		oldCalls: unpinnedCallsTo(key, status.Version),
	}
	status.Canary.CanaryProgress = c.evaluator.evaluate(key, compared, canaryStepsFor(fn, newVersion), status.Canary.CanaryProgress)
}

// unpinnedCallsTo selects the calls that a version answered, except calls that asked for a specific version or alias.
func unpinnedCallsTo(function store.Key, versionName string) callFilter {
	return callFilter{
		function: function,
		matches:  func(key meter.Key) bool { return key.Version == versionName && key.Pin == "" },
	}
}

// ensureCanary starts a canary for a version that has passed its trial load, if the function's spec asks for a canary.
// blocksRelease is true while the canary is pending and after it has failed. In those two cases,
// ready is the state for the function's Ready condition.
func ensureCanary(fn *v1.Function, version *v1.FunctionVersion, status *v1.FunctionStatus) (ready condition.State, blocksRelease bool) {
	steps := canaryStepsFor(fn, version.Name)
	if steps == nil {
		return condition.State{}, false
	}
	if status.Canary == nil {
		status.Canary = &v1.VersionCanaryStatus{Version: version.Name, CanaryProgress: firstStep(steps)}
	}
	switch status.Canary.Status {
	case v1.CanaryPending:
		message := fmt.Sprintf("%s takes %d%% of the calls", version.Name, status.Canary.Weight)
		return condition.State{Status: metav1.ConditionTrue, Reason: v1.ReasonCanary, Message: message}, true
	case v1.CanaryFailed:
		return condition.False(v1.ReasonCanaryFailed, "%s was rolled back: %s", version.Name, status.Canary.Message), true
	}
	return condition.State{}, false
}

// describeTraffic formats the versions that get a function's calls, as in "f-v1, with 20% for f-v2".
func describeTraffic(status *v1.FunctionStatus) string {
	if canary := status.Canary; canary != nil && canary.Weight > 0 {
		return fmt.Sprintf("%s, with %d%% for %s", status.Version, canary.Weight, canary.Version)
	}
	return status.Version
}
