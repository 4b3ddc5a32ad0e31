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
	// refillDelay is how long a warm pool waits before it replaces a runtime that a cold request has taken.
	// Without the delay, the new runtime's start would compete with that request for the CPU.
	refillDelay = 25 * time.Millisecond
	// maxRefillDelay limits how long the delay is extended for a function that is slow to load.
	maxRefillDelay = 500 * time.Millisecond
	// maxGrowthFactor limits the extra runtimes that a warm pool keeps after a burst, as a multiple of the environment's Poolsize.
	maxGrowthFactor = 3
	// earlyExitAge is the age below which a warm runtime's exit counts as a sign that its environment is broken.
	earlyExitAge = time.Second
	// maxEarlyExits is the number of consecutive early exits at which the environment counts as broken.
	maxEarlyExits = 3
)

// A warmPool keeps the warm runtimes of one revision of an environment, and assigns them to instance sets.
// A new revision gets a new warm pool, and the instances that came from the old warm pool are retired.
// The pool's mutex guards it.
type warmPool struct {
	pool *Pool
	env  *v1.Environment
	// base is set only in a sized pool (see sizedpools.go). It is the environment's ordinary warm pool.
	base *warmPool
	// ctx ends when the warm pool is closed, which cancels the starts in progress.
	ctx    context.Context
	cancel context.CancelFunc

	// runtimes holds the warm runtimes, oldest first.
	runtimes []*instance
	// starting counts the warm runtimes that are being started. dedicatedStarts counts the dedicated runtimes that are being started.
	starting        int
	dedicatedStarts int
	// claims is the queue of instance sets that wait for a runtime. A set appears once for each runtime that it needs.
	claims []*instanceSet
	// refillTimer is set while the warm pool waits for refillDelay to pass.
	refillTimer *time.Timer
	// growth is how many extra runtimes the warm pool keeps because of a burst. It returns to zero at shrinkAt.
	growth   int
	shrinkAt time.Time
	// startTime is the moving average of how long a warm runtime takes to start.
	startTime time.Duration

	// checkErr is set if the environment is invalid, or if the driver cannot run the environment at all.
	checkErr error
	// startErr is the last failure, while runtimes fail to start or keep exiting early.
	startErr error
	// delayReason is the driver's explanation of the last slow start.
	delayReason string
	// hasStartedRuntime is set once any runtime of this warm pool has started.
	hasStartedRuntime bool
	// These count the consecutive failures to start, and the consecutive warm runtimes that exited before earlyExitAge.
	startFailures int
	earlyExits    int
	// retryAt is when the backoff after a failure ends.
	retryAt time.Time
}

func (p *Pool) newWarmPool(env *v1.Environment, checkErr error) *warmPool {
	wp := &warmPool{pool: p, env: env, checkErr: checkErr}
	wp.ctx, wp.cancel = context.WithCancel(p.killCtx)
	return wp
}

func (wp *warmPool) isClosed() bool { return wp.ctx.Err() != nil }

// gracePeriod returns how long a runtime of the environment has to exit before it is killed.
func (wp *warmPool) gracePeriod() time.Duration { return seconds(*wp.env.Spec.TerminationGracePeriod) }

// basePool returns the environment's ordinary warm pool. That is wp itself, unless wp is a sized pool.
func (wp *warmPool) basePool() *warmPool { return cmp.Or(wp.base, wp) }

// targetSize returns how many warm runtimes the warm pool should have. An environment that no function uses has no warm runtimes.
func (wp *warmPool) targetSize() int {
	if wp.checkErr != nil || !wp.pool.view.Functions.AnyUsing(kind.Environment, store.KeyOf(wp.env)) {
		return 0
	}
	if wp.base != nil {
		return min(*wp.base.env.Spec.Poolsize, 1) + wp.growth
	}
	return *wp.env.Spec.Poolsize + wp.growth
}

// checkCanStart returns an error if the environment cannot be run, or if the warm pool is backing off after a failure.
func (wp *warmPool) checkCanStart(now time.Time) error {
	if wp.checkErr != nil {
		return wp.checkErr
	}
	if now.Before(wp.retryAt) {
		return wp.startErr
	}
	return nil
}

// readyCondition returns the Ready condition for the environment's status.
func (wp *warmPool) readyCondition() condition.State {
	switch {
	case wp.checkErr != nil:
		return condition.False(v1.ReasonUnsupported, "%v", wp.checkErr)
	case wp.startErr != nil:
		return condition.False(v1.ReasonRuntimeFailed, "%v", wp.startErr)
	case !wp.hasStartedRuntime && wp.targetSize() > 0 && wp.starting > 0:
		return condition.Progressing("%s", strings.TrimSuffix("starting a runtime: "+wp.delayReason, ": "))
	}
	return condition.True
}

// claimLocked assigns a warm runtime to an instance set. If no runtime is warm, it queues a claim for a runtime that has yet to start.
func (wp *warmPool) claimLocked(set *instanceSet) {
	if len(wp.runtimes) > 0 {
		inst := wp.takeOldestLocked()
		wp.earlyExits = 0
		inst.assignLocked(set)
		wp.delayRefillLocked(inst)
		return
	}

	wp.claims = slices.Insert(wp.claims, wp.queuePositionFor(set), set)
	set.claims++
	if wp.hasStartedRuntime {
		// The warm pool has run empty, so it grows to be ready for the next burst.
		maxGrowth := maxGrowthFactor * *wp.env.Spec.Poolsize
		wp.growth = min(wp.growth+1, maxGrowth)
		wp.shrinkAt = time.Now().Add(wp.pool.opts.ShrinkAfter)
	}
	wp.fillLocked()
}

// takeOldestLocked removes the oldest warm runtime from the warm pool, and returns it. The warm pool must not be empty.
func (wp *warmPool) takeOldestLocked() *instance {
	oldest := wp.runtimes[0]
	wp.runtimes = slices.Delete(wp.runtimes, 0, 1)
	return oldest
}

// queuePositionFor returns where an instance set's new claim goes in the queue. A claim normally goes last.
// A claim for a set's first instance goes ahead of the sets that have, or have claimed, more than one instance.
func (wp *warmPool) queuePositionFor(set *instanceSet) int {
	isFirstInstance := len(set.instances)+set.claims == 0
	if isFirstInstance {
		hasSeveral := func(other *instanceSet) bool { return len(other.instances)+other.claims > 1 }
		if i := slices.IndexFunc(wp.claims, hasSeveral); i >= 0 {
			return i
		}
	}
	return len(wp.claims)
}

// withdrawClaimLocked removes an instance set's last claim from the queue.
// If a runtime was being started for the claim, the start continues and the runtime becomes warm.
func (wp *warmPool) withdrawClaimLocked(set *instanceSet) {
	for i, claimant := range slices.Backward(wp.claims) {
		if claimant == set {
			wp.claims = slices.Delete(wp.claims, i, i+1)
			set.claims--
			return
		}
	}
}

// dropClaimsLocked empties the queue of claims, and returns the instance sets that were in the queue.
func (wp *warmPool) dropClaimsLocked() []*instanceSet {
	claimants := wp.claims
	wp.claims = nil
	for _, set := range claimants {
		set.claims = 0
	}
	return claimants
}

// delayRefillLocked keeps the warm pool from refilling until refillDelay has passed. It does not extend a delay in progress.
// While the warm pool has another runtime left, the delay lasts until the taken runtime has loaded, and has had time for its first request.
func (wp *warmPool) delayRefillLocked(taken *instance) {
	if wp.refillTimer != nil {
		return
	}
	takenAt := time.Now()
	wp.refillTimer = time.AfterFunc(refillDelay, func() {
		wp.pool.mu.Lock()
		defer wp.pool.mu.Unlock()
		isStillCold := taken.state == stateLoading || time.Since(taken.readyAt) < refillDelay/2
		if isStillCold && len(wp.runtimes) > 0 && time.Since(takenAt) < maxRefillDelay {
			wp.refillTimer.Reset(refillDelay)
			return
		}
		wp.refillTimer = nil
		wp.fillLocked()
	})
}

// fillLocked starts the runtimes that the warm pool needs to serve its claims, or to reach its target size.
func (wp *warmPool) fillLocked() {
	if wp.isClosed() {
		return
	}
	wanted := min(wp.wantedStartsLocked(), wp.pool.opts.MaxStarting)
	for wp.starting < wanted {
		wp.starting++
		wp.pool.launchRuntimeLocked(wp, nil)
	}
}

// wantedStartsLocked returns how many runtimes should be starting now, including the runtimes that are starting already.
func (wp *warmPool) wantedStartsLocked() int {
	// While claims wait, the warm pool does not refill. Extra starts would slow down the starts for the claims.
	if len(wp.claims) > 0 {
		return len(wp.claims)
	}
	if wp.refillTimer != nil || time.Now().Before(wp.retryAt) {
		return 0
	}
	wanted := wp.targetSize() - len(wp.runtimes)
	if wp.startErr != nil {
		wanted = min(wanted, 1) // one start is enough to show whether the environment works again
	}
	if wanted <= wp.starting {
		return wanted
	}
	return wp.starting + wp.pool.grantWarmRuntimesLocked(wanted-wp.starting)
}

// startFinishedLocked handles the result of starting a warm runtime. inst is nil if err is set.
// The runtime goes to the first claim in the queue, or stays warm if the queue is empty.
func (wp *warmPool) startFinishedLocked(inst *instance, took time.Duration, err error) {
	wp.starting--
	if wp.isClosed() {
		if inst != nil {
			inst.stopLocked(0)
		}
		return
	}
	if err != nil {
		wp.recordFailureLocked(err)
		return
	}

	wp.startTime = updateAverage(wp.startTime, took)
	// If runtimes keep exiting early, a successful start is no sign of recovery. A sweep clears the failure once a runtime stays up.
	hasRecovered := wp.startErr != nil && wp.earlyExits < maxEarlyExits
	if !wp.hasStartedRuntime || hasRecovered {
		wp.hasStartedRuntime = true
		wp.clearFailureLocked()
	}
	if len(wp.claims) > 0 {
		set := wp.claims[0]
		wp.claims = slices.Delete(wp.claims, 0, 1)
		set.claims--
		inst.assignLocked(set)
	} else {
		wp.runtimes = append(wp.runtimes, inst)
	}
	wp.fillLocked()
}

// runtimeExitedLocked removes and replaces a warm runtime that exited although the pool had not stopped it.
func (wp *warmPool) runtimeExitedLocked(inst *instance, err error) {
	wp.runtimes = slices.DeleteFunc(wp.runtimes, func(other *instance) bool { return other == inst })
	if time.Since(inst.startedAt) < earlyExitAge && inst.runtime.ExitReason() != ExitEvicted {
		wp.earlyExits++
	}
	if wp.earlyExits >= maxEarlyExits {
		wp.recordFailureLocked(err)
	}
	wp.fillLocked()
}

// recordFailureLocked marks the environment as broken, delays the next start, and drops the queued claims.
func (wp *warmPool) recordFailureLocked(err error) {
	// A failure during a backoff does not lengthen the backoff, so runtimes that started together count as one failure.
	if now := time.Now(); !now.Before(wp.retryAt) {
		wp.startFailures++
		wp.retryAt = now.Add(failureBackoff.PauseAfter(wp.startFailures))
	}
	if wp.startErr == nil {
		wp.pool.opts.Log.Warn("environment is broken", "environment", store.KeyOf(wp.env).String(), "error", err)
	}
	wp.startErr = err
	wp.pool.enqueueEnvironment(wp.env)
	for _, set := range wp.dropClaimsLocked() {
		set.reconcileLocked()
	}
}

// clearFailureLocked marks the environment as working, and schedules an update of its status.
func (wp *warmPool) clearFailureLocked() {
	wp.startErr = nil
	wp.startFailures = 0
	wp.pool.enqueueEnvironment(wp.env)
}

// closeLocked cancels the warm pool's starts, drops its claims and stops its warm runtimes.
func (wp *warmPool) closeLocked() {
	wp.cancel()
	wp.dropClaimsLocked()
	for _, inst := range wp.runtimes {
		inst.stopLocked(0)
	}
	wp.runtimes = nil
}
