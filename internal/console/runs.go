package console

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

const (
	// runsPath is the URL path of the list of all runs. The page of each run is below it.
	runsPath = rootPath + "runs"

	// timeInputLayout is the format in which a browser sends the value of a datetime-local input.
	timeInputLayout = "2006-01-02T15:04"
)

// runPath returns the URL path of a run's page.
func runPath(namespace, id string) string {
	return runsPath + "/" + url.PathEscape(namespace) + "/" + url.PathEscape(id)
}

// workflowRunsURL returns the URL of the list of one workflow's runs. It works for a workflow that has no function.
func workflowRunsURL(namespace, workflow string) string {
	return runsPath + "?" + url.Values{"namespace": {namespace}, "workflow": {workflow}}.Encode()
}

// severityByStatus has the severities of the phases of runs and the statuses of steps, which share some names.
// Any other status is idle.
var severityByStatus = map[string]severity{
	v1.RunRunning:   severityBusy,
	v1.StepWaiting:  severityBusy,
	v1.RunSucceeded: severityGood,
	v1.RunFailed:    severityBad,
	v1.RunTimedOut:  severityBad,
}

// statusBadge returns the badge for a run's phase or a step's status.
func statusBadge(status string) health {
	badge := health{Severity: severityByStatus[status], Label: status}
	if status == v1.RunTimedOut {
		badge.Label = "Timed out"
	}
	return badge
}

// A runList is the template data for one page of runs and its filter form.
// The list of all runs and a function's Runs tab both show it.
type runList struct {
	*pageRequest
	Runs []v1.Run
	// Namespaces and Workflows are the choices in the filter's menus. A function's Runs tab has neither menu.
	Namespaces, Workflows []string
	// IsFunctionTab is true on a function's Runs tab, where all the runs belong to one workflow.
	IsFunctionTab bool
	// Error explains why the runs could not be read. The page still shows the filter form with the error,
	// because an invalid filter may be the cause.
	Error string
	// NewestURL and OlderURL link to the first page and to the next page. A URL is empty if there is no other such page.
	NewestURL, OlderURL string
}

// Phases returns the choices in the status menu. It leaves out Pending, because a run is listed only once it has started.
func (*runList) Phases() []string {
	return []string{v1.RunRunning, v1.RunSucceeded, v1.RunFailed, v1.RunTimedOut, v1.RunCancelled}
}

// UnfilteredURL returns the URL of the list with no filter and no cursor. It returns "" if that is the current page.
func (l *runList) UnfilteredURL() string {
	if len(l.Query) == 0 {
		return ""
	}
	return l.r.URL.EscapedPath()
}

func showRuns(req *pageRequest) error {
	workflows, err := req.api.WorkflowSummaries(req.ctx, client.AllNamespaces)
	if err != nil {
		return err
	}
	namespace, workflow := req.Query.Get("namespace"), req.Query.Get("workflow")
	list := req.fetchRunList(namespace, workflow)
	list.addChoices(workflows, namespace, workflow)
	return req.renderPage(http.StatusOK, "Runs", "all runs", list)
}

func loadRunsTab(page *functionPage) (any, error) {
	list := page.fetchRunList(page.Function.Namespace, page.Function.Name)
	list.IsFunctionTab = true
	return list, nil
}

// fetchRunList fetches the page of runs that the query parameters "status", "since", "until" and "cursor" select.
// An empty namespace or workflow selects all namespaces or all workflows.
func (req *pageRequest) fetchRunList(namespace, workflow string) *runList {
	list := &runList{pageRequest: req}
	filter, err := req.runFilter(workflow)
	if err != nil {
		list.Error = formatSentence(err.Error())
		return list
	}
	cursor := req.Query.Get("cursor")
	page, err := req.api.Runs(namespace).List(req.ctx, filter, rowsPerPage, cursor)
	if err != nil {
		list.Error = formatSentence(err.Error())
		return list
	}
	list.Runs = page.Items
	if cursor != "" {
		list.NewestURL = req.URLWith("cursor", "")
	}
	if page.Cursor != "" {
		list.OlderURL = req.URLWith("cursor", page.Cursor)
	}
	return list
}

func (req *pageRequest) runFilter(workflow string) (filter client.RunFilter, err error) {
	filter.Workflow = workflow
	filter.Status = req.Query.Get("status")
	filter.Since, err = req.timeParameter("since")
	if err != nil {
		return filter, err
	}
	filter.Until, err = req.timeParameter("until")
	return filter, err
}

// timeParameter parses a query parameter as a time in the browser's time zone. A missing parameter gives the zero time.
func (req *pageRequest) timeParameter(name string) (time.Time, error) {
	text := req.Query.Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	parsed, err := time.ParseInLocation(timeInputLayout, text, req.timeZone)
	if err != nil {
		return time.Time{}, apierrors.NewBadRequest(fmt.Sprintf("%.80q is not a time such as 2030-01-31T09:00", text))
	}
	return parsed, nil
}

// addChoices fills the namespace and workflow menus. Runs outlive their workflow, so the menus also offer the namespaces
// and workflows of the listed runs, and the current selection.
func (l *runList) addChoices(workflows []v1.WorkflowSummary, selectedNamespace, selectedWorkflow string) {
	add := func(namespace, workflow string) {
		l.Namespaces = append(l.Namespaces, namespace)
		if selectedNamespace == "" || selectedNamespace == namespace {
			l.Workflows = append(l.Workflows, workflow)
		}
	}
	add(selectedNamespace, selectedWorkflow)
	for _, workflow := range workflows {
		add(workflow.Namespace, workflow.Name)
	}
	for _, run := range l.Runs {
		add(run.Namespace, run.Workflow)
	}
	l.Namespaces = menuChoices(l.Namespaces)
	l.Workflows = menuChoices(l.Workflows)
}

// menuChoices sorts names in place, and removes duplicates and empty names.
func menuChoices(names []string) []string {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	slices.Sort(names)
	return slices.Compact(names)
}
