package pool

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// This file holds an instance set's response to failures: it backs off, and it reports the failures to the user.

const (
	// minUnhealthyTime is how long a version's health shows a failed instance, even if other instances are serving requests.
	minUnhealthyTime = 5 * time.Second
	// crashesBeforeBackoff is how many instances may crash in a row before the next start is delayed.
	crashesBeforeBackoff = 2
	// crashResetTime is how long a version must go without a problem before its earlier crashes are forgotten.
	crashResetTime = time.Minute
)

// backOffLocked records a failed load, and delays the next load.
// During the delay, requests fail with refusal unless the set has another instance.
func (set *instanceSet) backOffLocked(refusal *failure.Error) {
	set.loadFailure = refusal
	// A failure during a backoff does not lengthen the backoff, so loads that began together count as one failure.
	if now := time.Now(); !now.Before(set.retryAt) {
		set.loadFailures++
		set.retryAt = now.Add(failureBackoff.PauseAfter(set.loadFailures))
	}
}

// resetBackoffLocked forgets the set's failed loads, and allows the next load at once.
func (set *instanceSet) resetBackoffLocked() {
	set.loadFailure = nil
	set.loadFailures = 0
	set.retryAt = time.Time{}
}

// recordCrashLocked reports that an instance has crashed, and delays the next start if instances keep crashing.
// Requests wait during that delay and do not fail, because the next request is seldom the request that caused the crash.
func (set *instanceSet) recordCrashLocked(inst *instance, message string) {
	now := time.Now()
	if now.Sub(set.lastProblemAt) > crashResetTime {
		set.crashes = 0
	}
	if !now.Before(set.retryAt) {
		set.crashes++
		set.retryAt = now.Add(failureBackoff.PauseAfter(set.crashes - crashesBeforeBackoff))
	}
	set.reportProblemLocked(inst, v1.ReasonInstanceFailed, message)
}

// recordSuccessLocked records that an instance has answered a request. That resets the count of crashes.
// It also marks the version as healthy again, once a failed instance has been shown for minUnhealthyTime.
func (set *instanceSet) recordSuccessLocked(now time.Time) {
	set.crashes = 0
	if set.health.Reason == v1.ReasonInstanceFailed && now.Sub(set.lastProblemAt) > minUnhealthyTime {
		set.setHealthLocked(condition.True)
	}
}

// reportProblemLocked writes a problem to the function's log, and marks the version as unhealthy.
// inst is nil if the problem does not concern a particular instance.
func (set *instanceSet) reportProblemLocked(inst *instance, reason, message string) {
	instanceName := ""
	if inst != nil {
		instanceName = inst.runtime.Name()
	}
	set.lastProblemAt = time.Now()
	set.pool.opts.LogLine(set.version, instanceName, message)
	set.setHealthLocked(condition.False(reason, "%s", message))
}

// setHealthLocked sets the version's health. If the health has changed, it calls the callback from Pool.OnHealthChange.
func (set *instanceSet) setHealthLocked(health condition.State) {
	if set.health != health {
		set.health = health
		set.pool.onHealthChange(set.functionKey())
	}
}
