package pool

import "time"

const (
	// minMemoryEstimate is the memory that a runtime is assumed to need until it has been measured, in bytes.
	minMemoryEstimate = 16 << 20
	// memorySettleTime is how long an instance must have been ready before the measurement of its memory is trusted.
	memorySettleTime = 2 * sweepInterval
)

// headroom returns how much memory the pool tries to keep free, which is a tenth of MaxMemory.
// With that much free, a cold request seldom has to wait for an eviction.
func (p *Pool) headroom() int64 { return p.opts.MaxMemory / 10 }

// memoryEstimate returns how many bytes a new instance of the set is expected to use.
func (set *instanceSet) memoryEstimate() int64 { return max(set.instanceMemory, minMemoryEstimate) }

// memoryInUse returns how many bytes of the memory budget an instance uses.
// An instance that is too new to have been measured is charged at least its set's estimate.
func (inst *instance) memoryInUse(now time.Time) int64 {
	isNew := inst.state == stateLoading || (inst.state == stateReady && now.Sub(inst.readyAt) < memorySettleTime)
	if isNew {
		return max(inst.runtime.Memory(), inst.set.memoryEstimate())
	}
	return inst.runtime.Memory()
}

// memoryBudgetLocked returns the current budget for Options.MaxMemory.
func (p *Pool) memoryBudgetLocked(now time.Time) budget {
	b := budget{
		flag:             "max-memory",
		free:             p.opts.MaxMemory,
		heldBy:           func(inst *instance) int64 { return inst.memoryInUse(now) },
		costOf:           (*instanceSet).memoryEstimate,
		mayEvictLastIdle: true,
	}
	for _, inst := range p.instances {
		b.free -= inst.memoryInUse(now)
		b.countIfRetiring(inst, now)
	}
	for _, wp := range p.warmPools {
		unclaimedStarts := max(0, wp.starting-len(wp.claims))
		b.free -= int64(wp.dedicatedStarts+unclaimedStarts) * minMemoryEstimate
		for _, set := range wp.claims {
			b.free -= set.memoryEstimate()
		}
	}
	return b
}

// grantMemoryLocked returns how many of the instances that a set wants fit in MaxMemory now.
// It starts to make room for the instances that do not fit.
func (p *Pool) grantMemoryLocked(set *instanceSet, wanted int, now time.Time) int {
	if p.opts.MaxMemory == 0 {
		return wanted
	}
	granted := p.grantFromBudgetLocked(p.memoryBudgetLocked(now), set, wanted, now)
	if granted < wanted && len(set.instances) == 0 {
		// A version's first instance matters more than the runtimes of other warm pools.
		b := p.memoryBudgetLocked(now)
		bytesToFree := int64(wanted)*set.memoryEstimate() - b.free - b.freedSoon
		p.stopWarmRuntimesLocked(bytesToFree, p.warmPoolForLocked(set.version))
	}
	// A function that needs more memory than the whole budget may still run, if no other instance is running.
	if granted == 0 && !p.hasOrAwaitsInstancesLocked() {
		return 1
	}
	return granted
}

// stopWarmRuntimesLocked stops warm runtimes until their memory adds up to bytesToFree. It skips the warm pool named by except.
func (p *Pool) stopWarmRuntimesLocked(bytesToFree int64, except *warmPool) {
	for _, wp := range p.warmPools {
		if wp == except {
			continue
		}
		for len(wp.runtimes) > 0 && bytesToFree > 0 {
			inst := wp.takeOldestLocked()
			bytesToFree -= inst.runtime.Memory()
			inst.stopLocked(0)
		}
	}
}

// hasOrAwaitsInstancesLocked reports whether any version has an instance, or is waiting for a runtime.
func (p *Pool) hasOrAwaitsInstancesLocked() bool {
	for _, set := range p.instanceSets {
		if set.hasOrAwaitsInstances() {
			return true
		}
	}
	return false
}

// grantWarmRuntimesLocked returns how many of the wanted warm runtimes fit in MaxMemory without using the headroom.
func (p *Pool) grantWarmRuntimesLocked(wanted int) int {
	if p.opts.MaxMemory == 0 {
		return wanted
	}
	spareBytes := p.memoryBudgetLocked(time.Now()).free - p.headroom()
	fitting := max(0, spareBytes/minMemoryEstimate)
	return int(min(int64(wanted), fitting))
}

// restoreHeadroomLocked evicts idle instances until the memory that is free, or soon will be, covers the headroom.
func (p *Pool) restoreHeadroomLocked(now time.Time) {
	if p.opts.MaxMemory == 0 {
		return
	}
	b := p.memoryBudgetLocked(now)
	bytesToFree := p.headroom() - b.free - b.freedSoon
	if bytesToFree <= 0 {
		return
	}
	used := p.usageLocked(b, now)
	for bytesToFree > 0 {
		victim := p.chooseVictimLocked(b, used, nil, now)
		if victim == nil {
			return
		}
		bytesToFree -= p.evictLocked(b, used, victim, now)
	}
}
