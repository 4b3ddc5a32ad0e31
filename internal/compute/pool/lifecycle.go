package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// This file holds the goroutine that each runtime has. The goroutine starts the runtime, waits until the runtime is assigned
// to an instance set, loads the version, runs each suspension, and finally stops the runtime. It takes the pool's mutex only between those steps.

// A startRequest describes a runtime to start.
type startRequest struct {
	warmPool *warmPool
	// env is a copy of the pointer in warmPool.env, which may be read only with the pool's mutex held.
	env *v1.Environment
	// dedicatedTo and workload are set for a dedicated runtime, and are nil for a warm runtime.
	dedicatedTo *instanceSet
	workload    *Workload
}

// launchRuntimeLocked starts a runtime on a new goroutine, which supervises the runtime until it exits.
// If dedicatedTo is nil, the runtime is a warm runtime for wp. Otherwise it is a dedicated runtime for that instance set.
func (p *Pool) launchRuntimeLocked(wp *warmPool, dedicatedTo *instanceSet) {
	request := startRequest{warmPool: wp, env: wp.env, dedicatedTo: dedicatedTo}
	// The start is cancelled if the warm pool closes. A dedicated runtime's start is also cancelled if its version is deleted.
	ctx, cancel := context.WithCancel(wp.ctx)
	stopWatchingSet := func() bool { return false }
	if dedicatedTo != nil {
		request.workload = new(dedicatedTo.workload())
		stopWatchingSet = context.AfterFunc(dedicatedTo.ctx, cancel)
	}
	p.runtimeGoroutines.Go(func() {
		inst := p.startRuntime(ctx, request)
		stopWatchingSet()
		cancel()
		if inst != nil {
			p.loadWhenAssigned(inst)
			p.awaitExit(inst)
		}
	})
}

// startRuntime starts a runtime, and passes the result to the warm pool or instance set that asked for the runtime.
// It returns nil if the start failed.
func (p *Pool) startRuntime(ctx context.Context, request startRequest) *instance {
	timeout := p.driver.StartTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not accept connections within %v", timeout))
	defer cancel()
	hooks := StartHooks{
		ReportDelay: func(reason string) { p.reportStartDelay(request, reason) },
		IsUrgent:    func() bool { return p.isStartUrgent(request) },
	}
	began := time.Now()
	runtime, err := p.driver.Start(ctx, request.env, request.workload, hooks)

	p.mu.Lock()
	defer p.mu.Unlock()
	var inst *instance
	if err == nil {
		inst = p.addInstanceLocked(runtime, request.warmPool, time.Now())
	}
	if request.dedicatedTo != nil {
		request.dedicatedTo.dedicatedStartFinishedLocked(request.warmPool, inst, *request.workload, err)
	} else {
		request.warmPool.startFinishedLocked(inst, time.Since(began), err)
	}
	return inst
}

// isStartUrgent reports whether an instance set is waiting for the runtime that is being started.
func (p *Pool) isStartUrgent(request startRequest) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return request.dedicatedTo != nil || len(request.warmPool.claims) > 0
}

// reportStartDelay shows the reason for a slow start in the health of each version that waits for the runtime.
// For a warm runtime, it also shows the reason in the environment's status.
func (p *Pool) reportStartDelay(request startRequest, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiting := []*instanceSet{request.dedicatedTo}
	if request.dedicatedTo == nil {
		wp := request.warmPool
		waiting = wp.claims
		wp.delayReason = reason
		p.enqueueEnvironment(wp.env)
	}
	message := "an instance is slow to start: " + reason
	for _, set := range waiting {
		if set.health.Message != message {
			set.reportProblemLocked(nil, v1.ReasonStartDelayed, message)
		}
	}
}

// loadWhenAssigned waits until a runtime is assigned to an instance set, and then loads the set's version.
// It returns early if the runtime is asked to stop, or exits, before it is assigned.
func (p *Pool) loadWhenAssigned(inst *instance) {
	select {
	case <-inst.assigned:
		p.loadWorkload(inst)
	case <-inst.ctx.Done():
	case <-inst.runtime.Done():
	}
}

// loadWorkload loads an instance's workload into its runtime, and passes the result to the instance's set.
func (p *Pool) loadWorkload(inst *instance) {
	set := inst.set
	p.mu.Lock()
	timeout := set.settings.loadTimeout
	workload := inst.workload
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(inst.ctx, timeout)
	defer cancel()
	began := time.Now()
	report, err := inst.runtime.Load(ctx, workload)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		const advice = "a script that runs its own server needs --command, and a command must listen on $PORT"
		err = &CodeError{Message: fmt.Sprintf("the code did not finish loading within SpecializationTimeout (%v); %s", timeout, advice)}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		set.report = report
	}
	// The result is ignored if the instance was retired during the load.
	if inst.state == stateLoading {
		set.loadFinishedLocked(inst, time.Since(began), err)
	}
}

// awaitExit waits until a runtime exits, and then removes the runtime from the pool.
// Meanwhile it runs the instance's suspensions, and stops the runtime if stopLocked is called.
func (p *Pool) awaitExit(inst *instance) {
	defer p.removeInstance(inst)
	for {
		select {
		case s := <-inst.suspensions:
			p.runSuspension(inst, s)
		case <-inst.ctx.Done():
			p.stopRuntime(inst)
			return
		case <-inst.runtime.Done():
			return
		}
	}
}

func (p *Pool) stopRuntime(inst *instance) {
	if inst.finishesBackgroundWork {
		p.awaitBackgroundWork(inst)
	}
	ctx, cancel := context.WithTimeout(p.killCtx, inst.gracePeriod)
	defer cancel()
	inst.runtime.Stop(ctx)
}

// maxBackgroundWork is how long an instance that is no longer needed is kept for the work that it has passed to waitUntil.
const maxBackgroundWork = 15 * time.Minute

var backgroundWorkLimitMessage = fmt.Sprintf(
	"work that was passed to waitUntil has kept the instance for %v, which is the limit, so the instance is being stopped", maxBackgroundWork)

// awaitBackgroundWork keeps a stopping instance until its background work has ended, or until the pool shuts down.
func (p *Pool) awaitBackgroundWork(inst *instance) {
	ctx, cancel := context.WithTimeout(p.openCtx, maxBackgroundWork)
	defer cancel()
	inst.runtime.AwaitBackgroundWork(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	inst.finishesBackgroundWork = false
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		inst.logLine(backgroundWorkLimitMessage)
	}
}

// removeInstance removes a runtime that has exited from the pool, and from its instance set or warm pool.
func (p *Pool) removeInstance(inst *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	lastState := inst.state
	exitReason := inst.runtime.ExitReason()
	inst.stopLocked(0)
	delete(p.instances, inst.runtime.Name())
	switch {
	case inst.set != nil:
		inst.set.instanceEndedLocked(inst, lastState, exitReason)
	case lastState == stateWarm:
		inst.warmPool.runtimeExitedLocked(inst, errors.New("a warm runtime "+exitReason))
	}
}
