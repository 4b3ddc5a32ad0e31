package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// This file shows the runs of workflows.

const (
	defaultRunsPage = 50
	maxRunsPage     = 1000
)

func (a *API) getRun(w http.ResponseWriter, r *http.Request) error {
	run, err := a.findRun(r)
	if resource := a.View.WorkflowRuns.Get(objectKey(r)); resource != nil && apierrors.IsNotFound(asStatusError(err)) {
		run, err = runWithoutHistory(resource), nil
	}
	if err != nil {
		return err
	}
	redactRun(requestToken(r), &run)
	writeJSON(w, http.StatusOK, run)
	return nil
}

// findRun returns the run that a request names, after any wait that the request asks for.
func (a *API) findRun(r *http.Request) (v1.Run, error) {
	wait, err := waitParameter(r)
	if err != nil {
		return v1.Run{}, err
	}
	wantsSteps := isQueryFlagSet(r, "steps")
	if wait > 0 {
		if run, err := a.awaitRun(r, objectKey(r), wait); err != nil || !wantsSteps {
			return run, err
		}
	}
	if !wantsSteps {
		return a.Workflows.Get(r.Context(), objectKey(r))
	}
	description, err := a.Workflows.Describe(r.Context(), objectKey(r))
	return description.Run, err
}

// runWithoutHistory presents a WorkflowRun that has no run in the database, because it could not start or was restored without data.
func runWithoutHistory(resource *v1.WorkflowRun) v1.Run {
	status := &resource.Status
	run := v1.Run{
		ID:         resource.Name,
		Namespace:  resource.Namespace,
		Workflow:   resource.Spec.WorkflowRef,
		Phase:      cmp.Or(status.Phase, v1.RunPending),
		StartedAt:  cmp.Or(status.StartedAt, resource.CreationTimestamp).Time,
		FinishedAt: status.FinishedAt.Time,
		Message:    condition.Of(resource, v1.ConditionAccepted).Message,
		Input:      resource.Spec.Input,
		Output:     status.Output,
	}
	if run.HasEnded() && run.Phase != v1.RunSucceeded {
		run.Error = &v1.RunError{Type: cmp.Or(status.ErrorType, v1.ErrorCancelled), Message: run.Message}
	}
	return run
}

// listUnstartedRuns returns the WorkflowRuns that a filter selects and that have not been accepted.
func (a *API) listUnstartedRuns(filter runstore.Filter) []v1.Run {
	var runs []v1.Run
	for resource := range a.View.WorkflowRuns.All() {
		run := runWithoutHistory(resource)
		if condition.Of(resource, v1.ConditionAccepted).IsFalse() && filter.Selects(&run) {
			run.Input = nil
			run.Error = nil
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b v1.Run) int { return cmp.Or(b.StartedAt.Compare(a.StartedAt), cmp.Compare(a.ID, b.ID)) })
	return runs
}

// getRunHistory leaves out the events' values, unless the request asks for them.
func (a *API) getRunHistory(w http.ResponseWriter, r *http.Request) error {
	wantsValues := isQueryFlagSet(r, "io")
	if caller := requestToken(r); wantsValues && caller.Access != v1.AccessFull {
		return admission.Forbidden(caller, "is read-only, %s", dataMayHoldSecrets)
	}
	description, err := a.Workflows.Describe(r.Context(), objectKey(r))
	if err != nil {
		return err
	}
	for i := range description.Events {
		if event := &description.Events[i]; !wantsValues {
			event.Input = nil
			event.Output = nil
			event.Cause = nil
		}
		redactError(requestToken(r), &description.Events[i].RunError)
	}
	writeItems(w, description.Events)
	return nil
}

func (a *API) listRuns(w http.ResponseWriter, r *http.Request) error {
	filter, err := parseRunFilter(r)
	if err != nil {
		return err
	}
	count, err := countParameter(r, "limit", defaultRunsPage, maxRunsPage)
	if err != nil {
		return err
	}
	list, err := a.Workflows.List(r.Context(), filter, count)
	if err != nil {
		return err
	}
	if isFirstPage := filter.After == 0; isFirstPage {
		unstarted := a.listUnstartedRuns(filter)
		list.Items = slices.Insert(list.Items, 0, unstarted[:min(len(unstarted), count)]...)
	}
	for i := range list.Items {
		redactRun(requestToken(r), &list.Items[i])
	}
	writeJSON(w, http.StatusOK, list)
	return nil
}

func parseRunFilter(r *http.Request) (filter runstore.Filter, err error) {
	query := r.URL.Query()
	filter.Namespace = namespaceToRead(r)
	filter.Workflow = query.Get("workflow")
	if filter.Workflow != "" && len(validation.IsDNS1123Label(filter.Workflow)) > 0 {
		return filter, apierrors.NewBadRequest(fmt.Sprintf("%.100q cannot be a workflow's name", filter.Workflow))
	}
	if status := query.Get("status"); status != "" {
		i := slices.IndexFunc(v1.RunPhases, func(phase string) bool { return strings.EqualFold(phase, status) })
		if i < 0 {
			return filter, apierrors.NewBadRequest(fmt.Sprintf("the status must be one of %s, not %.100q", strings.Join(v1.RunPhases, ", "), status))
		}
		filter.Phase = v1.RunPhases[i]
	}
	for name, bound := range map[string]*time.Time{"since": &filter.Since, "until": &filter.Until} {
		if query.Get(name) != "" && bound.UnmarshalText([]byte(query.Get(name))) != nil {
			return filter, apierrors.NewBadRequest("the parameter " + name + " must be a time such as 2030-01-31T09:00:00Z")
		}
	}
	if filter.After, err = strconv.ParseInt(cmp.Or(query.Get("cursor"), "0"), 10, 64); err != nil {
		return filter, apierrors.NewBadRequest("the cursor must be that of the page before")
	}
	return filter, nil
}
