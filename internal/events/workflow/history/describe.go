package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// This file presents a history to users.

var phaseAfter = map[string]string{
	v1.EventRunSucceeded: v1.RunSucceeded,
	v1.EventRunFailed:    v1.RunFailed,
	v1.EventRunCancelled: v1.RunCancelled,
	v1.EventRunTimedOut:  v1.RunTimedOut,
}

// Phase returns the run's phase.
func (h *History) Phase() string {
	if h.End == nil {
		return v1.RunRunning
	}
	return phaseAfter[h.End.Type]
}

// AddDetails fills in the fields of a run that a list of runs leaves out, apart from the steps.
func (h *History) AddDetails(run *v1.Run) {
	run.Parent = h.Start.Parent
	run.Input = h.Start.Input
	// A traceparent is VERSION-TRACE-SPAN-FLAGS, and the flags 01 mean that the trace is recorded.
	if parts := strings.Split(h.Start.Traceparent, "-"); len(parts) == 4 && parts[3] == "01" {
		run.TraceID = parts[1]
	}
	for _, signal := range h.Signals {
		run.KeptEvents = append(run.KeptEvents, signal.Target)
	}
	run.Phase = h.Phase()
	if h.End == nil {
		return
	}
	run.FinishedAt = h.End.At
	run.Output = h.End.Output
	if h.End.RunError.Type != "" {
		run.Error = new(h.End.RunError)
	}
}

// DescribeSteps returns the steps of the run that has an id.
func (h *History) DescribeSteps(runID string) []v1.RunStep {
	steps := make([]v1.RunStep, len(h.Steps))
	for i, step := range h.Steps {
		steps[i] = step.RunStep
		if step.IsAttempted() && step.Child == "" {
			steps[i].RequestID = RequestID(runID, step)
		}
		if h.End != nil && !step.HasEnded() {
			steps[i].Status = v1.StepAbandoned
			steps[i].FinishedAt = h.End.At
			steps[i].Due = time.Time{}
		}
	}
	return steps
}

// RequestID returns the id that marks a step's lines in a log.
func RequestID(runID string, step *Step) string { return fmt.Sprintf("%s/%d", runID, step.Number) }

// DescribeWaits says what some pending steps wait for. It names the newest steps first, since older steps may have lost a race.
func (h *History) DescribeWaits(steps []*Step) string {
	const maxNamed = 3
	var phrases []string
	if h.IsCancelRequested {
		phrases = append(phrases, "being cancelled")
	}
	for _, step := range slices.Backward(steps[max(len(steps)-maxNamed, 0):]) {
		phrases = append(phrases, describeWait(step))
	}
	if len(steps) > maxNamed {
		phrases = append(phrases, fmt.Sprintf("and %d more", len(steps)-maxNamed))
	}
	return strings.Join(phrases, "; ")
}

func describeWait(step *Step) string {
	due := step.Due.UTC().Format(time.RFC3339)
	switch {
	case step.Kind == v1.StepSleep:
		return fmt.Sprintf("sleeping in %q until %s", step.Name, due)
	case step.Kind == v1.StepWait && step.Due.IsZero():
		return fmt.Sprintf("waiting for event %q", step.Target)
	case step.Kind == v1.StepWait:
		return fmt.Sprintf("waiting for event %q until %s", step.Target, due)
	case step.Child != "":
		return fmt.Sprintf("waiting in %q for run %s", step.Name, step.Child)
	case step.Error != nil && step.Status == v1.StepWaiting:
		return fmt.Sprintf("retrying %q at %s after %.200s", step.Name, due, step.Error.Summary())
	}
	return fmt.Sprintf("running %q", step.Name)
}
