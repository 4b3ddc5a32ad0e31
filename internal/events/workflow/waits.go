package workflow

import (
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
)

// This file ends the steps that wait: for a time, for an event or for a child run.
//
// It does so only while the program is idle, and in the order in which things have happened. A race therefore has the
// same winner whether or not the server was down meanwhile.

var cancellation = v1.RunError{Type: v1.ErrorCancelled, Message: "the run has been cancelled"}

// A waitEnd is an event that can end a waiting step, and the time since when it can.
type waitEnd struct {
	step  *history.Step
	since time.Time
	event v1.RunEvent
}

func (x *execution) endWaits(now time.Time) {
	if x.history.MustDeliverCancel() {
		x.deliverCancel()
		return
	}
	ends := x.findWaitEnds(now)
	slices.SortStableFunc(ends, func(a, b waitEnd) int { return a.since.Compare(b.since) })
	for i, end := range ends {
		// Any result can change which waits the program listens to. So a signal is given only as the first result, and alone.
		isSignal := end.step.Kind == v1.StepWait && end.event.Type == v1.EventStepSucceeded
		if isSignal && i > 0 {
			return
		}
		x.recordForStep(end.step, end.event)
		if isSignal {
			return
		}
	}
}

func (x *execution) findWaitEnds(now time.Time) []waitEnd {
	ends := x.findSignalForListener()
	for _, step := range x.history.Pending {
		ended, hasChildEnded := x.history.EndedChildren[step.Child]
		switch {
		case hasChildEnded:
			ends = append(ends, waitEnd{step, ended.At, resultOfChild(ended)})
		case step.Kind == v1.StepSleep && isDue(step.Due, now):
			ends = append(ends, waitEnd{step, step.Due, v1.RunEvent{Type: v1.EventTimerFired}})
		case step.Kind == v1.StepWait && isDue(step.Due, now):
			timeout := newError(v1.ErrorTimeout, "event %q has not come within the step's timeout", step.Target)
			ends = append(ends, waitEnd{step, step.Due, v1.RunEvent{Type: v1.EventStepFailed, RunError: timeout}})
		}
	}
	return ends
}

// findSignalForListener returns the end of the wait that gets the oldest signal which any wait listens for, if there is such a signal.
func (x *execution) findSignalForListener() []waitEnd {
	if len(x.history.Signals) == 0 {
		return nil
	}
	// Among the waits for one event, those that began last come first, since an earlier wait may have lost a race.
	// Waits that began together get the events in their own order.
	listeners := map[string]*history.Step{}
	for _, step := range x.session.awaitedSteps(x.history) {
		first := listeners[step.Target]
		if step.Kind == v1.StepWait && (first == nil || step.ResultsAtStart > first.ResultsAtStart) {
			listeners[step.Target] = step
		}
	}
	for _, signal := range x.history.Signals {
		if step := listeners[signal.Target]; step != nil {
			return []waitEnd{{step, signal.At, v1.RunEvent{Type: v1.EventStepSucceeded, Output: signal.Input}}}
		}
	}
	return nil
}

// deliverCancel fails every pending step, so that the program can clean up. The program is idle, so it awaits one of those steps.
// The attempts in progress end first, because the clean-up must know what they have done.
func (x *execution) deliverCancel() {
	if x.attemptsInProgress() > 0 {
		return
	}
	for _, step := range slices.Clone(x.history.Pending) {
		x.cancelChildOf(step)
		x.recordForStep(step, v1.RunEvent{Type: v1.EventStepFailed, RunError: cancellation})
	}
}
