package pool

import (
	"slices"
	"time"
)

// absence is how long slots are kept for a dispatcher that is not connected.
const absence = 5 * time.Second

// A share is the slots of one instance that one dispatcher holds. Those that
// are recalled stay lent until they come back.
type share struct{ lent, recalled int }

func (s *share) kept() int { return s.lent - s.recalled }

func (in *instance) shareOf(s *Session) *share {
	if in.shares[s] == nil {
		in.shares[s] = &share{}
	}
	return in.shares[s]
}

// awaitAbsentLocked sets slots aside for whoever may connect and say that it holds them.
func (in *instance) awaitAbsentLocked(slots int) {
	in.absent, in.absentUntil = in.absent+slots, time.Now().Add(absence)
	if in.fleet.version.Spec.Snapshot.OnceOnly {
		in.retireLocked() // nobody may be left to say that it was used
	}
}

func (in *instance) lent() int {
	n := in.absent
	for _, share := range in.shares {
		n += share.lent
	}
	return n
}

func (in *instance) free() int {
	if in.state != ready {
		return 0
	}
	return in.fleet.settings.slots - in.lent()
}

func (in *instance) lendLocked(s *Session, slots int) {
	if slots <= 0 {
		return
	}
	in.shareOf(s).lent += slots
	version := in.fleet.version
	s.sendLocked(Loan{RefOf(version), in.runtime.Name(), in.runtime.Address(), slots, version.Spec.Snapshot.OnceOnly, in.justLoaded})
}

// recallLocked asks s for up to so many slots, and returns how many.
func (in *instance) recallLocked(s *Session, slots int) int {
	share := in.shares[s]
	if share == nil {
		return 0
	}
	if slots = min(slots, share.kept()); slots <= 0 {
		return 0
	}
	share.recalled += slots
	s.sendLocked(Recall{Version: RefOf(in.fleet.version), Instance: in.runtime.Name(), Slots: slots})
	return slots
}

func (in *instance) recallAllLocked() {
	for s, share := range in.shares {
		in.recallLocked(s, share.lent)
	}
}

func (in *instance) takeBackLocked(s *Session, slots int) {
	share := in.shareOf(s)
	share.lent, share.recalled = share.lent-slots, max(0, share.recalled-slots)
	if share.lent <= 0 {
		delete(in.shares, s)
	}
	in.stopIfReturnedLocked()
}

// spreadLocked lends what is left of a new instance evenly, so that its first
// request finds a slot without asking.
func (in *instance) spreadLocked() {
	sessions := slices.DeleteFunc(slices.Clone(in.fleet.pool.sessions), func(s *Session) bool { return s.guest })
	for i, s := range sessions {
		others := len(sessions) - i
		in.lendLocked(s, (in.free()+others-1)/others)
	}
}

// unmet is how many of a dispatcher's requests have no slot.
func (f *fleet) unmet(s *Session) int {
	slots := f.demands[s].Slots
	for _, in := range f.instances {
		if share := in.shares[s]; share != nil {
			slots -= share.lent
		}
	}
	return max(0, slots)
}

// held counts the slots of ready instances that s may keep, and those that are
// on their way back from anyone.
func (f *fleet) held(s *Session) (kept, returning int) {
	for _, in := range f.instances {
		if in.state != ready {
			continue
		}
		for holder, share := range in.shares {
			returning += share.recalled
			if holder == s {
				kept += share.kept()
			}
		}
	}
	return kept, returning
}

// lendLocked moves slots to the dispatchers that wait for them.
func (f *fleet) lendLocked() {
	for _, in := range f.instances {
		// There is an excess after requestsPerPod is lowered, or loans are relearnt.
		excess := -f.settings.slots
		for _, share := range in.shares {
			excess += share.kept()
		}
		for s := range in.shares {
			excess -= in.recallLocked(s, excess)
		}
	}

	for s := f.neediest(); s != nil; s = f.neediest() {
		unmet := f.unmet(s)
		for _, in := range f.instances {
			if free := in.free(); free > 0 && unmet > 0 {
				slots := min(free, unmet)
				if !s.guest {
					slots = max(slots, free/len(f.pool.sessions))
				}
				in.lendLocked(s, slots)
				unmet -= slots
			}
		}
		if unmet > 0 {
			f.recallForLocked(s, unmet)
			return
		}
	}
}

// neediest returns the waiting dispatcher that holds the fewest slots, or of
// equals the one that gave a slot up least recently.
func (f *fleet) neediest() *Session {
	var found *Session
	fewest := 0
	for _, s := range f.pool.sessions {
		if f.unmet(s) == 0 {
			continue
		}
		if kept, _ := f.held(s); found == nil || kept < fewest || (kept == fewest && s.yielded < found.yielded) {
			found, fewest = s, kept
		}
	}
	return found
}

// recallForLocked asks other dispatchers for slots on behalf of one that waits.
// One with no queue gives half of its own. One that waits too gives only to
// even things out, or to take turns with a single slot.
func (f *fleet) recallForLocked(needy *Session, unmet int) {
	has, returning := f.held(needy)
	unmet -= returning
	for _, s := range f.pool.sessions {
		if s == needy || unmet <= 0 {
			continue
		}
		kept, _ := f.held(s)
		give := (kept + 1) / 2
		if f.unmet(s) > 0 && has+returning > 0 {
			give = (kept - has - returning) / 2
		}
		give = min(give, unmet)
		for _, in := range f.instances {
			if n := in.recallLocked(s, give); n > 0 {
				give, unmet = give-n, unmet-n
				f.pool.yields++
				s.yielded = f.pool.yields
			}
		}
	}
}
