package history

import (
	"errors"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
)

var (
	runEventTypes = []string{
		v1.EventRunStarted, v1.EventRunRetried, v1.EventRunSucceeded, v1.EventRunFailed, v1.EventRunCancelled, v1.EventRunTimedOut,
		v1.EventSignalled, v1.EventCancelRequested, v1.EventChildEnded,
	}
	stepEventTypes = []string{
		v1.EventStepScheduled, v1.EventStepSucceeded, v1.EventStepFailed, v1.EventStepAbandoned,
		v1.EventTimerFired, v1.EventBranchesJoined, v1.EventChildStarted,
	}
)

// check returns an error if an event cannot be applied. Such an event can come from a damaged dump.
func (h *History) check(event *v1.RunEvent, isFirst bool) error {
	switch {
	case isFirst != (event.Type == v1.EventRunStarted):
		return errors.New("is out of place")
	case isFirst && event.Spec == nil && event.Version == "":
		return errors.New("names no workflow to run")
	case event.Type == v1.EventRunRetried && event.Step != 0 && !h.hasFailed(event.Step):
		return errors.New("names a step that has not failed")
	case slices.Contains(runEventTypes, event.Type):
		return nil
	case !slices.Contains(stepEventTypes, event.Type):
		return errors.New("has a type that this Stoke does not know")
	case event.Type == v1.EventStepScheduled && event.Step == len(h.Steps)+1:
		return nil
	case event.Step < 1 || event.Step > len(h.Steps) || h.Steps[event.Step-1].HasEnded():
		return errors.New("names a step that is not in progress")
	}
	return nil
}
