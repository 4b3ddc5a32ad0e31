// Package history computes the state of a run from its events. It does no I/O and reads no clock.
//
// The engine changes a run only by adding an event, so the state in memory is always what a reload would give.
package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A History is the state of one run.
type History struct {
	// Start is the first event. End is the event that has ended the run, or nil.
	Start v1.RunEvent
	End   *v1.RunEvent

	// The run executes either the state machine Spec, or the code with Digest in a function's Version.
	Spec            *v1.WorkflowSpec
	Version, Digest string
	// Deadline is when a state machine times out. It is zero for code.
	Deadline time.Time

	// Steps holds every step, at the index of its number less one.
	Steps []*Step
	// Pending holds the steps that have not ended, in the order of their numbers.
	Pending []*Step
	// Results holds the steps that have succeeded or failed, in the order in which the program gets their results.
	Results []*Step

	// Signals holds the events that have been sent to the run and that no step has taken, oldest first.
	Signals []v1.RunEvent
	// EndedChildren holds the event for each child run that has ended, by the child's id.
	EndedChildren map[string]v1.RunEvent

	IsCancelRequested, IsCancelForced bool
	// IsCancelDelivered is set once a step has failed because the run is cancelled. Later steps clean up, and run as usual.
	IsCancelDelivered bool

	// LastRetry is the event of the run's latest retry. It is zero if there has been none.
	LastRetry v1.RunEvent
	// removed holds the steps that a retry has taken out of Steps, and that the program has not reached again.
	removed []*Step
}

// A Step is the state of one step.
type Step struct {
	v1.RunStep
	Region string
	// Failures counts the attempts that have failed. Crashes counts the attempts that were lost with their instance.
	Failures, Crashes int
	// ResultsAtStart is the number of results that the program had been given when it reached the step.
	// resultsAtEnd is the number of results that the run had when the step ended.
	ResultsAtStart, resultsAtEnd int
	// IsReopened is set from when a retry takes back the step's failure, until the step begins again.
	IsReopened bool
	// Earlier is the same step as it was before a retry removed it, or nil.
	Earlier *Step
	// isInLoop is set on a removed step if the program had reached the failed step again, under the same name.
	isInLoop bool
	// childID is the id of the latest child run. Unlike Child, it outlasts a retry.
	childID string
	// length is how long a sleep or a wait was to last. It is zero for a wait with no timeout.
	length time.Duration
}

// IsAttempted reports whether the step does work that can fail and be retried.
func (s *Step) IsAttempted() bool { return s.Kind == v1.StepRun || s.Kind == v1.StepCall }

// HasEnded reports whether the step has left [History.Pending].
func (s *Step) HasEnded() bool { return s.Status != v1.StepRunning && s.Status != v1.StepWaiting }

// Of returns the state after some events. It returns an error for an event that does not fit the events before it.
func Of(events ...v1.RunEvent) (*History, error) {
	h := &History{}
	for i, event := range events {
		if err := h.check(&event, i == 0); err != nil {
			return nil, fmt.Errorf("event %d of the history, %s, %w", i+1, event.Type, err)
		}
		h.Apply(event)
	}
	return h, nil
}

// Apply changes the state by one event, which must fit it.
func (h *History) Apply(event v1.RunEvent) {
	switch event.Type {
	case v1.EventRunStarted:
		h.Start = event
		h.setProgram(event)
	case v1.EventRunRetried:
		h.retry(event)
	case v1.EventRunSucceeded, v1.EventRunFailed, v1.EventRunCancelled, v1.EventRunTimedOut:
		h.End = new(event)
	case v1.EventSignalled:
		h.Signals = append(h.Signals, event)
	case v1.EventCancelRequested:
		h.IsCancelRequested = true
		h.IsCancelForced = h.IsCancelForced || event.IsForced
	case v1.EventChildEnded:
		if h.EndedChildren == nil {
			h.EndedChildren = map[string]v1.RunEvent{}
		}
		h.EndedChildren[event.Child] = event
	default:
		if event.Step > len(h.Steps) {
			h.addStep(event)
		}
		h.applyToStep(h.Steps[event.Step-1], event)
	}
}

// setProgram takes the program that an event names, if it names any, and starts the time limit.
func (h *History) setProgram(event v1.RunEvent) {
	if event.Spec != nil || event.Version != "" {
		h.Spec = event.Spec
		h.Version = event.Version
		h.Digest = event.Digest
	}
	if h.Spec == nil {
		return
	}
	h.Deadline = event.At.Add(v1.DefaultWorkflowTimeout)
	if h.Spec.Timeout != nil {
		h.Deadline = event.At.Add(h.Spec.Timeout.Duration)
	}
}

func (h *History) addStep(event v1.RunEvent) {
	step := stepOf(event)
	if len(h.Steps) > 0 {
		step.ResultsAtStart = max(step.ResultsAtStart, h.Steps[len(h.Steps)-1].ResultsAtStart)
	}
	h.takeEarlier(step)
	h.Steps = append(h.Steps, step)
	h.Pending = append(h.Pending, step)
}

// stepOf returns the step that an event begins.
func stepOf(event v1.RunEvent) *Step {
	step := &Step{
		RunStep: v1.RunStep{
			Number:    event.Step,
			Name:      event.State,
			Kind:      event.Kind,
			Target:    event.Target,
			Branch:    event.Branch,
			StartedAt: event.At,
			Input:     event.Input,
		},
		Region:         event.Region,
		ResultsAtStart: event.After,
	}
	if !event.Due.IsZero() {
		step.length = max(event.Due.Sub(event.At), time.Nanosecond)
	}
	return step
}

func (h *History) applyToStep(step *Step, event v1.RunEvent) {
	switch event.Type {
	case v1.EventStepScheduled:
		if step.IsReopened {
			step.Input = event.Input
			step.IsReopened = false
		}
		step.Attempts = event.Attempt
		step.Due = event.Due
		step.Status = v1.StepWaiting
		if step.IsAttempted() {
			step.Status = v1.StepRunning
		}
	case v1.EventChildStarted:
		step.Child = event.Child
		step.childID = event.Child
		step.Status = v1.StepWaiting
	case v1.EventTimerFired:
		if step.Kind == v1.StepSleep {
			h.succeed(step, event)
		}
	case v1.EventStepSucceeded, v1.EventBranchesJoined:
		h.succeed(step, event)
	case v1.EventStepFailed:
		h.fail(step, event)
	case v1.EventStepAbandoned:
		h.endStep(step, v1.StepAbandoned, event.At)
	}
}

func (h *History) succeed(step *Step, event v1.RunEvent) {
	step.Output = event.Output
	step.Error = nil
	if step.Kind == v1.StepWait && !event.IsReused {
		h.takeSignal(step.Target)
	}
	h.endStep(step, v1.StepSucceeded, event.At)
}

func (h *History) takeSignal(name string) {
	i := slices.IndexFunc(h.Signals, func(signal v1.RunEvent) bool { return signal.Target == name })
	if i >= 0 {
		h.Signals = slices.Delete(h.Signals, i, i+1)
	}
}

func (h *History) fail(step *Step, event v1.RunEvent) {
	step.Error = new(event.RunError)
	if step.Error.Type == v1.ErrorCrashed {
		step.Crashes++
	} else {
		step.Failures++
	}
	if !event.Due.IsZero() {
		step.Due = event.Due
		step.Status = v1.StepWaiting
		return
	}
	h.IsCancelDelivered = h.IsCancelDelivered || step.wasCancelled()
	h.endStep(step, v1.StepFailed, event.At)
}

func (s *Step) wasCancelled() bool { return s.Error != nil && s.Error.Type == v1.ErrorCancelled }

func (h *History) endStep(step *Step, status string, at time.Time) {
	step.Status = status
	step.FinishedAt = at
	step.Due = time.Time{}
	step.resultsAtEnd = len(h.Results)
	h.Pending = without(h.Pending, step)
	delete(h.EndedChildren, step.Child)
	if status != v1.StepAbandoned {
		h.Results = append(h.Results, step)
	}
}

func without(steps []*Step, step *Step) []*Step {
	if i := slices.Index(steps, step); i >= 0 {
		return slices.Delete(steps, i, i+1)
	}
	return steps
}

// MustDeliverCancel reports whether the run is to be cancelled, and its code does not know that yet.
func (h *History) MustDeliverCancel() bool { return h.IsCancelRequested && !h.IsCancelDelivered }

// StepKey returns the key that is the same for every attempt of a step, and differs from that of any other step.
// The runtimes compute the same key for the steps that they execute.
func (h *History) StepKey(step *Step) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s", h.Start.UID, step.Number, step.Name))
	return hex.EncodeToString(sum[:16])
}

// ChildID returns the id of the run that a call starts, if its target is a workflow. Every attempt of the call has the same child.
func (h *History) ChildID(step *Step) string {
	function := kind.ParseCallee(step.Target).Function
	return cmp.Or(step.childID, fmt.Sprintf("%s-%.16s", function, h.StepKey(step)))
}
