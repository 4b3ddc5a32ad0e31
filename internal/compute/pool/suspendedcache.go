package pool

import (
	"cmp"
	"slices"
	"time"
)

// This file treats the suspended instances as a cache. They may use only the memory that nothing else wants.

// suspendedShare is the largest part of MaxMemory that suspended instances may use.
const suspendedShare = 0.5

// An excess is how far the suspended instances are over one of their limits.
type excess struct {
	// amount is in bytes, or in instances if isCount is set. It is zero or negative if the limit is met.
	amount  int64
	isCount bool
	// reason completes the sentence "the suspended instance is stopped, because".
	reason string
}

// trimSuspendedLocked stops the suspended instances that are least worth keeping, until the others are within all their limits.
func (p *Pool) trimSuspendedLocked(now time.Time) {
	var frozen []*instance
	for _, inst := range p.instances {
		if inst.isFrozen() {
			frozen = append(frozen, inst)
		}
	}
	for len(frozen) > 0 {
		excesses := p.suspendedExcessesLocked(frozen, now)
		index := slices.IndexFunc(excesses, func(e excess) bool { return e.amount > 0 })
		if index < 0 {
			return
		}
		frozen = stopLeastValuableLocked(frozen, excesses[index], now)
	}
}

// stopLeastValuableLocked stops enough of the frozen instances to remove an excess, and returns the other instances.
func stopLeastValuableLocked(frozen []*instance, over excess, now time.Time) []*instance {
	slices.SortFunc(frozen, func(x, y *instance) int { return cmp.Compare(x.keepValue(now), y.keepValue(now)) })
	for len(frozen) > 0 && over.amount > 0 {
		victim := frozen[0]
		frozen = frozen[1:]
		if over.isCount {
			over.amount--
		} else {
			over.amount -= victim.runtime.Memory()
		}
		victim.logLine("the suspended instance is stopped, because " + over.reason)
		victim.retireLocked()
	}
	return frozen
}

// suspendedExcessesLocked compares the frozen instances with each of their limits.
func (p *Pool) suspendedExcessesLocked(frozen []*instance, now time.Time) []excess {
	excesses := []excess{{
		amount:  int64(len(frozen) - p.opts.MaxInstances),
		isCount: true,
		reason:  "the server keeps no more suspended instances than its --max-instances",
	}}
	if p.opts.MaxMemory == 0 {
		return excesses
	}

	var frozenBytes int64
	for _, inst := range frozen {
		frozenBytes += inst.runtime.Memory()
	}
	b := p.memoryBudgetLocked(now)
	excesses = append(excesses,
		excess{
			amount: frozenBytes - int64(suspendedShare*float64(p.opts.MaxMemory)),
			reason: "suspended instances may use only half of the server's --max-memory",
		},
		excess{
			// Warm runtimes start only above the headroom, so a second headroom is left for them.
			amount: 2*p.headroom() - b.free - b.freedSoon,
			reason: "other instances need its part of the server's --max-memory",
		},
	)
	if available, isKnown := p.opts.AvailableMemory(); isKnown {
		excesses = append(excesses, excess{amount: p.headroom() - available - b.freedSoon, reason: "the machine is short of memory"})
	}
	return excesses
}
