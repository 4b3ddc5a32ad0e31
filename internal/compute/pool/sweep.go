package pool

import (
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// sweepInterval is how often the pool checks its timeouts and deadlines.
	sweepInterval = 250 * time.Millisecond
	// minIdleTime is how long an instance must go without a usage report to count as idle.
	// Dispatchers report in batches, so an instance may be in use during a shorter gap.
	minIdleTime = 2 * sweepInterval
	// unusedSetRetention is how long the pool keeps an unused instance set, which remembers the version's health and load time.
	unusedSetRetention = time.Minute
)

// sampleCPU reads the CPU time of each instance that was used recently, and returns how many cores are free.
// If no instance was used, it reads nothing and returns 0, so that an idle server does no work.
func (p *Pool) sampleCPU(now time.Time) (freeCores float64) {
	var used []*instance
	p.mu.Lock()
	for _, inst := range p.instances {
		if inst.state == stateReady && now.Sub(inst.lastUsedAt) < minIdleTime {
			used = append(used, inst)
		}
	}
	p.mu.Unlock()
	if len(used) == 0 {
		return 0
	}
	for _, inst := range used {
		inst.cpu.record(now, inst.runtime.CPUTime())
	}
	return p.driver.FreeCores()
}

// sweep does the periodic work of every instance set and warm pool, and then frees memory if too little is left.
func (p *Pool) sweep(now time.Time, freeCores float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid, set := range p.instanceSets {
		set.sweepLocked(now, freeCores)
		if set.canBeRemoved(now) {
			delete(p.instanceSets, uid)
		}
	}
	for _, wp := range p.warmPools {
		wp.sweepLocked(now)
	}
	p.restoreHeadroomLocked(now)
}

// sweepLocked applies the set's timeouts, decides whether the set needs another CPU core, and reconciles the set.
func (set *instanceSet) sweepLocked(now time.Time, freeCores float64) {
	isReplaced := set.finishHandoverLocked(now)
	cpuShares := set.sweepInstancesLocked(now, isReplaced)

	isContended := set.hadConcurrentRequests || len(set.demands) > 0
	set.hadConcurrentRequests = false
	isWaitingForCore := set.needsCore && set.claims > 0
	set.needsCore = isWaitingForCore || (isContended && needsAnotherCore(cpuShares, freeCores))

	set.reconcileLocked()
	if set.isInUse() && set.pool.functionOf(set.version) != nil {
		set.lastActiveAt = now
	}
}

// finishHandoverLocked reports whether the set's ready instances should retire now, because another version has replaced this version.
// The handover lasts while requests wait. It is cancelled if the version serves again, or if another object pins the version.
func (set *instanceSet) finishHandoverLocked(now time.Time) (isReplaced bool) {
	isDue := !set.handoverEndsAt.IsZero() && now.After(set.handoverEndsAt)
	if !isDue || len(set.demands) > 0 {
		return false
	}
	if set.settings.isServing || set.pool.view.Pinned(store.KeyOf(set.version)) {
		set.handoverEndsAt = time.Time{}
		return false
	}
	// While an instance is starting or loading, the handover stays due, so that a later sweep retires that instance too.
	if set.count(stateLoading)+set.awaitedRuntimes() == 0 {
		set.handoverEndsAt = time.Time{}
	}
	return true
}

// sweepInstancesLocked retires idle instances, and stops retiring instances that are past their deadline. If isReplaced is set,
// it retires every ready instance. It returns the CPU share of each instance that stays ready.
func (set *instanceSet) sweepInstancesLocked(now time.Time, isReplaced bool) (cpuShares []float64) {
	surplus := set.count(stateReady) - set.settings.retainedInstances
	idleTimeout := max(set.settings.idleTimeout, minIdleTime)
	// Dispatchers prefer the oldest instances, so the newest instances are retired first.
	for _, inst := range slices.Backward(set.instances) {
		inst.releaseReservedSlotsLocked(now)
		switch {
		case inst.isPastStopDeadline(now):
			inst.expireLocked()
		case inst.state != stateReady:
			continue
		case isReplaced:
			inst.retireLocked()
		case surplus > 0 && now.Sub(inst.lastUsedAt) > idleTimeout:
			surplus--
			inst.retireLocked()
		default:
			cpuShares = append(cpuShares, inst.cpu.shareAt(now))
			set.instanceMemory = inst.runtime.Memory()
		}
	}
	return cpuShares
}

// isInUse reports whether the set has instances, is waiting for runtimes, has callers waiting, or must keep a minimum of instances.
func (set *instanceSet) isInUse() bool {
	hasWaiters := len(set.demands)+len(set.loadWaiters) > 0
	return set.hasOrAwaitsInstances() || hasWaiters || set.settings.minInstances > 0
}

// canBeRemoved reports whether the set has no runtimes, and has been unused for unusedSetRetention.
func (set *instanceSet) canBeRemoved(now time.Time) bool {
	return len(set.instances)+set.dedicatedStarts == 0 && now.Sub(set.lastActiveAt) > unusedSetRetention
}

// sweepLocked clears the warm pool's failure once a runtime has stayed up, and shrinks the warm pool after a burst.
func (wp *warmPool) sweepLocked(now time.Time) {
	hasStableRuntime := len(wp.runtimes) > 0 && now.Sub(wp.runtimes[0].startedAt) > earlyExitAge
	if wp.earlyExits > 0 && hasStableRuntime {
		wp.earlyExits = 0
		wp.clearFailureLocked()
	}

	// A burst is not over until the warm pool has refilled.
	isRefillingAfterBurst := wp.growth > 0 && wp.starting > 0 && wp.startErr == nil
	if isRefillingAfterBurst {
		wp.shrinkAt = now.Add(wp.pool.opts.ShrinkAfter)
	} else if now.After(wp.shrinkAt) {
		wp.growth = 0
	}

	targetSize := wp.targetSize()
	for len(wp.runtimes) > targetSize {
		wp.takeOldestLocked().stopLocked(0)
	}
	wp.fillLocked()
}
