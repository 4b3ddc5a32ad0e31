// Package health decides how well an object is doing, from its status and its recent calls.
// The API serves the result, and both 'stoke check' and the console show it.
package health

import (
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// StatsWindow and StatsStep are the window and the step of the statistics that [Of] needs.
const (
	StatsWindow = 15 * time.Minute
	StatsStep   = time.Minute
)

// IsAssessed reports whether objects of a kind have a health. Versions, canaries and workflow runs record the past, and do not.
func IsAssessed(k *kind.Kind) bool {
	return !k.IsCore() && !k.ServerMade && k != kind.CanaryConfig && k != kind.WorkflowRun
}

// Activity is what has lately happened to a function, and is not in its status.
type Activity struct {
	Stats v1.Stats
	// FailedRelease is the function's last release if that release has failed, and otherwise nil.
	FailedRelease *v1.Release
}

// Of assesses an object. activity is used only if the object is a function.
func Of(obj v1.Object, activity Activity, now time.Time) v1.Health {
	var health v1.Health
	switch obj := obj.(type) {
	case *v1.Function:
		health = ofFunction(obj, activity, now)
	case *v1.TimeTrigger:
		health = ofTimer(obj)
	default:
		health = ofConditions(obj)
	}
	health.Kind = kind.Of(obj).Name
	health.Namespace = obj.GetNamespace()
	health.Name = obj.GetName()
	return health
}

func fromCondition(level, summary string, state condition.State) v1.Health {
	return v1.Health{Level: level, Summary: summary, Reason: state.Reason, Message: state.Message}
}

func ofConditions(obj v1.Object) v1.Health {
	state := condition.Overall(obj)
	switch {
	case state.IsTrue():
		return v1.Health{Level: v1.HealthOK, Summary: "Ready"}
	case state.IsFalse():
		return fromCondition(v1.HealthFailing, "Not ready", state)
	}
	return fromCondition(v1.HealthPending, "Pending", state)
}

func ofTimer(timer *v1.TimeTrigger) v1.Health {
	health := ofConditions(timer)
	if last := timer.Status.LastRun; last != nil && last.Result == v1.FiringFailed && health.Level == v1.HealthOK {
		return v1.Health{Level: v1.HealthDegraded, Summary: "Last run failed", Message: last.Message}
	}
	return health
}

// ofFunction returns the first state that applies, from the worst to the best.
func ofFunction(fn *v1.Function, activity Activity, now time.Time) v1.Health {
	ready := condition.Ready(fn)
	healthy := condition.Of(fn, v1.ConditionHealthy)
	deadLetterRoom := condition.Of(fn, v1.ConditionDeadLetterRoom)
	canary := fn.Status.Canary
	calls, failures := countRecent(activity.Stats, now)
	failureMessage := fmt.Sprintf("%.3g%% of recent calls failed", 100*float64(failures)/float64(max(calls, 1)))
	switch {
	case ready.IsFalse() && fn.Status.Version == "":
		return fromCondition(v1.HealthFailing, "Not ready", ready)
	case healthy.IsFalse():
		return fromCondition(v1.HealthFailing, "Failing", healthy)
	case deadLetterRoom.IsFalse():
		return fromCondition(v1.HealthFailing, "Dead letters full", deadLetterRoom)
	case failures > 0 && failures*2 >= calls:
		failing := v1.Health{Level: v1.HealthFailing, Summary: "Failing", Message: failureMessage}
		if ready.IsFalse() {
			failing.Reason = ready.Reason
			failing.Message += "; " + ready.Message
		}
		return failing
	case ready.Reason == v1.ReasonCanaryFailed:
		return fromCondition(v1.HealthOutdated, "Canary failed", ready)
	case ready.IsFalse() && (ready.Reason == v1.ReasonLoadFailed || ready.Reason == v1.ReasonPackageNotReady):
		return fromCondition(v1.HealthOutdated, "Update failed", ready)
	case ready.IsFalse():
		return fromCondition(v1.HealthFailing, "Not ready", ready)
	case activity.FailedRelease != nil:
		return ofFailedRelease(activity.FailedRelease)
	case failures > 0 && failures*100 >= calls:
		return v1.Health{Level: v1.HealthDegraded, Summary: "Errors", Message: failureMessage}
	case canary != nil && canary.Status == v1.CanaryPending:
		return fromCondition(v1.HealthPending, fmt.Sprintf("Canary %d%%", canary.Weight), ready)
	case !ready.IsTrue():
		return fromCondition(v1.HealthPending, "Deploying", ready)
	case activity.Stats.Suspended > 0 && activity.Stats.Total.Instances == 0:
		return v1.Health{Level: v1.HealthIdle, Summary: "Suspended"}
	case calls == 0 && activity.Stats.Total.Instances == 0:
		return v1.Health{Level: v1.HealthIdle, Summary: "Idle"}
	}
	return v1.Health{Level: v1.HealthOK, Summary: "Healthy"}
}

func ofFailedRelease(release *v1.Release) v1.Health {
	ready := condition.Ready(release)
	if ready.Reason == v1.ReasonCanaryFailed {
		return fromCondition(v1.HealthOutdated, "Canary failed", ready)
	}
	return fromCondition(v1.HealthOutdated, "Update failed", ready)
}

// countRecent counts the calls, and the failed calls, of the current minute and the minute before it.
func countRecent(stats v1.Stats, now time.Time) (calls, failures int64) {
	since := now.Add(-StatsStep).Truncate(StatsStep)
	for _, sample := range stats.Samples {
		if !sample.Time.Before(since) {
			calls += sample.Requests
			failures += sample.Errors
		}
	}
	return calls, failures
}
