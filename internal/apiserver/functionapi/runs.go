package functionapi

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store"
)

// serveRuns starts, signals and shows workflow runs. path is NAMESPACE, followed by what the function has added to /runs.
func (a *API) serveRuns(w http.ResponseWriter, r *http.Request, path string) {
	result, err := a.actOnRun(w, r, strings.Clone(path))
	if refusal, isRefusal := errors.AsType[*failure.Error](err); isRefusal {
		const isTrusted = false
		refusal.Write(w, isTrusted)
		return
	}
	writeJSON(w, http.StatusOK, result)
}

// actOnRun returns the body of the response. Its error is a *failure.Error.
func (a *API) actOnRun(w http.ResponseWriter, r *http.Request, path string) (any, error) {
	_, rawQuery, _ := strings.Cut(r.RequestURI, "?")
	query, queryErr := url.ParseQuery(strings.Clone(rawQuery))
	namespace, escapedID, _ := strings.Cut(path, "/")
	escapedID, action, _ := strings.Cut(escapedID, "/")
	id, idErr := url.PathUnescape(escapedID)
	body, bodyErr := readBody(w, r, a.limits.RunValue.Max)
	if err := errors.Join(queryErr, idErr, bodyErr); err != nil {
		return nil, failure.BadRequest.New("cannot read the request: %v", err)
	}

	key := store.Key{Namespace: namespace, Name: id}
	switch {
	case r.Method == http.MethodPost && id == "":
		request := v1.RunRequest{Workflow: query.Get("workflow"), ID: query.Get("id"), Input: body}
		run, _, err := a.workflows.Start(r.Context(), workflow.StartRequest{RunRequest: request, Namespace: namespace, Traceparent: r.Header.Get("Traceparent")})
		return run, err
	case r.Method == http.MethodPost && action == "signal":
		return struct{}{}, a.workflows.Signal(r.Context(), key, query.Get("event"), body)
	case r.Method == http.MethodPost && action == "cancel":
		const isForced = false
		return struct{}{}, a.workflows.Cancel(r.Context(), key, isForced)
	case r.Method == http.MethodGet && id != "" && action == "":
		return a.workflows.Get(r.Context(), key)
	}
	return nil, failure.RouteNotFound.New("use POST /runs?workflow=NAME, GET /runs/ID, POST /runs/ID/signal?event=NAME or POST /runs/ID/cancel")
}
