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
// Such a step is known only by its name, so the run fails if the name could stand for more than one step.

// StepToRetry returns the number of the step whose failure has ended the run, or 0 if the run has failed for another reason.
func (h *History) StepToRetry() int {
	if h.End == nil || !h.hasFailed(h.End.FailedStep) {
		return 0
	}
	return h.End.FailedStep
}

// LastFailedStep returns the number of the last step with a name that has failed, or 0. A step in a branch also has the name NAME[BRANCH].
func (h *History) LastFailedStep(name string) int {
	for _, step := range slices.Backward(h.Steps) {
		hasName := name == step.Name || name == v1.StepLabel(step.Name, step.Branch)
		if hasName && step.Status == v1.StepFailed {
			return step.Number
		}
	}
	return 0
}

func (h *History) hasFailed(number int) bool {
	return number >= 1 && number <= len(h.Steps) && h.Steps[number-1].Status == v1.StepFailed
}

// HasRemovedSteps reports whether the program may still reach a step that a retry has removed.
func (h *History) HasRemovedSteps() bool { return len(h.removed) > 0 }

func (s *Step) isLike(other *Step) bool {
	return s.Name == other.Name && s.Kind == other.Kind && s.Target == other.Target && s.Branch == other.Branch
}

// IsAmbiguous reports whether the step that an event begins could take the result, or the child, of a removed step that is not the same step.
func (h *History) IsAmbiguous(event v1.RunEvent) bool {
	// Neither of these does any work.
	if !h.HasRemovedSteps() || event.Kind == v1.StepSleep || event.Kind == v1.StepJoin {
		return false
	}
	step := stepOf(event)
	count, hasEffect, isInLoop := 0, false, false
	for _, old := range h.removed {
		if old.isLike(step) {
			count++
			hasEffect = hasEffect || old.Status == v1.StepSucceeded || old.childID != ""
			isInLoop = isInLoop || old.isInLoop
		}
	}
	return hasEffect && (count > 1 || isInLoop)
}

// takeEarlier links a new step to the removed step that it stands for, if there is one.
func (h *History) takeEarlier(step *Step) {
	i := slices.IndexFunc(h.removed, step.isLike)
	if i < 0 {
		return
	}
	step.Earlier = h.removed[i]
	step.childID = step.Earlier.childID
	h.removed = slices.Delete(h.removed, i, i+1)
}

func (h *History) retry(event v1.RunEvent) {
	h.End = nil
	h.LastRetry = event
	h.setProgram(event)
	if event.Step != 0 {
		h.rewind(h.Steps[event.Step-1], event.At)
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

// rewind undoes the failure of a step, and every later failure.
func (h *History) rewind(failed *Step, now time.Time) {
	isKept := func(step *Step) bool { return step.ResultsAtStart <= failed.resultsAtEnd }
	var removed []*Step
	for _, step := range h.Steps {
		hasFailedSince := step.HasEnded() && step.Status != v1.StepSucceeded && step.resultsAtEnd >= failed.resultsAtEnd
		switch {
		case isKept(step) && hasFailedSince:
			step.reopen(now)
		// A join's result depends on the steps before it, so it is never taken again.
		case !isKept(step) && step.Kind != v1.StepJoin:
			removed = append(removed, step)
		}
	}
	// The program may now do more in the failed round of its loop. Those steps have the names of a later round's steps.
	isInLoop := slices.ContainsFunc(removed, failed.isLike)
	for _, step := range removed {
		step.isInLoop = isInLoop
	}
	h.removed = append(removed, h.removed...)
	h.Steps = slices.DeleteFunc(h.Steps, func(step *Step) bool { return !isKept(step) })
	h.Results = slices.DeleteFunc(h.Results, func(step *Step) bool { return !isKept(step) || !step.HasEnded() })
	for i, step := range h.Results {
		step.resultsAtEnd = i
	}
}

// reopen gives a step all of its attempts, or all of its time, again.
func (s *Step) reopen(now time.Time) {
	s.IsReopened = true
	s.Status = v1.StepWaiting
	s.FinishedAt = time.Time{}
	s.Error = nil
	s.Failures = 0
	s.Crashes = 0
	if s.length > 0 {
		s.Due = now.Add(s.length)
	}
}
