package workflow

import (
	"fmt"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
)

// This file acts on the messages of a program, and checks a replay against the history.

// replayGrace is how long a replaying program may be idle before it has reached every recorded step.
// It may be waiting for something that is not a step, such as an import.
const replayGrace = 5 * time.Second

// replayAdvice ends the message of each replay mismatch.
const replayAdvice = "the code must take the same steps each time, so put anything that can change, such as a clock or a random number, inside a step"

func (x *execution) handleMessage(message *protocol.Message) {
	s := x.session
	s.hasAnswered = true
	s.idleSince = time.Time{}
	if message.Type == protocol.Done {
		x.handleDone(message)
		return
	}
	if x.ending != nil {
		return
	}
	switch message.Type {
	case protocol.Step:
		x.handleStep(message)
	case protocol.Idle:
		s.listening = message.Listening
		// An idle message that has crossed a message from the engine is out of date.
		if message.Received == s.sentCount {
			s.idleSince = time.Now()
		}
	case protocol.Abandon:
		x.handleAbandon(message.Step)
	case protocol.End:
		x.handleEnd(message)
	default:
		x.fail(v1.ErrorInvalidStep, "the workflow's runtime has sent a message of the unknown type %.100q", message.Type)
	}
}

func (x *execution) handleStep(message *protocol.Message) {
	s, h := x.session, x.history
	if message.Step != len(s.steps)+1 || (message.HasStarted && (message.Step > s.mayStart || message.Kind != v1.StepRun)) {
		x.fail(v1.ErrorInvalidStep, "the workflow's runtime has sent step %.100q out of turn", message.Name)
		return
	}
	settings, err := parseStep(message, time.Now())
	if err != nil {
		x.fail(v1.ErrorInvalidStep, "step %.100q: %v", message.Name, err)
		return
	}
	if message.Step > len(h.Steps) {
		x.addStep(message, settings)
		return
	}
	recorded := h.Steps[message.Step-1]
	if recorded.Name != message.Name || recorded.Kind != message.Kind || recorded.Target != message.Target {
		x.failReplay(recorded, "reached "+describeStep(message.Kind, message.Name, message.Target))
		return
	}
	if recorded.IsReopened {
		settings.input = message.Input
	}
	s.steps = append(s.steps, settings)
}

func describeStep(kind, name, target string) string {
	if kind == v1.StepCall {
		return fmt.Sprintf("%q (a call of %s)", name, target)
	}
	return fmt.Sprintf("%q (a %s)", name, kind)
}

// failReplay fails the run because the program has done something else where the history has a step.
func (x *execution) failReplay(recorded *history.Step, whatProgramDid string) {
	h := x.history
	advice := replayAdvice
	if h.LastRetry.Type != "" && (h.Digest != h.Start.Digest || h.Spec != h.Start.Spec) {
		advice = "a retry has moved the run to a newer version, which must take the recorded steps, including the one that failed; " +
			"deploy such a version, and retry with --latest"
	}
	x.fail(v1.ErrorReplayMismatch, "step %d was %s, but on replay the code has %s; %s",
		recorded.Number, describeStep(recorded.Kind, recorded.Name, recorded.Target), whatProgramDid, advice)
}

// replayDeadline returns when an unfinished replay counts as stuck, or zero if the program is at work.
func (x *execution) replayDeadline() time.Time {
	if x.session.idleSince.IsZero() {
		return time.Time{}
	}
	return x.session.idleSince.Add(replayGrace)
}

func (x *execution) checkReplayIsNotStuck(now time.Time) {
	if isDue(x.replayDeadline(), now) {
		x.failReplay(x.history.Steps[len(x.session.steps)], "stopped to wait for an earlier step")
	}
}

// addStep records a step that the run has not had before.
func (x *execution) addStep(message *protocol.Message, settings *stepSettings) {
	s, h := x.session, x.history
	if err := x.Limits.RunSteps.Check(int64(message.Step)); err != nil {
		x.fail(v1.ErrorLimitExceeded, "step %q would take the run %v", message.Name, err)
		return
	}
	scheduled := v1.RunEvent{
		Type:   v1.EventStepScheduled,
		Step:   message.Step,
		State:  message.Name,
		Kind:   message.Kind,
		After:  min(message.After, s.resultCount),
		Target: message.Target,
		Branch: message.Branch,
		Region: message.Region,
		Due:    settings.due,
	}
	if h.IsAmbiguous(scheduled) {
		x.failAmbiguousRetry(message.Name)
		return
	}
	refusal := x.checkValue("the input", message.Input)
	if refusal == nil && message.Kind == v1.StepCall {
		scheduled.Input = message.Input
	}
	if message.Kind == v1.StepRun || message.Kind == v1.StepCall {
		scheduled.Attempt = 1
	}
	x.record(scheduled)
	s.steps = append(s.steps, settings)

	step := h.Steps[message.Step-1]
	switch {
	case message.HasStarted:
		s.attempts[step.Number] = time.Now()
	case step.Earlier != nil && step.Earlier.Status == v1.StepSucceeded:
		x.recordForStep(step, v1.RunEvent{Type: v1.EventStepSucceeded, Output: step.Earlier.Output, IsReused: true})
	case refusal != nil:
		x.recordForStep(step, v1.RunEvent{Type: v1.EventStepFailed, RunError: *refusal})
	case step.Kind == v1.StepJoin:
		x.recordForStep(step, v1.RunEvent{Type: v1.EventBranchesJoined, Output: message.Input})
	default:
		settings.awaitsFirstAttempt = true
	}
}

func (x *execution) failAmbiguousRetry(name string) {
	failure := newError(v1.ErrorReplayMismatch, "the retry has reached step %q, and cannot tell which result from before the retry is that step's; "+
		"give each step of a loop a name of its own, such as \"%s 17\"", name, name)
	failure.FailedStep = x.history.LastRetry.Step
	x.endWith(v1.EventRunFailed, failure)
}

func (x *execution) handleDone(message *protocol.Message) {
	if !x.session.isAttempting(message.Step) {
		return
	}
	delete(x.session.attempts, message.Step)
	result := outcome{output: message.Output, failure: message.Error, isFinal: message.IsFinal}
	x.endAttempt(x.history.Steps[message.Step-1], x.session.steps[message.Step-1], result)
}

func (x *execution) handleAbandon(number int) {
	if number < 1 || number > len(x.session.steps) {
		return
	}
	if step := x.history.Steps[number-1]; !step.HasEnded() {
		x.cancelChildOf(step)
		x.recordForStep(step, v1.RunEvent{Type: v1.EventStepAbandoned})
	}
}

func (x *execution) handleEnd(message *protocol.Message) {
	h := x.history
	if !x.isReplayed() {
		whatProgramDid := "returned"
		if message.Error != nil {
			whatProgramDid = fmt.Sprintf("failed with %.500s", message.Error.Summary())
		}
		x.failReplay(h.Steps[len(x.session.steps)], whatProgramDid)
		return
	}
	if refusal := x.checkValue("the workflow's output", message.Output); refusal != nil {
		x.endWith(v1.EventRunFailed, *refusal)
		return
	}
	forgotten := slices.IndexFunc(h.Steps, func(step *history.Step) bool {
		// Such a step cannot have lost a race, since the workflow has not waited for anything after it began.
		return step.IsAttempted() && step.ResultsAtStart >= message.After
	})
	switch {
	case forgotten >= 0 && message.Error == nil && h.Spec == nil:
		x.fail(v1.ErrorInvalidStep, "the workflow has returned without waiting for step %q; is an await missing?", h.Steps[forgotten].Name)
	case h.IsCancelDelivered && (message.Error == nil || message.Error.Type == v1.ErrorCancelled):
		x.ending = &v1.RunEvent{Type: v1.EventRunCancelled, Output: message.Output, RunError: cancellation}
	case message.Error != nil:
		x.endWith(v1.EventRunFailed, x.shortened(*message.Error))
	default:
		x.ending = &v1.RunEvent{Type: v1.EventRunSucceeded, Output: message.Output}
	}
}
