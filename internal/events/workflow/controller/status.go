package controller

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/resource/docpath"
)

// These limit what a WorkflowRun shows of its run.
const (
	maxOutputBytes  = 64 << 10
	maxCauseBytes   = 1024
	maxRecentEvents = 20
	maxActiveStates = 20
)

// statusOf returns the status that shows a run. It has no conditions.
func statusOf(run workflow.Description) v1.WorkflowRunStatus {
	status := v1.WorkflowRunStatus{Phase: run.Phase, StartedAt: asStored(run.StartedAt), FinishedAt: asStored(run.FinishedAt)}
	for _, step := range run.Steps {
		isActive := step.Status == v1.StepRunning || step.Status == v1.StepWaiting
		if isActive && !slices.Contains(status.ActiveStates, step.Name) && len(status.ActiveStates) < maxActiveStates {
			status.ActiveStates = append(status.ActiveStates, step.Name)
		}
	}
	if len(run.Output) > maxOutputBytes {
		status.OutputRef = "/apis/stoke/v1/namespaces/" + run.Namespace + "/runs/" + run.ID
	} else if output := docpath.Decode(run.Output); output != nil {
		// This is the spelling that a store returns, so an unchanged status is not written again.
		status.Output, _ = json.Marshal(output)
	}
	if run.Error != nil {
		status.ErrorType = run.Error.Type
		status.Cause = causeText(run.Error)
	}
	for _, event := range run.Events[max(len(run.Events)-maxRecentEvents, 0):] {
		status.RecentEvents = append(status.RecentEvents, v1.RecentRunEvent{
			Seq:     event.Seq,
			Type:    event.Type,
			State:   event.State,
			Attempt: event.Attempt,
			At:      asStored(event.At),
			Note:    event.RunError.Type,
		})
	}
	return status
}

// asStored returns a time with the precision that a store keeps, so that an unchanged status is not written again.
func asStored(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func causeText(failure *v1.RunError) string {
	cause := failure.Cause
	if cause == nil {
		cause = docpath.Encode(failure.Message)
	}
	return strings.ToValidUTF8(string(cause[:min(len(cause), maxCauseBytes)]), "")
}
