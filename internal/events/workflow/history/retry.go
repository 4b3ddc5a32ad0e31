package history

import (
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// This file takes a failed run back to the moment before one of its steps failed.
//
// The steps that began after that failure may have been a reaction to it, so the program need not reach them again.
// They leave the list of steps. But if the program does reach one that had succeeded, it gets the old result, and the step is not repeated.

// StepToRetry returns the number of the step whose failure has ended the run, or 0 if the run has failed for another reason.
func (h *History) StepToRetry() int {
	if h.End == nil || !h.hasFailed(h.End.FailedStep) {
		return 0
	}
	return h.End.FailedStep
}

// LastFailedStep returns the number of the last step with a name that has failed, or 0.
func (h *History) LastFailedStep(name string) int {
	for _, step := range slices.Backward(h.Steps) {
		if step.Name == name && step.Status == v1.StepFailed {
			return step.Number
		}
	}
	return 0
}

func (h *History) hasFailed(number int) bool {
	return number >= 1 && number <= len(h.Steps) && h.Steps[number-1].Status == v1.StepFailed
}

// HasReusableSteps reports whether [History.Reusable] may still find a step.
func (h *History) HasReusableSteps() bool { return len(h.reusable) > 0 }

// Reusable returns the step from before a retry whose result a new step takes, or nil.
func (h *History) Reusable(step *Step) *Step {
	// A join does no work, and its result depends on the steps before it.
	if step.Kind == v1.StepJoin {
		return nil
	}
	for _, old := range h.reusable {
		if old.Name == step.Name && old.Kind == step.Kind && old.Target == step.Target && old.Branch == step.Branch {
			return old
		}
	}
	return nil
}

func (h *History) retry(event v1.RunEvent) {
	h.End = nil
	h.LastRetry = event
	h.setProgram(event)
	if event.Step != 0 {
		h.rewind(h.Steps[event.Step-1].endedAfter, event.At)
	}
	// A child that ended while this run was not running has told nobody. So each child is looked up again.
	h.EndedChildren = nil
	h.Pending = nil
	for _, step := range h.Steps {
		if !step.HasEnded() {
			step.Child = ""
			h.Pending = append(h.Pending, step)
		}
	}
	h.IsCancelDelivered = slices.ContainsFunc(h.Results, (*Step).wasCancelled)
}

// rewind undoes every failure after the first resultCount results.
func (h *History) rewind(resultCount int, now time.Time) {
	isKept := func(step *Step) bool { return step.BeganAfter <= resultCount }
	var reusable []*Step
	for _, step := range h.Steps {
		hasSucceeded := step.Status == v1.StepSucceeded
		if !isKept(step) && hasSucceeded {
			reusable = append(reusable, step)
		}
		if isKept(step) && step.HasEnded() && !hasSucceeded && step.endedAfter >= resultCount {
			step.reopen(now)
		}
	}
	h.reusable = append(reusable, h.reusable...)
	h.Steps = slices.DeleteFunc(h.Steps, func(step *Step) bool { return !isKept(step) })
	h.Results = slices.DeleteFunc(h.Results, func(step *Step) bool { return !isKept(step) || !step.HasEnded() })
	for i, step := range h.Results {
		step.endedAfter = i
	}
}

// reopen gives a step all of its attempts, or all of its time, again.
func (s *Step) reopen(now time.Time) {
	s.Status = v1.StepWaiting
	s.FinishedAt = time.Time{}
	s.Error = nil
	s.Failures = 0
	s.Crashes = 0
	if s.length > 0 {
		s.Due = now.Add(s.length)
	}
}
