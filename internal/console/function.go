package console

import (
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A functionPage is the template data for a function's page. It holds the data that all the tabs share,
// and the data of the selected tab.
type functionPage struct {
	*pageRequest
	Function *v1.Function
	Health   health
	History  v1.VersionHistory
	// Tab is the name of the selected tab.
	Tab string
	// Data is the value that the selected tab's tabLoader returned. If the loader failed, Data is the error message.
	Data any
}

// A tabLoader fetches the data for one tab of a function's page.
type tabLoader func(*functionPage) (any, error)

// tabHandler returns the handler for one tab of a function's page. The handler renders the template that has
// the same name as the tab.
func tabHandler(tabName string, load tabLoader) pageHandler {
	return func(req *pageRequest) error {
		namespace, name := req.functionInPath()
		fn, err := req.api.Functions(namespace).Get(req.ctx, name)
		if apierrors.IsNotFound(err) {
			return req.renderErrorPage(http.StatusNotFound, fmt.Sprintf("Namespace %s has no function named %s.", namespace, name))
		}
		if err != nil {
			return err
		}
		page := &functionPage{pageRequest: req, Function: fn, Tab: tabName}
		page.Health, err = req.fetchHealthOf(fn)
		if err != nil {
			return err
		}
		page.History, err = req.api.VersionHistory(req.ctx, namespace, name)
		if err != nil {
			return err
		}
		page.Data, err = load(page)
		if err != nil {
			// Show the error inside the function's page, so that the user can still reach the other tabs.
			page.Data = formatSentence(err.Error())
			return req.renderPage(statusCodeOf(err), fn.Name, "failed tab", page)
		}
		return req.renderPage(http.StatusOK, fn.Name, tabName, page)
	}
}

// A tabLink is a link to one tab of a function's page.
type tabLink struct {
	Name, Label string
	// Path is the suffix that the tab adds to the URL path of the function's page.
	Path string
}

// Tabs returns links to all the tabs, in the order that the page shows them.
func (p *functionPage) Tabs() []tabLink {
	tabs := []tabLink{
		{"metrics", "Metrics", ""},
		{"logs", "Logs", "/logs"},
		{"call", "Call", "/call"},
		{"triggers", "Triggers", "/triggers"},
		{"versions", "Versions", "/versions"},
		{"build", "Build", "/build"},
		{"letters", "Dead letters", "/letters"},
	}
	// A version that no longer serves may still have runs.
	if p.Tab == "runs" || slices.ContainsFunc(p.History.Items, kind.IsWorkflow) {
		tabs = slices.Insert(tabs, 1, tabLink{"runs", "Runs", "/runs"})
	}
	return tabs
}

// Path returns the URL path of the function's page.
func (p *functionPage) Path() string {
	return functionPath(p.Function.Namespace, p.Function.Name)
}

// CLIArgs returns the arguments that identify the function in a stoke command, such as "checkout -n shop".
func (p *functionPage) CLIArgs() string {
	return cliArgs(p.Function.Namespace, p.Function.Name)
}

// IsWorkflow reports whether the function's serving version is a workflow.
func (p *functionPage) IsWorkflow() bool {
	return slices.ContainsFunc(p.History.Items, func(version *v1.FunctionVersion) bool {
		return version.Name == p.Function.Status.Version && kind.IsWorkflow(version)
	})
}

func (p *functionPage) versionsNewestFirst() []*v1.FunctionVersion {
	versions := slices.Clone(p.History.Items)
	slices.Reverse(versions)
	return versions
}

// TroubleshootingTab returns a link to the tab that best explains why the function is unhealthy.
// That is the Build tab if the function's package is not ready or its last build failed, and the Logs tab otherwise.
func (p *functionPage) TroubleshootingTab() tabLink {
	if condition.Ready(p.Function).Reason == v1.ReasonPackageNotReady || p.failedBuild() != nil {
		return tabLink{"build", "See the build", "/build"}
	}
	return tabLink{"logs", "See the logs", "/logs"}
}
