package pool

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// This file suspends a version's last idle instance, and wakes that instance for the next request.
//
//  1. A sweep finds the instance idle, and recalls its slots. The instance is then in stateSuspending.
//  2. Once the slots are back, the runtime's goroutine waits for any background work, and freezes the runtime (stateSuspended).
//  3. A request, or a stop, ends the suspension. The goroutine thaws the runtime, and the instance is ready again or stops.
//
// "Suspend" and "wake" name the whole of these steps. "Freeze" and "thaw" name what the driver does to the runtime's processes.
// A request can end the suspension at any step. suspendedcache.go decides which suspended instances the server has room for.

// A suspension is one period in which an instance is being suspended, is frozen, or is being thawed.
type suspension struct {
	// ctx ends when the instance is needed again, or is asked to stop.
	ctx context.Context
	end context.CancelFunc
	// slotsReturned is closed once no dispatcher can send the instance a request.
	slotsReturned    chan struct{}
	hasSlotsReturned bool
}

// canSuspend reports whether the instance's runtime can be frozen. On Kubernetes no runtime can.
func (inst *instance) canSuspend() bool {
	runtime, isSuspender := inst.runtime.(Suspender)
	return isSuspender && runtime.CanSuspend()
}

// isWaking reports whether the instance's suspension has been ended, so that the instance will be ready in a moment.
func (inst *instance) isWaking() bool {
	return inst.suspension != nil && inst.suspension.ctx.Err() != nil && inst.state != stateRetiring
}

// isFrozen reports whether the instance is suspended, and nothing has asked for it yet.
func (inst *instance) isFrozen() bool { return inst.state == stateSuspended && !inst.isWaking() }

// findInSuspension returns the set's instance that is being suspended, is suspended or is waking. It returns nil if there is none.
func (set *instanceSet) findInSuspension() *instance {
	for _, inst := range set.instances {
		if inst.state == stateSuspending || inst.state == stateSuspended {
			return inst
		}
	}
	return nil
}

// isWorthKeeping reports whether the set's last instance should outlast its idle timeout.
// A version that neither serves nor is pinned gets no more requests, so its instance is not worth keeping.
func (set *instanceSet) isWorthKeeping() bool {
	if set.settings.maxExtraIdleTime == 0 || set.loadTime < minSlowLoadTime {
		return false
	}
	return set.settings.isServing || set.isPinned()
}

// beginSuspensionLocked recalls the instance's slots, and passes a new suspension to the runtime's goroutine.
func (inst *instance) beginSuspensionLocked() {
	ctx, end := context.WithCancel(inst.ctx)
	inst.suspension = &suspension{ctx: ctx, end: end, slotsReturned: make(chan struct{})}
	inst.state = stateSuspending
	// This send cannot block. An instance is ready only after its goroutine has finished with the previous suspension.
	inst.suspensions <- inst.suspension
	inst.recallAllLocked()
	inst.suspendIfDrainedLocked()
}

// suspendIfDrainedLocked lets a suspension go on if all of the instance's slots are back.
func (inst *instance) suspendIfDrainedLocked() {
	if inst.state != stateSuspending || inst.lentSlots() > 0 || inst.suspension.hasSlotsReturned {
		return
	}
	inst.suspension.hasSlotsReturned = true
	close(inst.suspension.slotsReturned)
}

// wakeIfNeededLocked ends the suspension of the set's instance if a caller is waiting, or if the set must keep an instance ready.
func (set *instanceSet) wakeIfNeededLocked() {
	inst := set.findInSuspension()
	if inst != nil && set.needsReadyInstance() {
		inst.suspension.end()
	}
}

// runSuspension runs on the runtime's goroutine. It returns once the runtime is no longer frozen, or has exited.
func (p *Pool) runSuspension(inst *instance, s *suspension) {
	defer s.end()
	runtime := inst.runtime.(Suspender)
	select {
	case <-s.slotsReturned:
	case <-s.ctx.Done():
	case <-inst.runtime.Done():
		return
	}

	ctx, cancel := context.WithTimeout(s.ctx, maxBackgroundWork)
	defer cancel()
	if err := runtime.Suspend(ctx); err != nil {
		p.endUnfrozenSuspension(inst, s, err)
		return
	}
	p.markSuspended(inst)

	select {
	case <-s.ctx.Done():
	case <-inst.runtime.Done():
		_ = runtime.Resume() // This releases what Suspend holds. The caller reports the exit.
		return
	}
	began := time.Now()
	err := runtime.Resume()
	p.resumeFinished(inst, time.Since(began), err)
}

// endUnfrozenSuspension ends a suspension that was cancelled, or failed, before the instance was frozen.
// The instance is ready again if it is needed, and otherwise it stops.
func (p *Pool) endUnfrozenSuspension(inst *instance, s *suspension, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	inst.suspension = nil
	switch {
	case inst.state == stateRetiring:
		return
	case s.ctx.Err() != nil:
		inst.markReadyLocked()
	case errors.Is(err, context.DeadlineExceeded):
		inst.logLine(backgroundWorkLimitMessage)
		inst.stopLocked(inst.warmPool.gracePeriod())
	default:
		inst.logLine(fmt.Sprintf("the idle instance is stopped, because it cannot be suspended: %v", err))
		inst.retireLocked()
	}
	inst.set.reconcileLocked()
}

func (p *Pool) markSuspended(inst *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if inst.state == stateSuspending {
		inst.state = stateSuspended
		inst.suspendedAt = time.Now()
	}
}

// resumeFinished handles an instance that has been thawed. If err is set, the instance is stopped, and waiting requests get a new instance.
func (p *Pool) resumeFinished(inst *instance, took time.Duration, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	inst.suspension = nil
	set := inst.set
	switch {
	case inst.state == stateRetiring:
		return
	case err != nil:
		inst.logLine(fmt.Sprintf("the suspended instance is replaced, because %v", err))
		// The replacement must not wait for this instance's shutdown handlers, even if the version may have only one instance.
		inst.isSuperseded = true
		inst.retireLocked()
	default:
		inst.markReadyLocked()
		if len(set.demands) > 0 {
			p.opts.OnWakeUp(set.version, took)
		}
	}
	set.reconcileLocked()
}
