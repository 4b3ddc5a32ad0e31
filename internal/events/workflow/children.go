package workflow

import (
	"context"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// This file handles a step that calls another workflow. The run that the step starts is a child of the step's run.

// maxDepth is how many runs may be above a run. It stops a workflow that calls itself without end.
const maxDepth = 20

// A childRequest asks for a child run. The child's id follows from the step, so a repeated attempt finds the same child.
type childRequest struct {
	StartRequest
	// parentRetry is the event of the parent's latest retry, which is zero if there has been none.
	parentRetry v1.RunEvent
}

func (x *execution) newChildRequest(step *history.Step) childRequest {
	h := x.history
	return childRequest{
		StartRequest: StartRequest{
			RunRequest:      v1.RunRequest{Workflow: step.Target, ID: h.ChildID(step), Input: step.Input},
			Namespace:       x.key.Namespace,
			Traceparent:     h.Start.Traceparent,
			prefersFunction: true,
			parent:          x.key.Name,
			depth:           h.Start.Depth + 1,
		},
		parentRetry: h.LastRetry,
	}
}

// startChild starts a child run, unless it exists. It returns the child's outcome if the child has ended, and otherwise nil.
// If the parent has been retried since the child failed, the child is retried too. A child that was cancelled cannot be retried,
// so another child is started, and the request gets that child's id.
func (e *Engine) startChild(ctx context.Context, request *childRequest) (*outcome, error) {
	if request.depth > maxDepth {
		return nil, failure.BadRequest.New("workflows are nested more than %d deep; to go on in a new run, use Stoke.start", maxDepth)
	}
	child, _, err := e.Start(ctx, request.StartRequest)
	if err != nil || !child.HasEnded() {
		return nil, err
	}
	if child.Phase == v1.RunCancelled && child.StartedAt.Before(request.parentRetry.At) {
		request.ID += "+"
		return e.startChild(ctx, request)
	}
	key := store.Key{Namespace: child.Namespace, Name: child.ID}
	if canBeRetried(child.Phase) && child.FinishedAt.Before(request.parentRetry.At) {
		isOnLatest := request.parentRetry.Version != "" || request.parentRetry.Spec != nil
		_, err := e.Retry(ctx, key, RetryOptions{OnLatest: isOnLatest})
		return nil, err
	}
	if child, err = e.Get(ctx, key); err != nil {
		return nil, err
	}
	result := resultOfChild(childEndedEvent(child))
	if result.Type == v1.EventStepFailed {
		return &outcome{failure: &result.RunError, isFinal: true}, nil
	}
	return &outcome{output: result.Output}, nil
}

func childEndedEvent(child v1.Run) v1.RunEvent {
	ended := v1.RunEvent{Type: v1.EventChildEnded, Child: child.ID}
	switch child.Phase {
	case v1.RunSucceeded:
		ended.Output = child.Output
	case v1.RunCancelled:
		ended.RunError = newError(v1.ErrorChildCancelled, "run %s has been cancelled", child.ID)
	default:
		ended.RunError = *child.Error
		ended.FailedStep = 0 // It is the number of one of the child's steps.
	}
	return ended
}

// resultOfChild returns the event that ends the step whose child has ended.
func resultOfChild(ended v1.RunEvent) v1.RunEvent {
	if ended.RunError.Type != "" {
		return v1.RunEvent{Type: v1.EventStepFailed, RunError: ended.RunError}
	}
	return v1.RunEvent{Type: v1.EventStepSucceeded, Output: ended.Output}
}

// tellParent adds the end of a run to the history of its parent, if it has a parent that is running.
func (e *Engine) tellParent(tx *database.Tx, child v1.Run) error {
	if child.Parent == "" {
		return nil
	}
	parent, err := runstore.Find(tx, store.Key{Namespace: child.Namespace, Name: child.Parent})
	if err == nil && parent != nil && parent.Phase == v1.RunRunning {
		e.receive(tx, parent, newIncoming(childEndedEvent(child)))
	}
	return err
}

func (x *execution) hasPendingChild() bool {
	return slices.ContainsFunc(x.history.Pending, func(step *history.Step) bool { return step.Child != "" })
}

// cancelChildOf has the next commit cancel any child of a step. The child may exist even though its start has not been recorded.
func (x *execution) cancelChildOf(step *history.Step) {
	if step.Kind == v1.StepCall {
		x.childrenToCancel = append(x.childrenToCancel, x.history.ChildID(step))
	}
}

// cancelChildrenAtEnd cancels the children that nothing will wait for. The children of a failed run go on, since a retry needs them.
func (x *execution) cancelChildrenAtEnd() {
	isStopped := x.ending.Type == v1.EventRunCancelled || x.ending.Type == v1.EventRunTimedOut
	for _, step := range x.history.Steps {
		if (isStopped && !step.HasEnded()) || (step.Status == v1.StepAbandoned && x.calls[step.Number]) {
			x.cancelChildOf(step)
		}
	}
}

// writeCancellations asks each run of childrenToCancel to stop, if it exists and is running.
func (x *execution) writeCancellations(tx *database.Tx) error {
	for _, id := range x.childrenToCancel {
		child, err := runstore.Find(tx, store.Key{Namespace: x.key.Namespace, Name: id})
		if err != nil {
			return err
		}
		if child != nil && child.Phase == v1.RunRunning {
			x.receive(tx, child, newIncoming(v1.RunEvent{Type: v1.EventCancelRequested, IsForced: x.history.IsCancelForced}))
		}
	}
	return nil
}

// checkParentIsRunning returns an error if a call that is still in flight would start a child for a run that has ended.
func checkParentIsRunning(tx *database.Tx, key store.Key) error {
	parent, err := findRun(tx, key)
	if err == nil && parent.Phase != v1.RunRunning {
		return failure.RunConflict.New("run %s has ended, and starts no more runs", key.Name)
	}
	return err
}
