package pool

import (
	"cmp"
	"slices"
	"time"
)

// An evictionClass ranks instances for eviction. The instances of a lower class are evicted first.
type evictionClass int

const (
	classFrozen evictionClass = iota
	classIdle
	classRetained  // idle, but kept by the function's RetainPods
	classBusy      // serving requests, which the instance finishes before it stops
	classStreaming // retired and serving only streams, which an eviction ends at once
)

func (inst *instance) evictionClass(now time.Time) evictionClass {
	switch {
	case inst.isFrozen():
		return classFrozen
	case inst.isKeptByStreams(now):
		return classStreaming
	case !inst.isIdle(now):
		return classBusy
	case inst.set.count(stateReady) <= inst.set.settings.retainedInstances:
		return classRetained
	}
	return classIdle
}

// isIdle reports whether no dispatcher has reported a recent use of the instance, and no request is waiting for the instance's version.
func (inst *instance) isIdle(now time.Time) bool {
	return len(inst.set.demands) == 0 && now.Sub(inst.lastUsedAt) > minIdleTime
}

func (inst *instance) keepValue(now time.Time) float64 {
	return keepValue(inst.set.loadTime, now.Sub(inst.lastUsedAt), inst.runtime.Memory())
}

// makeRoomLocked evicts instances until a budget is expected to have room for the requester's missing instances.
// It stops early if no more instances may be evicted.
func (p *Pool) makeRoomLocked(b budget, used usage, requester *instanceSet, missing int, now time.Time) {
	cost := b.costOf(requester)
	expectedFree := b.free + b.freedSoon
	// Room is made for one instance at a time, because each step can change which namespace or function is the largest user.
	for range missing {
		for expectedFree < cost {
			victim := p.chooseVictimLocked(b, used, requester, now)
			switch {
			case victim == nil:
				return
			case !victim.isIdle(now) && b.freedLater > 0:
				// Before evicting a busy instance, count on the retired instances that are already finishing their requests.
				expectedFree += b.freedLater
				b.freedLater = 0
			default:
				expectedFree += p.evictLocked(b, used, victim, now)
			}
		}
		expectedFree -= cost
		used.add(requester, cost)
	}
}

// chooseVictimLocked returns the instance to evict next, or nil if no instance may be evicted.
// requester is the instance set that needs the room. It is nil if the room is needed only as headroom.
func (p *Pool) chooseVictimLocked(b budget, used usage, requester *instanceSet, now time.Time) *instance {
	var candidates []*instance
	for _, set := range p.instanceSets {
		candidates = append(candidates, set.evictionCandidates(b, used, requester, now)...)
	}
	if len(candidates) == 0 {
		return nil
	}
	// Within the lowest class, choose the largest namespace, then its largest function, then the instance that is least worth keeping.
	return slices.MinFunc(candidates, func(x, y *instance) int {
		if x.isFrozen() && y.isFrozen() {
			return cmp.Compare(x.keepValue(now), y.keepValue(now)) // Frozen instances are in nobody's share.
		}
		return cmp.Or(
			cmp.Compare(x.evictionClass(now), y.evictionClass(now)),
			cmp.Compare(used.byNamespace[y.set.version.Namespace], used.byNamespace[x.set.version.Namespace]),
			cmp.Compare(used.byFunction[y.set.functionKey()], used.byFunction[x.set.functionKey()]),
			cmp.Compare(x.keepValue(now), y.keepValue(now)),
		)
	})
}

// evictionCandidates returns the set's instances that may be evicted to make room for requester, or for headroom if requester is nil.
func (set *instanceSet) evictionCandidates(b budget, used usage, requester *instanceSet, now time.Time) []*instance {
	var candidates []*instance
	ready := set.count(stateReady)
	for _, inst := range set.instances {
		// The set is over its fair share if it would still use at least as much as the requester after the exchange.
		isOverFairShare := requester != nil && used.difference(set, requester) >= b.heldBy(inst)+b.costOf(requester)
		var mayEvict bool
		switch {
		case inst.isFrozen():
			mayEvict = b.heldBy(inst) > 0
		case inst.isKeptByStreams(now):
			mayEvict = isOverFairShare || (requester != nil && requester.lacksFirstInstance())
		case inst.state != stateReady || set == requester || ready <= set.settings.minInstances:
			mayEvict = false
		case inst.isIdle(now):
			mayEvict = isOverFairShare || ready > 1 || b.mayEvictLastIdle || inst.isPastIdleTimeout(now)
		default:
			// A version that is in use keeps its last instance. Otherwise it would start another instance at once.
			mayEvict = isOverFairShare && ready > 1
		}
		if mayEvict {
			candidates = append(candidates, inst)
		}
	}
	return candidates
}

// lacksFirstInstance reports whether the set has no ready or loading instance, and is not waiting for a runtime.
func (set *instanceSet) lacksFirstInstance() bool {
	return set.count(stateReady)+set.count(stateLoading)+set.awaitedRuntimes() == 0
}

// evictLocked retires an instance to make room in a budget, and returns the amount that the instance will free.
// The instance first finishes its requests. If it has only streams left, it is stopped at once.
func (p *Pool) evictLocked(b budget, used usage, inst *instance, now time.Time) int64 {
	amount := b.heldBy(inst)
	if !inst.isFrozen() {
		used.add(inst.set, -amount)
	}
	if inst.isKeptByStreams(now) {
		inst.expireLocked()
		return amount
	}

	isIdle := inst.isIdle(now)
	message := "the instance stops after its requests, so that other functions get their share of the server's --" + b.flag
	if isIdle {
		message = "the instance was idle, and is stopped to stay within the server's --" + b.flag
	}
	inst.logLine(message)
	inst.wasEvictedIdle = isIdle
	inst.retireLocked()
	if !isIdle {
		// Another function is waiting for the room, so streams get no more time than other requests.
		inst.stopDeadline = inst.requestsDeadline
	}
	return amount
}
