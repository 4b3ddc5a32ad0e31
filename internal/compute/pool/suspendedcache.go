package pool

import (
	"cmp"
	"slices"
	"time"
)

// This file treats the suspended instances as a cache. They may use only the memory that nothing else wants.

const (
	// suspendedShare is the largest part of MaxMemory that suspended instances may use.
	suspendedShare = 0.5
	// minAvailableMemory is how many bytes suspended instances leave to the machine's other programs, however small MaxMemory is.
	minAvailableMemory = 128 << 20
)

// An excess is how far the suspended instances are over one of their limits.
type excess struct {
	// Each limit is on either bytes or instances. Neither field is positive if the limit is met.
	bytes     int64
	instances int
	// reason completes the sentence "the suspended instance is stopped, because".
	reason string
}

func (e excess) exists() bool { return e.bytes > 0 || e.instances > 0 }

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
		index := slices.IndexFunc(excesses, excess.exists)
		if index < 0 {
			return
		}
		frozen = stopLeastValuableLocked(frozen, excesses[index], now)
	}
}

// stopLeastValuableLocked stops enough of the frozen instances to remove an excess, and returns the other instances.
func stopLeastValuableLocked(frozen []*instance, over excess, now time.Time) []*instance {
	slices.SortFunc(frozen, func(x, y *instance) int { return cmp.Compare(x.keepValue(now), y.keepValue(now)) })
	for len(frozen) > 0 && over.exists() {
		victim := frozen[0]
		frozen = frozen[1:]
		over.instances--
		over.bytes -= victim.runtime.Memory()
		victim.logLine("the suspended instance is stopped, because " + over.reason)
		victim.retireLocked()
	}
	return frozen
}

// suspendedExcessesLocked compares the frozen instances with each of their limits.
func (p *Pool) suspendedExcessesLocked(frozen []*instance, now time.Time) []excess {
	excesses := []excess{{
		instances: len(frozen) - p.opts.MaxInstances,
		reason:    "the server keeps no more suspended instances than its --max-instances",
	}}
	b := p.memoryBudgetLocked(now)
	if available, isKnown := p.opts.AvailableMemory(); isKnown {
		wanted := max(p.headroom(), minAvailableMemory)
		excesses = append(excesses, excess{bytes: wanted - available - b.freedSoon, reason: "the machine is short of memory"})
	}
	if p.opts.MaxMemory == 0 {
		return excesses
	}

	var frozenBytes int64
	for _, inst := range frozen {
		frozenBytes += inst.runtime.Memory()
	}
	return append(excesses,
		excess{
			bytes:  frozenBytes - int64(suspendedShare*float64(p.opts.MaxMemory)),
			reason: "suspended instances may use only half of the server's --max-memory",
		},
		excess{
			// Warm runtimes start only above the headroom, so a second headroom is left for them.
			bytes:  2*p.headroom() - b.free - b.freedSoon,
			reason: "other instances need its part of the server's --max-memory",
		},
	)
}
