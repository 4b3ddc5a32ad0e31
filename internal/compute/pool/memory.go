package pool

import (
	"slices"
	"time"
)

const (
	// leastFootprint stands for what a runtime will take before that is known.
	leastFootprint = 16 << 20
	// One part in headroom of the budget is kept free, so that a cold request seldom
	// waits for an eviction.
	headroom = 10
)

func (f *fleet) footprint() int64 { return max(f.memory, leastFootprint) }

// weight is what an instance has, or while it is too new to have been measured will have.
func (in *instance) weight(now time.Time) int64 {
	if in.state == loading || (in.state == ready && now.Sub(in.readyAt) < 2*sweepInterval) {
		return max(in.runtime.Memory(), in.fleet.footprint())
	}
	return in.runtime.Memory()
}

// memoryBudgetLocked returns the state of Options.Memory.
func (p *Pool) memoryBudgetLocked(now time.Time) budget {
	b := budget{
		flag: "max-memory", free: p.opts.Memory, mayStopLastIdle: true,
		held: func(in *instance) int64 { return in.weight(now) }, cost: (*fleet).footprint,
	}
	for _, in := range p.instances {
		b.free -= in.weight(now)
		b.countRetired(in, now)
	}
	for _, r := range p.reserves {
		b.free -= int64(r.custom+max(0, r.starting-len(r.claims))) * leastFootprint
		for _, f := range r.claims {
			b.free -= f.footprint()
		}
	}
	return b
}

// grantMemoryLocked returns how many of n more instances fit in memory now, and makes room
// for the rest. A function that is larger than the budget can still run alone.
func (p *Pool) grantMemoryLocked(f *fleet, n int, now time.Time) int {
	if p.opts.Memory == 0 {
		return n
	}
	granted := p.grantWithinLocked(p.memoryBudgetLocked(now), f, n, now)
	if granted < n && len(f.instances) == 0 {
		b := p.memoryBudgetLocked(now)
		p.dropWarmLocked(int64(n)*f.footprint()-b.free-b.freedSoon, p.reserveForLocked(f.version))
	}
	if granted == 0 && !p.hasWorkLocked() {
		return 1
	}
	return granted
}

// dropWarmLocked stops the warm runtimes of all reserves but one, until some bytes are on their way back.
func (p *Pool) dropWarmLocked(lacking int64, except *reserve) {
	for _, r := range p.reserves {
		for ; r != except && len(r.warm) > 0 && lacking > 0; r.warm = slices.Delete(r.warm, 0, 1) {
			lacking -= r.warm[0].runtime.Memory()
			r.warm[0].stopLocked(0)
		}
	}
}

// hasWorkLocked reports whether any function has an instance, or one on its way.
func (p *Pool) hasWorkLocked() bool {
	for _, f := range p.fleets {
		if len(f.instances)+f.claims+f.custom > 0 {
			return true
		}
	}
	return false
}

// spareLocked returns how many of n more warm runtimes fit, leaving the headroom.
func (p *Pool) spareLocked(n int) int {
	if p.opts.Memory == 0 {
		return n
	}
	return int(max(0, min(int64(n), (p.memoryBudgetLocked(time.Now()).free-p.opts.Memory/headroom)/leastFootprint)))
}

// keepHeadroomLocked stops idle instances until the headroom is on its way back.
func (p *Pool) keepHeadroomLocked(now time.Time) {
	if p.opts.Memory == 0 {
		return
	}
	b := p.memoryBudgetLocked(now)
	lacking := p.opts.Memory/headroom - b.free - b.freedSoon
	if lacking <= 0 {
		return
	}
	for u := p.usageLocked(b, now); lacking > 0; {
		victim := p.victimLocked(b, u, nil, now)
		if victim == nil {
			return
		}
		lacking -= p.evictLocked(b, u, victim, now)
	}
}
