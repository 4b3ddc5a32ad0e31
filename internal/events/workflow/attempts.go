package workflow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/retry"
)

// This file begins and ends the attempts of steps that do work: those that the program executes, and calls.

const (
	// maxParallelAttempts is how many attempts of one run are made at the same time. Further steps wait for their turn.
	maxParallelAttempts = 100
	// maxCrashes is how many times in a row an instance may be lost before the step, or else the run, fails.
	// A crash does not use up one of a step's retries, because another run on the instance may have caused it.
	maxCrashes = 10
)

var crashBackoff = retry.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}

// An outcome says how an attempt has ended.
type outcome struct {
	output  json.RawMessage
	failure *v1.RunError
	// isFinal is set if the failure is not worth retrying.
	isFinal bool
}

func (x *execution) attemptsInProgress() int { return len(x.session.attempts) + len(x.calls) }

func (x *execution) mayBeginAttempt() bool {
	return x.ending == nil && !x.isStopping() && !x.history.MustDeliverCancel() && x.attemptsInProgress() < maxParallelAttempts
}

// beginAttempts begins an attempt of each step that is ready for one.
func (x *execution) beginAttempts(now time.Time) {
	x.restartReopened()
	for _, step := range x.history.Pending {
		if !x.mayBeginAttempt() {
			return
		}
		isInProgress := x.session.isAttempting(step.Number) || x.calls[step.Number] || step.Child != ""
		if step.IsAttempted() && !isInProgress && !step.Due.After(now) {
			x.beginAttempt(step)
		}
	}
}

// restartReopened gives each call and join that a retry has reopened the input that the program now has for it.
func (x *execution) restartReopened() {
	if x.history.LastRetry.Type == "" {
		return
	}
	for _, step := range slices.Clone(x.history.Pending) {
		if !step.IsReopened || (step.Kind != v1.StepCall && step.Kind != v1.StepJoin) {
			continue
		}
		settings := x.session.steps[step.Number-1]
		switch refusal := x.checkValue("the input", settings.input); {
		case refusal != nil:
			x.recordForStep(step, v1.RunEvent{Type: v1.EventStepFailed, RunError: *refusal})
		case step.Kind == v1.StepJoin:
			x.recordForStep(step, v1.RunEvent{Type: v1.EventBranchesJoined, Output: settings.input})
		default:
			x.recordForStep(step, v1.RunEvent{Type: v1.EventStepScheduled, Attempt: step.Attempts + 1, Input: settings.input})
			settings.awaitsFirstAttempt = true
		}
	}
}

func (x *execution) beginAttempt(step *history.Step) {
	settings := x.session.steps[step.Number-1]
	if !step.Due.IsZero() {
		x.recordForStep(step, v1.RunEvent{Type: v1.EventTimerFired})
	}
	if !settings.awaitsFirstAttempt {
		x.recordForStep(step, v1.RunEvent{Type: v1.EventStepScheduled, Attempt: step.Attempts + 1})
	}
	settings.awaitsFirstAttempt = false

	if step.Kind == v1.StepCall {
		x.beginCall(step, settings)
		return
	}
	x.session.attempts[step.Number] = time.Now()
	x.session.idleSince = time.Time{}
	x.session.outbox = append(x.session.outbox, protocol.Message{Type: protocol.Attempt, Step: step.Number, Attempt: step.Attempts})
}

// endAttempt records an attempt's outcome. After a failure, it also decides whether there is another attempt, and when.
func (x *execution) endAttempt(step *history.Step, settings *stepSettings, result outcome) {
	if step.HasEnded() {
		return
	}
	if refusal := x.checkValue("the output", result.output); refusal != nil {
		result = outcome{failure: refusal, isFinal: true}
	}
	x.Observer.RecordAttempt(x.workflow, result.failure == nil)
	if result.failure == nil {
		x.losses = lossCount{}
		x.recordForStep(step, v1.RunEvent{Type: v1.EventStepSucceeded, Output: result.output})
		return
	}

	failed := v1.RunEvent{Type: v1.EventStepFailed, RunError: x.shortened(*result.failure)}
	failed.FailedStep = 0
	now := time.Now().UTC()
	switch isCrash := failed.RunError.Type == v1.ErrorCrashed; {
	case result.isFinal:
	case isCrash && step.Crashes+1 < maxCrashes:
		afterCrash := stepSettings{backoff: crashBackoff, jitter: 0.5}
		failed.Due = now.Add(afterCrash.pauseAfter(step.Crashes + 1))
	case !isCrash && step.Failures < settings.retries:
		failed.Due = now.Add(settings.pauseAfter(step.Failures + 1))
	}
	x.recordForStep(step, failed)
	x.logLine(history.RequestID(x.key.Name, step), "attempt %d of step %q has failed: %s", step.Attempts, step.Name, failed.Summary())
}

func newError(errorType, format string, args ...any) v1.RunError {
	return v1.RunError{Type: errorType, Message: fmt.Sprintf(format, args...)}
}

// shortened returns an error from a program or a function, in a size that is fit to store.
func (x *execution) shortened(failure v1.RunError) v1.RunError {
	failure.Type = fmt.Sprintf("%.256s", cmp.Or(failure.Type, "Error"))
	failure.Message = fmt.Sprintf("%.4000s", failure.Message)
	failure.Stack = fmt.Sprintf("%.8000s", failure.Stack)
	if x.checkValue("", failure.Cause) != nil {
		failure.Cause = nil
	}
	return failure
}
