package pool

import (
	"cmp"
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

// An account is the memory budget at one moment.
type account struct {
	// free is what is neither used nor promised, and leaving what retiring instances have.
	free, leaving int64
	// working is set if any function has an instance, or one on its way.
	working bool
}

func (p *Pool) accountLocked(now time.Time) account {
	a := account{free: p.opts.Memory}
	for _, in := range p.instances {
		if a.free -= in.weight(now); in.state == retiring {
			a.leaving += in.weight(now)
		}
		a.working = a.working || in.fleet != nil
	}
	for _, r := range p.reserves {
		a.free -= int64(r.custom+max(0, r.starting-len(r.claims))) * leastFootprint
		for _, f := range r.claims {
			a.free -= f.footprint()
		}
		a.working = a.working || len(r.claims)+r.custom > 0
	}
	return a
}

// affordLocked returns how many of n more instances fit the budget now, and makes room
// for the rest. A function that is larger than the budget can still run alone.
func (p *Pool) affordLocked(f *fleet, n int, now time.Time) int {
	if p.opts.Memory == 0 {
		return n
	}
	a := p.accountLocked(now)
	if lacking := p.evictLocked(int64(n)*f.footprint()-a.free-a.leaving, now); lacking > 0 && len(f.instances) == 0 {
		for key, r := range p.reserves {
			for ; key != f.environment() && len(r.warm) > 0 && lacking > 0; r.warm = slices.Delete(r.warm, 0, 1) {
				lacking -= r.warm[0].runtime.Memory()
				r.warm[0].stopLocked(0)
			}
		}
	}
	if fits := int(min(int64(n), a.free/f.footprint())); fits > 0 || a.working {
		return max(fits, 0)
	}
	return 1
}

// spareLocked returns how many of n more warm runtimes fit, leaving the headroom.
func (p *Pool) spareLocked(n int) int {
	if p.opts.Memory == 0 {
		return n
	}
	return int(max(0, min(int64(n), (p.accountLocked(time.Now()).free-p.opts.Memory/headroom)/leastFootprint)))
}

func (p *Pool) keepHeadroomLocked(now time.Time) {
	if p.opts.Memory > 0 {
		a := p.accountLocked(now)
		p.evictLocked(p.opts.Memory/headroom-a.free-a.leaving, now)
	}
}

// evictLocked retires idle instances, the least valuable first, until some memory is on its
// way back. It returns how much of that is still lacking. MinScale is never given up.
func (p *Pool) evictLocked(lacking int64, now time.Time) int64 {
	if lacking <= 0 {
		return 0
	}
	var idle []*instance
	for _, in := range p.instances {
		if in.state == ready && len(in.fleet.demands) == 0 && now.Sub(in.lastUsed) > 2*sweepInterval {
			idle = append(idle, in)
		}
	}
	values := make(map[*instance]float64, len(idle))
	for _, in := range idle {
		f := in.fleet
		values[in] = worth(f.loadTime, now.Sub(in.lastUsed), in.runtime.Memory(), f.count(ready) <= f.settings.retain)
	}
	slices.SortFunc(idle, func(a, b *instance) int { return cmp.Compare(values[a], values[b]) })
	for _, in := range idle {
		if lacking > 0 && in.fleet.count(ready) > in.fleet.settings.least {
			lacking -= in.runtime.Memory()
			p.opts.Note(in.fleet.version, in.runtime.Name(), "the instance was idle, and is stopped to stay within the server's --max-memory")
			in.reapLocked()
		}
	}
	return lacking
}
