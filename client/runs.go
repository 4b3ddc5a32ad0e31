package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// WorkflowSummaries lists the workflows of both forms, in a namespace or in [AllNamespaces].
func (c *Client) WorkflowSummaries(ctx context.Context, namespace string) ([]v1.WorkflowSummary, error) {
	var list itemList[v1.WorkflowSummary]
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "workflows"), nil, nil, &list)
	return list.Items, err
}

// Runs starts, inspects and controls the workflow runs of one namespace.
type Runs struct {
	client    *Client
	namespace string
}

// Runs returns a client for a namespace's runs. With [AllNamespaces], it can only list them.
func (c *Client) Runs(namespace string) Runs { return Runs{client: c, namespace: namespace} }

func (r Runs) path(segments ...string) string {
	return endpointPath(r.namespace, append([]string{"runs"}, segments...)...)
}

// Start starts a run, or finds the run that has the request's id. It returns once the run has ended, or after wait.
// The server may end the wait early, so check [v1.Run.HasEnded].
func (r Runs) Start(ctx context.Context, request v1.RunRequest, wait time.Duration) (v1.Run, error) {
	var run v1.Run
	err := r.client.call(ctx, http.MethodPost, r.path(), url.Values{"wait": {wait.String()}}, request, &run)
	return run, err
}

// Get returns a run with its steps. A read-only token is not shown any input or output.
func (r Runs) Get(ctx context.Context, id string) (v1.Run, error) {
	var run v1.Run
	err := r.client.call(ctx, http.MethodGet, r.path(id), url.Values{"steps": {"true"}}, nil, &run)
	return run, err
}

// Await returns a run, without its steps, once it has ended.
func (r Runs) Await(ctx context.Context, id string) (v1.Run, error) {
	for {
		var run v1.Run
		err := r.client.call(ctx, http.MethodGet, r.path(id), url.Values{"wait": {"30s"}}, nil, &run)
		if err != nil || run.HasEnded() {
			return run, err
		}
		// The server does not wait for a WorkflowRun that has yet to start.
		if run.Phase == v1.RunPending {
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// History returns a run's events. They have their inputs, outputs and causes only if withValues is set.
func (r Runs) History(ctx context.Context, id string, withValues bool) ([]v1.RunEvent, error) {
	var list itemList[v1.RunEvent]
	err := r.client.call(ctx, http.MethodGet, r.path(id, "history"), url.Values{"io": {strconv.FormatBool(withValues)}}, nil, &list)
	return list.Items, err
}

// A RunFilter selects runs. A field that has its zero value selects every run.
type RunFilter struct {
	Workflow string
	// Status is a phase, in any letter case.
	Status string
	// Since and Until select the runs that started at or after Since, and before Until.
	Since, Until time.Time
}

func (f RunFilter) query() url.Values {
	query := url.Values{"workflow": {f.Workflow}, "status": {f.Status}}
	for name, bound := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !bound.IsZero() {
			query.Set(name, bound.Format(time.RFC3339Nano))
		}
	}
	return query
}

// List returns a page of up to limit runs, newest first. cursor is empty for the first page, and then that of the page before.
func (r Runs) List(ctx context.Context, filter RunFilter, limit int, cursor string) (v1.RunList, error) {
	query := filter.query()
	query.Set("limit", strconv.Itoa(limit))
	query.Set("cursor", cursor)
	var list v1.RunList
	err := r.client.call(ctx, http.MethodGet, r.path(), query, nil, &list)
	return list, err
}

// Signal sends a run an event. data may be nil.
func (r Runs) Signal(ctx context.Context, id, event string, data json.RawMessage) error {
	return r.client.call(ctx, http.MethodPost, r.path(id, "signal"), url.Values{"event": {event}}, data, nil)
}

// Cancel asks a run to stop. With force, the run's code gets no chance to clean up.
func (r Runs) Cancel(ctx context.Context, id string, force bool) error {
	return r.client.call(ctx, http.MethodPost, r.path(id, "cancel"), url.Values{"force": {strconv.FormatBool(force)}}, nil, nil)
}

// RetryOptions say how a run is retried.
type RetryOptions struct {
	// Latest moves the run to the version that now serves, or to the Workflow as it is now.
	Latest bool
	// From names the failed step to begin with. By default it is the step whose error has ended the run.
	From string
}

// Retry makes a run that has failed or timed out go on, from the step that failed.
func (r Runs) Retry(ctx context.Context, id string, opts RetryOptions) (v1.Run, error) {
	var run v1.Run
	query := url.Values{"latest": {strconv.FormatBool(opts.Latest)}, "from": {opts.From}}
	err := r.client.call(ctx, http.MethodPost, r.path(id, "retry"), query, nil, &run)
	return run, err
}

// Delete deletes a run that has ended.
func (r Runs) Delete(ctx context.Context, id string) error {
	return r.client.call(ctx, http.MethodDelete, r.path(id), nil, nil, nil)
}

// DeleteEnded deletes the runs that a filter selects and that have ended, and returns their number.
func (r Runs) DeleteEnded(ctx context.Context, filter RunFilter) (int, error) {
	query := filter.query()
	query.Set("all", "true")
	var done struct{ Count int }
	err := r.client.call(ctx, http.MethodDelete, r.path(), query, nil, &done)
	return done.Count, err
}
