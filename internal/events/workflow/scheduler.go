package workflow

import (
	"context"
	"time"

	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

// This file decides when a run gets an execution. It keeps one time for each workflow, and nothing for a run that waits.
// Each workflow has its own limit on executions, so one workflow's backlog delays no other workflow.

const (
	// scanPause is the shortest time between two readings of the due runs.
	scanPause = 2 * time.Millisecond
	// rescanInterval is how often every workflow's due runs are read in any case.
	// That finds a run whose commit seemed to fail, and that makes up for changes of the system's clock.
	rescanInterval = 30 * time.Second
	// outagePause is how long a run waits after the database has failed.
	outagePause = time.Second
	// maxOvertaking is how long a run may be overdue before newer runs must wait behind it.
	maxOvertaking = 100 * time.Millisecond
)

// A schedule is what the scheduler knows about one workflow.
type schedule struct {
	// due is no later than the due time of any run that has no execution. It is zero if no such run has a due time.
	due            time.Time
	executionCount int
}

// earliest returns the earlier of two times. A zero time stands for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// isDue reports whether a time has come. A zero time never comes.
func isDue(due, now time.Time) bool { return !due.IsZero() && !due.After(now) }

func (e *Engine) runScheduler(ctx context.Context) {
	var nextRescan time.Time
	for retry.Sleep(ctx, scanPause) {
		if now := time.Now(); !now.Before(nextRescan) {
			nextRescan = now.Add(rescanInterval)
			for program := range runstore.CountRunning(e.DB) {
				e.scheduleAt(program.Workflow, now)
			}
		}
		workflows, nextDue := e.takeDueWorkflows()
		for _, workflow := range workflows {
			e.launchDueRuns(ctx, workflow)
		}
		if len(workflows) > 0 {
			continue
		}
		select {
		case <-time.After(max(time.Until(earliest(nextDue, nextRescan)), time.Microsecond)):
		case <-e.scheduleChanged:
		case <-ctx.Done():
		}
	}
}

// takeDueWorkflows returns the workflows that have a due run and room for it, and clears their due times.
// It also returns the earliest due time that is still to come.
func (e *Engine) takeDueWorkflows() (workflows []store.Key, nextDue time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for workflow, s := range e.schedules {
		switch {
		case s.due.IsZero() && s.executionCount == 0:
			delete(e.schedules, workflow)
		case !isDue(s.due, now):
			nextDue = earliest(nextDue, s.due)
		case e.hasRoom(s):
			s.due = time.Time{}
			workflows = append(workflows, workflow)
		}
	}
	return workflows, nextDue
}

func (e *Engine) hasRoom(s *schedule) bool { return int64(s.executionCount) < e.Limits.ActiveRuns.Max }

func (e *Engine) launchDueRuns(ctx context.Context, workflow store.Key) {
	now := time.Now()
	// The runs that are executing are due too, so the list must be long enough to hold them all.
	ids, next, err := runstore.ListDue(e.reader(ctx), workflow, now, int(e.Limits.ActiveRuns.Max))
	if err != nil {
		e.warn(ctx, "cannot read the workflow runs that are due; trying again", err)
		next = now.Add(outagePause)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.scheduleLocked(workflow)
	s.due = earliest(s.due, next)
	for _, id := range ids {
		key := store.Key{Namespace: workflow.Namespace, Name: id}
		if !e.hasRoom(s) {
			s.due = earliest(s.due, now.Add(-maxOvertaking))
		} else if e.executions[key] == nil {
			e.launchLocked(e.newExecution(key, workflow))
		}
	}
}

func (e *Engine) scheduleLocked(workflow store.Key) *schedule {
	if e.schedules[workflow] == nil {
		e.schedules[workflow] = &schedule{}
	}
	return e.schedules[workflow]
}

// scheduleAt makes the scheduler look at a workflow's runs no later than a time.
func (e *Engine) scheduleAt(workflow store.Key, due time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.scheduleAtLocked(workflow, due)
}

func (e *Engine) scheduleAtLocked(workflow store.Key, due time.Time) {
	s := e.scheduleLocked(workflow)
	before := s.due
	s.due = earliest(s.due, due)
	if !s.due.Equal(before) || isDue(s.due, time.Now()) {
		notify(e.scheduleChanged)
	}
}

// wake is called after the commit that has made a run due. x is a new execution for the run.
// If the run has an execution already, that execution gets the received event, which may be nil.
func (e *Engine) wake(x *execution, received *receivedEvent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if current := e.executions[x.key]; current != nil {
		current.mail.post(wakeUp{workflow: x.workflow, received: received})
		return
	}
	now := time.Now()
	s := e.scheduleLocked(x.workflow)
	if e.hasRoom(s) && !isDue(s.due, now.Add(-maxOvertaking)) {
		e.launchLocked(x)
		return
	}
	e.scheduleAtLocked(x.workflow, now)
}

func (e *Engine) launchLocked(x *execution) {
	ctx := e.runCtx
	if ctx == nil {
		return
	}
	e.executions[x.key] = x
	e.scheduleLocked(x.workflow).executionCount++
	e.workers.Go(func() {
		due, err := x.execute(ctx)
		if err != nil {
			e.warn(ctx, "a workflow run is interrupted; it will go on from its last stored step", err)
			due = time.Now().Add(outagePause)
			retry.Sleep(ctx, outagePause) // The run is still due, so only its execution keeps it from starting again at once.
		}
		e.removeExecution(x, due)
	})
}

// removeExecution forgets an execution that has ended. due is when its run must wake again, or zero.
func (e *Engine) removeExecution(x *execution, due time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.executions, x.key)
	e.scheduleLocked(x.workflow).executionCount--
	e.scheduleAtLocked(x.workflow, due)
	for _, item := range x.mail.take() {
		if missed, isWakeUp := item.(wakeUp); isWakeUp {
			e.scheduleAtLocked(missed.workflow, time.Now())
		}
	}
}
