package workflow

import (
	"errors"
	"maps"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
)

// This file decides what follows a session that has ended before its program did.

const (
	// maxTimeouts is how many sessions in a row may time out outside any step before the run fails.
	maxTimeouts = 3
	// These are how long a run waits for a function that has no room, and for a function whose code does not load.
	unavailablePause = time.Second
	loadFailurePause = 10 * time.Second
)

// A lossCount counts the sessions that were lost outside any step, since a step last succeeded.
type lossCount struct{ crashes, timeouts int }

// isUnavailable reports whether a failure means that a function could not take a request, and may take it later.
func isUnavailable(refusal *failure.Error) bool {
	return slices.Contains([]failure.Kind{failure.CapacityExceeded, failure.Unavailable, failure.Overloaded}, refusal.Kind)
}

func (x *execution) handleLostSession() pause {
	now := time.Now()
	cause, isFailure := errors.AsType[*failure.Error](x.session.err)
	if x.session.err == nil {
		cause = failure.InstanceDied.New("the workflow's runtime has ended the session early")
	} else if !isFailure {
		return pause{until: now} // The server is stopping.
	}
	switch {
	case isUnavailable(cause) || cause.Kind == failure.FunctionNotFound:
		return pause{until: now.Add(unavailablePause), reason: "waiting for an instance: " + cause.Error()}
	case cause.Kind == failure.LoadFailed:
		return pause{until: now.Add(loadFailurePause), reason: "waiting for its code to load: " + cause.Error()}
	case cause.Kind == failure.BodyTooLarge:
		x.fail(v1.ErrorLimitExceeded, "%v", cause)
	case cause.Kind == failure.BadRequest:
		x.fail(v1.ErrorInvalidStep, "%v", cause)
	case len(x.session.attempts) > 0:
		x.failAttempts(cause)
	default:
		x.countLoss(cause)
	}
	return pause{until: now.Add(crashBackoff.PauseAfter(max(x.losses.crashes, 1))), keepsExecution: true}
}

func errorTypeOfLoss(cause *failure.Error) string {
	if cause.Kind == failure.Timeout {
		return v1.ErrorTimeout
	}
	return v1.ErrorCrashed
}

// failAttempts ends the attempts that the program was making.
func (x *execution) failAttempts(cause *failure.Error) {
	// An attempt that began this much later than the oldest has not had its time, so it counts as crashed.
	const sameStart = time.Second
	oldest := x.session.oldestAttempt()
	for _, number := range slices.Sorted(maps.Keys(x.session.attempts)) {
		lost := newError(errorTypeOfLoss(cause), "%v", cause)
		if cause.Kind == failure.Timeout && x.session.attempts[number].Sub(oldest) > sameStart {
			lost = newError(v1.ErrorCrashed, "the attempt was cut off, because another step has timed out")
		}
		x.endAttempt(x.history.Steps[number-1], x.session.steps[number-1], outcome{failure: &lost})
	}
}

func (x *execution) countLoss(cause *failure.Error) {
	if cause.Kind == failure.Timeout {
		x.losses.timeouts++
	} else {
		x.losses.crashes++
	}
	if x.losses.timeouts >= maxTimeouts || x.losses.crashes >= maxCrashes {
		x.fail(errorTypeOfLoss(cause), "the workflow's code keeps failing outside its steps: %v", cause)
	}
}
