package console

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
)

// maxNamesShown limits each list of names on a run's page: the child runs, the kept events and the awaited events.
const maxNamesShown = 20

// A runPage is the template data for a run's page.
type runPage struct {
	*pageRequest
	Run *v1.Run
	// FunctionPath is the URL path of the page of the run's function.
	// It is empty for the run of a state machine, and if the function has been deleted.
	FunctionPath string
	// LatestLabel names the program that a retry can move the run to, such as "v3".
	// It is empty if the workflow has been deleted, or if the run is already on the serving version.
	LatestLabel string
	Timeline    *timeline
}

// runInPath returns the namespace and the id of the run in the request's URL path.
func (req *pageRequest) runInPath() (namespace, id string) {
	return req.r.PathValue("namespace"), req.r.PathValue("id")
}

func showRun(req *pageRequest) error {
	namespace, id := req.runInPath()
	run, err := req.api.Runs(namespace).Get(req.ctx, id)
	if apierrors.IsNotFound(err) {
		message := fmt.Sprintf("Namespace %s has no run with the id %s. A run is deleted some time after it has ended.", namespace, id)
		return req.renderErrorPage(http.StatusNotFound, message)
	}
	if err != nil {
		return err
	}
	page := &runPage{pageRequest: req, Run: &run, Timeline: newTimeline(req, &run, time.Now())}
	if err := page.addWorkflow(); err != nil {
		return err
	}
	if row := page.Timeline.OpenRow(); row != nil {
		row.Log = page.fetchStepLog(row.RunStep)
	}
	return req.renderPage(http.StatusOK, run.ID, "run", page)
}

// addWorkflow looks up the run's function or Workflow resource, and sets FunctionPath and LatestLabel if it still exists.
func (p *runPage) addWorkflow() error {
	if p.IsStateMachine() {
		_, err := p.api.Workflows(p.Run.Namespace).Get(p.ctx, p.Run.Workflow)
		if err != nil {
			return ignoreNotFound(err)
		}
		p.LatestLabel = "the latest definition"
		return nil
	}
	fn, err := p.api.Functions(p.Run.Namespace).Get(p.ctx, p.Run.Workflow)
	if err != nil {
		return ignoreNotFound(err)
	}
	p.FunctionPath = functionPath(fn.Namespace, fn.Name)
	if fn.Status.Version != p.Run.Version {
		p.LatestLabel = shortVersion(fn.Status.Version)
	}
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Path returns the URL path of the run's page.
func (p *runPage) Path() string {
	return runPath(p.Run.Namespace, p.Run.ID)
}

// CLIArgs returns the arguments that identify the run in a stoke command, such as "order-1001 -n shop".
func (p *runPage) CLIArgs() string {
	return cliArgs(p.Run.Namespace, p.Run.ID)
}

// IsStateMachine reports whether the run belongs to a Workflow resource, and so has no function and no version.
func (p *runPage) IsStateMachine() bool {
	return p.Run.Version == ""
}

// CanCancel reports whether the page offers to cancel the run.
func (p *runPage) CanCancel() bool {
	return p.CanWrite() && !p.Run.HasEnded()
}

// CanSignal reports whether the page offers to send the run an event. A state machine cannot wait for an event.
func (p *runPage) CanSignal() bool {
	return p.CanWrite() && !p.Run.HasEnded() && !p.IsStateMachine()
}

// CanRetry reports whether the page offers to retry the run.
func (p *runPage) CanRetry() bool {
	return p.CanWrite() && (p.Run.Phase == v1.RunFailed || p.Run.Phase == v1.RunTimedOut)
}

// FailedStep returns the step whose failure has ended the run, or nil if there is no such step.
func (p *runPage) FailedStep() *v1.RunStep {
	if p.Run.Error == nil {
		return nil
	}
	number := p.Run.Error.FailedStep
	if number < 1 || number > len(p.Run.Steps) {
		return nil
	}
	return &p.Run.Steps[number-1]
}

// errorTitle returns an error's type and message. It leaves out the cause, which a page shows separately.
func errorTitle(err *v1.RunError) string {
	if err.Message == "" {
		return err.Type
	}
	return err.Type + ": " + err.Message
}

// StepURL returns the URL of the run's page with one step open.
func (p *runPage) StepURL(number int) string {
	return p.Path() + "?step=" + strconv.Itoa(number)
}

// A nameList is the beginning of a list of names that may be too long to show.
type nameList struct {
	Names []string
	// Omitted is the number of names that are left out because of maxNamesShown.
	Omitted int
}

func newNameList(names []string) nameList {
	shown := min(len(names), maxNamesShown)
	return nameList{Names: names[:shown], Omitted: len(names) - shown}
}

// Children returns the ids of the runs that the run's steps have started.
func (p *runPage) Children() nameList {
	var ids []string
	for _, step := range p.Run.Steps {
		if step.Child != "" {
			ids = append(ids, step.Child)
		}
	}
	return newNameList(ids)
}

// KeptEvents returns the names of the events that no step has taken yet, oldest first.
func (p *runPage) KeptEvents() nameList {
	return newNameList(p.Run.KeptEvents)
}

// AwaitedEvents returns the names of up to maxNamesShown events that the run waits for. The newest wait comes first,
// because an older wait may have lost a race.
func (p *runPage) AwaitedEvents() []string {
	var names []string
	for _, step := range slices.Backward(p.Run.Steps) {
		isAwaited := step.Kind == v1.StepWait && step.Status == v1.StepWaiting
		if isAwaited && len(names) < maxNamesShown && !slices.Contains(names, step.Target) {
			names = append(names, step.Target)
		}
	}
	return names
}
