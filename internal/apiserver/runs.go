package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file starts and controls the runs of workflows. runs_read.go shows them.

// maxRunWait limits how long one request waits for a run to end.
const maxRunWait = 5 * time.Minute

// runEndpoints returns the handlers for workflow runs, by URL pattern.
func (a *API) runEndpoints() map[string]handler {
	const (
		root      = "/apis/stoke/v1"
		namespace = root + namespacePath
		run       = namespace + "/runs/{name}"
	)
	endpoints := map[string]handler{
		"GET " + root + "/workflows":       a.listWorkflows,
		"GET " + namespace + "/workflows":  a.listWorkflows,
		"GET " + root + "/runs":            a.listRuns,
		"GET " + namespace + "/runs":       a.listRuns,
		"POST " + namespace + "/runs":      a.startRun,
		"DELETE " + namespace + "/runs":    a.deleteRuns,
		"GET " + run:                       a.getRun,
		"DELETE " + run:                    a.deleteRun,
		"GET " + run + "/history":          a.getRunHistory,
		"POST " + run + "/signal":          a.signalRun,
		"POST " + run + "/cancel":          a.cancelRun,
		"POST " + run + "/retry":           a.retryRun,
		"POST " + root + "/data/runs":      a.restoreRuns,
		"POST " + namespace + "/data/runs": a.restoreRuns,
	}
	for pattern, handle := range endpoints {
		endpoints[pattern] = func(w http.ResponseWriter, r *http.Request) error { return asStatusError(handle(w, r)) }
	}
	return endpoints
}

var reasonForStatus = map[int]metav1.StatusReason{
	http.StatusBadRequest:            metav1.StatusReasonBadRequest,
	http.StatusNotFound:              metav1.StatusReasonNotFound,
	http.StatusConflict:              metav1.StatusReasonConflict,
	http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
	http.StatusTooManyRequests:       metav1.StatusReasonTooManyRequests,
	http.StatusServiceUnavailable:    metav1.StatusReasonServiceUnavailable,
}

// asStatusError converts a refusal of the workflow engine. It returns any other error, or nil, unchanged.
func asStatusError(err error) error {
	if refusal, isRefusal := errors.AsType[*failure.Error](err); isRefusal {
		return newStatusError(int32(refusal.Status), reasonForStatus[refusal.Status], "%v", refusal)
	}
	return err
}

func (a *API) listWorkflows(w http.ResponseWriter, r *http.Request) error {
	writeItems(w, a.Workflows.Workflows(namespaceToRead(r)))
	return nil
}

// startRun responds with 201 for a new run, and with 200 if a run had the id already.
func (a *API) startRun(w http.ResponseWriter, r *http.Request) error {
	wait, err := waitParameter(r)
	if err != nil {
		return err
	}
	request := workflow.StartRequest{Namespace: r.PathValue("namespace"), Traceparent: r.Header.Get("Traceparent")}
	if err := a.readRunRequest(r, &request.RunRequest); err != nil {
		return err
	}
	run, isNew, err := a.Workflows.Start(r.Context(), request)
	if err == nil && (wait > 0 || !isNew) {
		run, err = a.awaitRun(r, store.Key{Namespace: run.Namespace, Name: run.ID}, wait)
	}
	if err != nil {
		return err
	}
	status := http.StatusOK
	if isNew {
		status = http.StatusCreated
	}
	writeJSON(w, status, run)
	return nil
}

func (a *API) readRunRequest(r *http.Request, request *v1.RunRequest) error {
	const otherFieldsBytes = 4096
	maxSize := a.Limits.RunValue
	maxSize.Max += otherFieldsBytes
	body, err := readBody(r, maxSize)
	if errors.As(err, new(*limit.ExceededError)) {
		err = fmt.Errorf("the input is %w", &limit.ExceededError{Limit: a.Limits.RunValue})
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, request); err != nil {
		return apierrors.NewBadRequest("cannot read the request: " + err.Error())
	}
	if request.Workflow == "" {
		return apierrors.NewBadRequest(`the request needs the field "workflow"`)
	}
	return nil
}

func waitParameter(r *http.Request) (time.Duration, error) {
	wait, err := windowParameter(r, "wait")
	return min(wait, maxRunWait), err
}

// awaitRun returns a run once it has ended, the wait is over, or the server begins to drain.
func (a *API) awaitRun(r *http.Request, key store.Key, wait time.Duration) (v1.Run, error) {
	waiting, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	defer context.AfterFunc(a.Serving, cancel)()
	return a.Workflows.Await(r.Context(), waiting, key)
}

func (a *API) signalRun(w http.ResponseWriter, r *http.Request) error {
	data, err := readBody(r, a.Limits.RunValue)
	if err != nil {
		return fmt.Errorf("the event's data is %w", err)
	}
	return respondWithNoContent(w, a.Workflows.Signal(r.Context(), objectKey(r), r.URL.Query().Get("event"), data))
}

// cancelRun also cancels a WorkflowRun that has not started.
func (a *API) cancelRun(w http.ResponseWriter, r *http.Request) error {
	if resource := a.View.WorkflowRuns.Get(objectKey(r)); resource != nil && resource.Status.Phase == v1.RunPending {
		cancelled := resource.DeepCopy()
		kind.SetAnnotation(cancelled, v1.CancelAnnotation, "true")
		_, err := store.Write(r.Context(), a.View, store.Store.Update, cancelled)
		return respondWithNoContent(w, err)
	}
	return respondWithNoContent(w, a.Workflows.Cancel(r.Context(), objectKey(r), isQueryFlagSet(r, "force")))
}

func (a *API) retryRun(w http.ResponseWriter, r *http.Request) error {
	options := workflow.RetryOptions{OnLatest: isQueryFlagSet(r, "latest"), From: r.URL.Query().Get("from")}
	run, err := a.Workflows.Retry(r.Context(), objectKey(r), options)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, run)
	return nil
}

func (a *API) deleteRun(w http.ResponseWriter, r *http.Request) error {
	return respondWithNoContent(w, a.Workflows.Delete(r.Context(), objectKey(r)))
}

func (a *API) deleteRuns(w http.ResponseWriter, r *http.Request) error {
	filter, err := parseRunFilter(r)
	if err != nil {
		return err
	}
	if filter == (runstore.Filter{Namespace: filter.Namespace}) && !isQueryFlagSet(r, "all") {
		return apierrors.NewBadRequest("choose the runs by workflow, status or time, or ask for all of them")
	}
	count, err := a.Workflows.DeleteEnded(r.Context(), filter)
	if err != nil {
		return err
	}
	writeCount(w, count)
	return nil
}

// respondWithNoContent responds with 204, unless err is set. It returns err.
func respondWithNoContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
