package controller

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// maxPendingTime is how long a WorkflowRun waits for its workflow to be created.
	maxPendingTime = 10 * time.Minute
	// pendingPause is how often a WorkflowRun that cannot start yet is tried again.
	pendingPause = 2 * time.Second
)

func (c *Controller) reconcileRun(ctx context.Context, key store.Key) error {
	resource := c.view.WorkflowRuns.Get(key)
	run, err := c.engine.Describe(ctx, key)
	exists := err == nil
	if !exists && !hasKind(err, failure.RunNotFound) {
		return err
	}
	isOwn := exists && resource != nil && run.Resource == string(resource.UID)
	switch {
	case isOwn:
		return c.follow(ctx, resource, run)
	case exists && run.Resource != "":
		return c.deleteOrphan(ctx, key, run)
	case resource == nil:
		return nil
	}
	status, accepted, err := c.start(ctx, resource)
	if err != nil || status == nil {
		return err
	}
	if status.Phase == v1.RunPending && accepted.Reason != v1.ReasonHistoryNotFound && accepted.Reason != v1.ReasonInvalid {
		c.runs.AddAfter(pendingPause, key)
	}
	return c.writeStatus(ctx, resource, *status, accepted)
}

func hasKind(err error, wanted failure.Kind) bool {
	refusal, isRefusal := errors.AsType[*failure.Error](err)
	return isRefusal && refusal.Kind == wanted
}

// follow passes a request to cancel on to a run, and copies the run's state into its WorkflowRun.
func (c *Controller) follow(ctx context.Context, resource *v1.WorkflowRun, run workflow.Description) error {
	if resource.Annotations[v1.CancelAnnotation] != "" && !run.HasEnded() && !run.IsCancelRequested {
		const isForced = false
		if err := c.engine.Cancel(ctx, store.KeyOf(resource), isForced); err != nil && !hasKind(err, failure.RunConflict) {
			return err
		}
	}
	return c.writeStatus(ctx, resource, statusOf(run), condition.True)
}

// deleteOrphan deletes a run whose WorkflowRun has been deleted. A run that has not ended is stopped first.
func (c *Controller) deleteOrphan(ctx context.Context, key store.Key, run workflow.Description) error {
	defer c.runs.AddAfter(statusDelay, key)
	if run.HasEnded() {
		return c.engine.Delete(ctx, key)
	}
	const isForced = true
	if err := c.engine.Cancel(ctx, key, isForced); !hasKind(err, failure.RunConflict) {
		return err
	}
	return nil
}

// start starts the run of a WorkflowRun, and returns a nil status.
// If the run cannot start, it returns the status and the Accepted condition that say why.
func (c *Controller) start(ctx context.Context, resource *v1.WorkflowRun) (*v1.WorkflowRunStatus, condition.State, error) {
	if status, accepted := statusWithoutHistory(resource); status != nil {
		return status, accepted, nil
	}
	pending := &v1.WorkflowRunStatus{Phase: v1.RunPending}
	if valid := condition.Valid(resource); !valid.IsTrue() {
		return pending, valid, nil
	}
	if resource.Annotations[v1.CancelAnnotation] != "" {
		return &v1.WorkflowRunStatus{Phase: v1.RunCancelled, FinishedAt: metav1.Now()}, condition.True, nil
	}
	definition := c.view.Workflows.Get(store.SameNamespace(resource, resource.Spec.WorkflowRef))
	if wanted := resource.Spec.WorkflowGeneration; definition != nil && wanted != 0 && definition.Generation != wanted {
		const format = "workflow %s has generation %d, and the run asks for generation %d"
		accepted := condition.False(v1.ReasonWorkflowNotFound, format, definition.Name, definition.Generation, wanted)
		return pendingOrFailed(resource, accepted, definition.Generation > wanted), accepted, nil
	}

	request := v1.RunRequest{Workflow: resource.Spec.WorkflowRef, ID: resource.Name, Input: resource.Spec.Input}
	_, _, err := c.engine.Start(ctx, workflow.StartRequest{RunRequest: request, Namespace: resource.Namespace, Resource: string(resource.UID)})
	if err == nil {
		c.runs.Add(store.KeyOf(resource))
		return nil, condition.True, nil
	}
	if hasKind(err, failure.QueueUnavailable) || !errors.As(err, new(*failure.Error)) {
		return nil, condition.State{}, err
	}
	accepted := condition.False(v1.ReasonWorkflowNotFound, "%v", err)
	isFinal := hasKind(err, failure.RunConflict) || hasKind(err, failure.BodyTooLarge)
	if isFinal || hasKind(err, failure.QueueFull) {
		accepted.Reason = v1.ReasonRefused
	}
	return pendingOrFailed(resource, accepted, isFinal), accepted, nil
}

// pendingOrFailed returns the status of a WorkflowRun that cannot start now. It fails if the obstacle is final, or has lasted too long.
func pendingOrFailed(resource *v1.WorkflowRun, accepted condition.State, isFinal bool) *v1.WorkflowRunStatus {
	if !isFinal && time.Since(resource.CreationTimestamp.Time) < maxPendingTime {
		return &v1.WorkflowRunStatus{Phase: v1.RunPending}
	}
	cause := causeText(&v1.RunError{Message: accepted.Message})
	return &v1.WorkflowRunStatus{Phase: v1.RunFailed, FinishedAt: metav1.Now(), ErrorType: v1.ErrorPermanent, Cause: cause}
}

// statusWithoutHistory returns the status for a WorkflowRun that has started or ended before, although the database has no run for it.
// Starting such a run again would repeat its steps. The status is nil for any other WorkflowRun.
func statusWithoutHistory(resource *v1.WorkflowRun) (*v1.WorkflowRunStatus, condition.State) {
	status := resource.Status.DeepCopy()
	if dumped := resource.Annotations[kind.DumpedStatusAnnotation]; dumped != "" && status.Phase == "" {
		status.Phase = v1.RunRunning
		_ = json.Unmarshal([]byte(dumped), status) // An unreadable status still shows that the run has started.
	}
	accepted := condition.Of(resource, v1.ConditionAccepted)
	switch {
	case status.Phase == v1.RunRunning || accepted.Reason == v1.ReasonHistoryNotFound:
		const advice = "the run has started before, and its history is not here; restore a dump that has data, or delete the run and create it again"
		return &v1.WorkflowRunStatus{Phase: v1.RunPending}, condition.False(v1.ReasonHistoryNotFound, advice)
	case status.Phase == "" || status.Phase == v1.RunPending:
		return nil, accepted
	case accepted.IsFalse():
		return status, accepted
	}
	return status, condition.True
}

func (c *Controller) writeStatus(ctx context.Context, resource *v1.WorkflowRun, status v1.WorkflowRunStatus, accepted condition.State) error {
	_, err := reconcile.UpdateStatus(ctx, c.view, resource, func(resource *v1.WorkflowRun) {
		status.Conditions = resource.Status.Conditions
		status.ObservedGeneration = resource.Generation
		condition.Set(&status.Conditions, resource, v1.ConditionAccepted, accepted)
		condition.Set(&status.Conditions, resource, v1.ConditionReady, accepted)
		resource.Status = status
	})
	return err
}
