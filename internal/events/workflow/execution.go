package workflow

import (
	"context"
	"sync/atomic"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// saveDelay is how long an event that is not a result may wait for a commit. Most such events share the commit of the next result.
	saveDelay = 100 * time.Millisecond
	// An idle program keeps its session for a while, since its next result may be near and a replay costs more.
	// It does so for maxIdleForWait if it waits for a timer or a child run, and for maxIdleForCall if it waits for a function.
	maxIdleForWait = time.Second
	maxIdleForCall = 10 * time.Second
)

// An execution takes one run forward, in a goroutine of its own, until the run has ended or has only to wait.
type execution struct {
	*Engine
	// key is the run's namespace and id.
	key, workflow store.Key
	mail          mailbox
	// isRunning is set while the run is known to have the phase Running. Other goroutines read it.
	isRunning atomic.Bool

	// ctx ends when the server stops, or the execution ends. Nothing new begins after that.
	ctx context.Context
	// row and history are nil until the run is loaded. history includes the events that are unsaved.
	row     *runstore.Run
	history *history.History
	journal

	// session is nil between sessions.
	session *session
	// calls holds the numbers of the steps whose calls are in flight.
	calls map[int]bool
	// ending is the event that will end the run, once that is known.
	ending *v1.RunEvent
	losses lossCount
}

func (e *Engine) newExecution(key, workflow store.Key) *execution {
	return &execution{Engine: e, key: key, workflow: workflow, mail: mailbox{hasItems: make(chan struct{}, 1)}, calls: map[int]bool{}}
}

// execute returns when the run is next due, which is zero if the run has ended or waits only for events from outside.
// After an error, the stored run is still due.
func (x *execution) execute(ctx context.Context) (due time.Time, err error) {
	var cancel context.CancelFunc
	x.ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	defer x.closeSession()

	isResumed := x.history == nil
	if isResumed {
		if err := x.load(); err != nil || x.row == nil {
			return time.Time{}, err
		}
		// The scheduler's list of due runs may have been out of date.
		if !isDue(x.row.Due, time.Now()) {
			return x.row.Due, nil
		}
		if err := x.resume(); err != nil {
			return time.Time{}, err
		}
	}
	x.isRunning.Store(true)

	for {
		pause, err := x.runSession()
		switch {
		case err != nil:
			return time.Time{}, err
		case x.ending != nil:
			return time.Time{}, x.finish()
		case len(x.calls) == 0 && !pause.keepsExecution:
			return pause.until, x.suspend(pause)
		}
		if err := x.save(); err != nil {
			return time.Time{}, err
		}
		if err := x.awaitNextSession(pause.until); err != nil {
			return time.Time{}, err
		}
	}
}

// A pause is the time between two sessions.
type pause struct {
	// until is when the next session is due. It is zero if only an event from outside calls for a session.
	until time.Time
	// reason says what the run waits for.
	reason string
	// keepsExecution is set if the execution must outlast the pause, because it counts the sessions that it has lost.
	keepsExecution bool
}

// runSession replays the program, and takes it as far as it can go. It returns once the run's ending is known, or the session is over.
func (x *execution) runSession() (pause, error) {
	x.readMail()
	x.checkForEnding()
	if x.ending != nil || x.isStopping() {
		return pause{until: time.Now()}, nil
	}
	if err := x.openSession(); err != nil || x.session == nil {
		return pause{}, err
	}
	defer x.closeSession()
	for {
		now := time.Now()
		x.checkForEnding()
		x.advance(now)
		if x.isOver() {
			return pause{}, nil
		}
		if x.session.hasEnded {
			return x.handleLostSession(), nil
		}
		if x.mustSave(now) {
			if err := x.save(); err != nil {
				return pause{}, err
			}
		}
		x.session.send(x.history, x.stepThatMayStart())
		if isDue(x.keepsSessionUntil(now), now) {
			return x.pauseAfterIdleSession(now), nil
		}
		if err := x.awaitMail(x.nextCheck(now)); err != nil {
			return pause{}, err
		}
		x.readMail()
	}
}

func (x *execution) isStopping() bool { return x.ctx.Err() != nil }

// checkForEnding ends a run that has been cancelled by force, is a cancelled state machine, or is past its deadline.
func (x *execution) checkForEnding() {
	h := x.history
	switch {
	case h.IsCancelForced || (h.IsCancelRequested && h.Spec != nil):
		x.ending = &v1.RunEvent{Type: v1.EventRunCancelled, RunError: cancellation}
	case isDue(h.Deadline, time.Now()):
		x.endWith(v1.EventRunTimedOut, newError(v1.ErrorTimeout, "the run has not ended within the workflow's timeout"))
	}
}

// endWith sets the run's ending, unless it has one.
func (x *execution) endWith(eventType string, failure v1.RunError) {
	if x.ending == nil {
		x.ending = &v1.RunEvent{Type: eventType, RunError: failure}
	}
}

func (x *execution) fail(errorType, format string, args ...any) {
	x.endWith(v1.EventRunFailed, newError(errorType, format, args...))
}

// isOver reports whether the run can end now. A run that fails first stores the results of the attempts that its code is making,
// so that a retry does not repeat those steps.
func (x *execution) isOver() bool {
	if x.ending == nil {
		return false
	}
	return x.ending.Type != v1.EventRunFailed || len(x.session.attempts) == 0 || x.session.hasEnded
}

// advance does what is due for the pending steps.
func (x *execution) advance(now time.Time) {
	if x.ending != nil || x.session.hasEnded {
		return
	}
	// Nothing may happen until the replay has shown that the program still takes the recorded steps.
	if !x.isReplayed() {
		x.checkReplayIsNotStuck(now)
		return
	}
	x.beginAttempts(now)
	if !x.isIdle() {
		return
	}
	if len(x.history.Pending) == 0 {
		x.fail(v1.ErrorInvalidStep, "the workflow waits, but has no step in progress")
		return
	}
	x.endWaits(now)
}

// isReplayed reports whether the program has reached every step that the history has.
func (x *execution) isReplayed() bool { return len(x.session.steps) == len(x.history.Steps) }

// isIdle reports whether the program has acted on every result, and waits for more.
func (x *execution) isIdle() bool {
	return !x.session.idleSince.IsZero() && x.session.resultCount == len(x.history.Results)
}

// keepsSessionUntil returns when the session is closed unless something happens. It is zero if the program is at work.
func (x *execution) keepsSessionUntil(now time.Time) time.Time {
	if x.ending != nil || !x.isIdle() || !x.isReplayed() || len(x.session.attempts) > 0 {
		return time.Time{}
	}
	idleSince := x.session.idleSince
	switch {
	case x.isStopping():
		return idleSince
	case len(x.calls) > 0:
		return idleSince.Add(maxIdleForCall)
	case x.hasPendingChild() || isDue(x.nextStepDue(now), idleSince.Add(maxIdleForWait)):
		return idleSince.Add(maxIdleForWait + time.Millisecond)
	}
	return idleSince
}

// nextStepDue returns the first time after now at which a step is due, or zero.
func (x *execution) nextStepDue(now time.Time) time.Time {
	var next time.Time
	for _, step := range x.history.Pending {
		if step.Due.After(now) {
			next = earliest(next, step.Due)
		}
	}
	return next
}

// nextCheck returns when the session's loop must run again even if no mail comes, or zero.
func (x *execution) nextCheck(now time.Time) time.Time {
	next := earliest(x.saveDue(), x.keepsSessionUntil(now))
	if x.ending != nil {
		return next
	}
	if !x.isReplayed() {
		next = earliest(next, x.replayDeadline())
	}
	return earliest(next, earliest(x.nextStepDue(now), x.history.Deadline))
}

func (x *execution) pauseAfterIdleSession(now time.Time) pause {
	if x.isStopping() {
		return pause{until: now}
	}
	awaited := x.session.awaitedSteps(x.history)
	return pause{until: earliest(x.nextStepDue(now), x.history.Deadline), reason: x.history.DescribeWaits(awaited)}
}

// awaitMail waits until the mailbox may have items, a time has come, or the server begins to stop. The time may be zero.
func (x *execution) awaitMail(until time.Time) error {
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(max(time.Until(until), time.Microsecond))
	}
	stopping := x.ctx.Done()
	if x.isStopping() {
		stopping = nil
	}
	select {
	case <-x.mail.hasItems:
	case <-timeout:
	case <-stopping:
	case <-x.inFlightCtx.Done():
	}
	return x.inFlightCtx.Err()
}

// awaitNextSession waits between two sessions, until there is a reason for the next session.
func (x *execution) awaitNextSession(until time.Time) error {
	for {
		if x.isStopping() {
			if len(x.calls) == 0 {
				return nil
			}
			until = time.Time{}
		}
		if err := x.awaitMail(until); err != nil {
			return err
		}
		if x.readMail() || isDue(until, time.Now()) {
			return nil
		}
	}
}

// readMail acts on the items in the mailbox. It reports whether any of them was an event from outside, or the end of a call.
func (x *execution) readMail() (needsSession bool) {
	for _, item := range x.mail.take() {
		switch item := item.(type) {
		case programMessage:
			if item.session == x.session {
				x.handleMessage(&item.Message)
			}
		case sessionEnd:
			item.session.hasEnded = true
			item.session.err = item.err
		case callEnd:
			x.handleCallEnd(item)
			needsSession = true
		case wakeUp:
			x.applyReceived(item.received)
			needsSession = true
		}
	}
	return needsSession
}
