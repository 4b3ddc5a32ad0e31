package pool

import (
	"cmp"
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/resource/store"
)

// This file shares out instances and memory when they run short: first between namespaces, and then
// between the functions of a namespace. Whoever has least is served first, and whoever has most gives way.

// A budget is a limit that all functions share, at one moment.
type budget struct {
	// flag is the server's flag that sets the limit.
	flag string
	// free is neither used nor promised.
	free int64
	// Retired instances will free the first amount in a moment, and the second once their requests have finished.
	freedSoon, freedLater int64
	// held is what an instance has, and cost is what one more instance of a fleet would take.
	held func(*instance) int64
	cost func(*fleet) int64
	// mayStopLastIdle is set if a function's last instance may be stopped as soon as it is idle.
	mayStopLastIdle bool
}

// countRetired adds what a retired instance will free. If the instance has only streams left, it can stay for an hour, and is not counted.
func (b *budget) countRetired(in *instance, now time.Time) {
	switch {
	case in.ctx.Err() != nil:
		b.freedSoon += b.held(in)
	case in.state != retiring || in.hasOnlyStreams(now):
	case in.evictedIdle:
		b.freedSoon += b.held(in)
	default:
		b.freedLater += b.held(in)
	}
}

// instanceBudgetLocked returns the state of Options.MaxInstances.
func (p *Pool) instanceBudgetLocked(now time.Time) budget {
	b := budget{
		flag: "max-instances", free: int64(p.opts.MaxInstances - len(p.instances)),
		held: func(*instance) int64 { return 1 }, cost: func(*fleet) int64 { return 1 },
	}
	for _, r := range p.reserves {
		b.free += int64(len(r.warm) - len(r.claims) - r.custom)
	}
	for _, in := range p.instances {
		b.countRetired(in, now)
	}
	return b
}

// usage is how much of a budget each namespace and each function has.
type usage struct {
	namespaces map[string]int64
	functions  map[store.Key]int64
}

func (f *fleet) function() store.Key { return store.Beside(f.version, f.version.Spec.FunctionName) }

func (u usage) add(f *fleet, amount int64) {
	u.namespaces[f.version.Namespace] += amount
	u.functions[f.function()] += amount
}

// lead is how much more a has than b. It compares their namespaces, or within a namespace their functions.
func (u usage) lead(a, b *fleet) int64 {
	if a.version.Namespace != b.version.Namespace {
		return u.namespaces[a.version.Namespace] - u.namespaces[b.version.Namespace]
	}
	return u.functions[a.function()] - u.functions[b.function()]
}

// usageLocked includes the instances that are starting, and leaves out retired instances that will soon end.
func (p *Pool) usageLocked(b budget, now time.Time) usage {
	u := usage{map[string]int64{}, map[store.Key]int64{}}
	for _, f := range p.fleets {
		u.add(f, int64(f.claims+f.custom)*b.cost(f))
		for _, in := range f.instances {
			if in.state != retiring || in.isKeptByStreams(now) {
				u.add(f, b.held(in))
			}
		}
	}
	return u
}

// grantWithinLocked returns how many of n more instances of a fleet fit in a budget now. It starts to make room for the rest.
func (p *Pool) grantWithinLocked(b budget, f *fleet, n int, now time.Time) int {
	cost := b.cost(f)
	if len(p.starved) == 0 && b.free >= int64(n)*cost {
		return n
	}
	u := p.usageLocked(b, now)
	for other, lacking := range p.starved {
		// Reserve capacity for each waiting fleet that uses less than f, up to the difference between them.
		if lead := u.lead(f, other); lead > 0 {
			b.free -= min(int64(lacking)*b.cost(other), max(lead, b.cost(other)))
		}
	}
	granted := int(min(max(b.free/cost, 0), int64(n)))

	// Room is made for one instance at a time, since each changes who is the largest user.
	u.add(f, int64(granted)*cost)
	expected := b.free + b.freedSoon - int64(granted)*cost
	for range n - granted {
		for expected < cost {
			victim := p.victimLocked(b, u, f, now)
			switch {
			case victim == nil:
				return granted
			case !victim.isIdle(now) && b.freedLater > 0: // wait for the instances that are already finishing their requests
				expected += b.freedLater
				b.freedLater = 0
			default:
				expected += p.evictLocked(b, u, victim, now)
			}
		}
		expected -= cost
		u.add(f, cost)
	}
	return granted
}

// isIdle reports whether an instance had no request at the last report, and none waits for it.
func (in *instance) isIdle(now time.Time) bool {
	return len(in.fleet.demands) == 0 && now.Sub(in.lastUsed) > 2*sweepInterval
}

// victimLocked chooses an instance to stop, or returns nil if all should stay.
// needy is the fleet that wants the room. It is nil if the room is only wanted as headroom.
func (p *Pool) victimLocked(b budget, u usage, needy *fleet, now time.Time) *instance {
	var candidates []*instance
	for _, f := range p.fleets {
		loaded := f.count(ready)
		for _, in := range f.instances {
			isUnfair := needy != nil && u.lead(f, needy) >= b.held(in)+b.cost(needy)
			mayStop := false
			switch {
			case in.isKeptByStreams(now):
				mayStop = isUnfair || (needy != nil && needy.count(ready)+needy.count(loading)+needy.claims+needy.custom == 0)
			case in.state != ready || f == needy || loaded <= f.settings.least:
			case in.isIdle(now):
				mayStop = isUnfair || loaded > 1 || b.mayStopLastIdle
			default: // a function that is in use keeps one instance, or it would at once start another
				mayStop = isUnfair && loaded > 1
			}
			if mayStop {
				candidates = append(candidates, in)
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(x, y *instance) int {
		return cmp.Or(
			cmp.Compare(x.protection(now), y.protection(now)),
			cmp.Compare(u.namespaces[y.fleet.version.Namespace], u.namespaces[x.fleet.version.Namespace]),
			cmp.Compare(u.functions[y.fleet.function()], u.functions[x.fleet.function()]),
			cmp.Compare(x.worth(now), y.worth(now)),
		)
	})
}

// protection ranks instances for stopping. Idle instances go first, then those that RetainPods keeps, then busy
// instances, and last those whose streams must be ended at once.
func (in *instance) protection(now time.Time) int {
	switch {
	case in.isKeptByStreams(now):
		return 3
	case !in.isIdle(now):
		return 2
	case in.fleet.count(ready) <= in.fleet.settings.retain:
		return 1
	}
	return 0
}

func (in *instance) worth(now time.Time) float64 {
	return worth(in.fleet.loadTime, now.Sub(in.lastUsed), in.runtime.Memory())
}

// evictLocked retires an instance, which finishes its requests first, and returns what that gives back.
func (p *Pool) evictLocked(b budget, u usage, in *instance, now time.Time) int64 {
	held := b.held(in)
	u.add(in.fleet, -held)
	if in.isKeptByStreams(now) {
		in.expireLocked()
		return held
	}
	why := "the instance was idle, and is stopped to stay within the server's --"
	if !in.isIdle(now) {
		why = "the instance stops after its requests, so that other functions get their share of the server's --"
	}
	p.opts.Note(in.fleet.version, in.runtime.Name(), why+b.flag)
	in.evictedIdle = in.isIdle(now)
	in.retireLocked()
	if !in.evictedIdle {
		in.deadline = in.requestsEndBy // streams get no extra time, since another function is waiting
	}
	return held
}

// allotLocked applies both budgets to a fleet that wants n more instances, and returns how many it may start now.
// The guaranteed ones are exempt from Options.MaxInstances. Until the fleet gets the rest, it counts as starved.
func (p *Pool) allotLocked(f *fleet, n, guaranteed int, now time.Time) int {
	delete(p.starved, f)
	if n <= 0 {
		return 0
	}
	granted := min(n, guaranteed)
	if granted < n {
		granted = max(granted, p.grantWithinLocked(p.instanceBudgetLocked(now), f, n, now))
	}
	if granted > 0 {
		granted = p.grantMemoryLocked(f, granted, now)
	}
	if granted < n {
		p.starved[f] = n - granted
	}
	return granted
}
