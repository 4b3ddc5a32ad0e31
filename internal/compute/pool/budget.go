package pool

import (
	"time"

	"github.com/stokefn/stoke/internal/resource/store"
)

// This file divides instances and memory fairly when the server runs short of them: first between namespaces, and then between
// the functions of a namespace. The smallest user gets new instances first, and the largest user has its instances evicted first.

// A budget is a snapshot of a limit that all functions share. Its amounts are instances for MaxInstances, and bytes for MaxMemory.
type budget struct {
	// flag is the name of the server's flag that sets the limit. It appears in log messages.
	flag string
	// free is the amount that is neither in use nor promised to a claim or a start. It is negative if the limit is exceeded.
	free int64
	// freedSoon is the amount held by instances that are stopping, or that were idle when they were evicted.
	freedSoon int64
	// freedLater is the amount held by retired instances that must first finish their requests.
	freedLater int64
	// heldBy returns the amount that an instance uses now.
	heldBy func(*instance) int64
	// costOf returns the amount that one more instance of a set would use.
	costOf func(*instanceSet) int64
	// mayEvictLastIdle is set if a version's only instance may be evicted whenever that instance is idle.
	mayEvictLastIdle bool
}

// countIfRetiring adds a retiring instance's amount to freedSoon or freedLater.
// It leaves out an instance that has only streams or background work left, because such an instance can keep running for a long time.
func (b *budget) countIfRetiring(inst *instance, now time.Time) {
	switch {
	case inst.finishesBackgroundWork && now.Sub(inst.stoppingSince) > shortGracePeriod:
		return
	case inst.isStopping():
		b.freedSoon += b.heldBy(inst)
	case inst.state != stateRetiring || inst.hasOnlyStreams(now):
		return
	case inst.wasEvictedIdle:
		b.freedSoon += b.heldBy(inst)
	default:
		b.freedLater += b.heldBy(inst)
	}
}

// instanceBudgetLocked returns the current budget for Options.MaxInstances.
func (p *Pool) instanceBudgetLocked(now time.Time) budget {
	b := budget{
		flag:   "max-instances",
		free:   int64(p.opts.MaxInstances),
		heldBy: (*instance).shareOfMaxInstances,
		costOf: func(*instanceSet) int64 { return 1 },
	}
	for _, wp := range p.warmPools {
		// Warm runtimes are in p.instances, but do not count against the limit. Claims and dedicated starts do count.
		b.free += int64(len(wp.runtimes) - len(wp.claims) - wp.dedicatedStarts)
	}
	for _, inst := range p.instances {
		b.free -= b.heldBy(inst)
		b.countIfRetiring(inst, now)
	}
	return b
}

// shareOfMaxInstances returns 0 for a frozen instance, which has a separate limit, and 1 for any other instance.
func (inst *instance) shareOfMaxInstances() int64 {
	if inst.isFrozen() {
		return 0
	}
	return 1
}

// usage records how much of a budget each namespace and each function uses.
type usage struct {
	byNamespace map[string]int64
	byFunction  map[store.Key]int64
}

// add adds an amount to the usage of an instance set's namespace and function.
func (u usage) add(set *instanceSet, amount int64) {
	u.byNamespace[set.version.Namespace] += amount
	u.byFunction[set.functionKey()] += amount
}

// difference returns how much more of the budget a's namespace uses than b's namespace.
// If both sets are in the same namespace, it compares their functions instead.
func (u usage) difference(a, b *instanceSet) int64 {
	if a.version.Namespace != b.version.Namespace {
		return u.byNamespace[a.version.Namespace] - u.byNamespace[b.version.Namespace]
	}
	return u.byFunction[a.functionKey()] - u.byFunction[b.functionKey()]
}

// usageLocked returns each namespace's and each function's use of a budget. It includes the runtimes that have been asked for.
// It leaves out frozen instances, which any function may evict. It also leaves out retiring instances, unless streams keep them running.
func (p *Pool) usageLocked(b budget, now time.Time) usage {
	used := usage{byNamespace: map[string]int64{}, byFunction: map[store.Key]int64{}}
	for _, set := range p.instanceSets {
		used.add(set, int64(set.awaitedRuntimes())*b.costOf(set))
		for _, inst := range set.instances {
			if (inst.state != stateRetiring && !inst.isFrozen()) || inst.isKeptByStreams(now) {
				used.add(set, b.heldBy(inst))
			}
		}
	}
	return used
}

// grantInstancesLocked returns how many of the wanted instances a set may start now, within both MaxInstances and MaxMemory.
// The first guaranteed instances are exempt from MaxInstances. The instances that are denied are recorded as the set's shortfall.
func (p *Pool) grantInstancesLocked(set *instanceSet, wanted, guaranteed int, now time.Time) int {
	delete(p.shortfalls, set)
	if wanted <= 0 {
		return 0
	}
	granted := min(wanted, guaranteed)
	if granted < wanted {
		withinLimit := p.grantFromBudgetLocked(p.instanceBudgetLocked(now), set, wanted, now)
		granted = max(granted, withinLimit)
	}
	if granted > 0 {
		granted = p.grantMemoryLocked(set, granted, now)
	}
	if granted < wanted {
		p.shortfalls[set] = wanted - granted
	}
	return granted
}

// grantFromBudgetLocked returns how many of the instances that a set wants fit in one budget now.
// It evicts other instances to make room for the instances that do not fit. A later call can grant that room.
func (p *Pool) grantFromBudgetLocked(b budget, set *instanceSet, wanted int, now time.Time) int {
	cost := b.costOf(set)
	if len(p.shortfalls) == 0 && b.free >= int64(wanted)*cost {
		return wanted
	}
	used := p.usageLocked(b, now)
	b.free -= p.amountOwedToSmallerUsersLocked(b, used, set)
	granted := int(min(max(b.free/cost, 0), int64(wanted)))

	b.free -= int64(granted) * cost
	used.add(set, int64(granted)*cost)
	p.makeRoomLocked(b, used, set, wanted-granted, now)
	return granted
}

// amountOwedToSmallerUsersLocked returns how much of a budget a set must leave for the sets that have a shortfall and use less.
// Each such set is owed its shortfall, up to the difference in usage between the two sets. It is owed at least one instance.
func (p *Pool) amountOwedToSmallerUsersLocked(b budget, used usage, set *instanceSet) int64 {
	var owed int64
	for other, shortfall := range p.shortfalls {
		difference := used.difference(set, other)
		if difference > 0 {
			cost := b.costOf(other)
			owed += min(int64(shortfall)*cost, max(difference, cost))
		}
	}
	return owed
}
