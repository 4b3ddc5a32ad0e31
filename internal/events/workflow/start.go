package workflow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"syscall"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// idPattern matches the id of a run. An id is safe in a path, a header and a log's prefix.
var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:@+=~-]{0,252}$`)

// A StartRequest asks for a run.
type StartRequest struct {
	v1.RunRequest
	Namespace string
	// Traceparent is the trace context of the caller, or "".
	Traceparent string
	// Resource is the UID of the WorkflowRun that asks for the run, or "".
	Resource string

	// prefersFunction decides between a function and a Workflow that have the same name.
	prefersFunction bool
	// parent and depth are described at [v1.RunEvent].
	parent string
	depth  int
}

// Start starts a run, and returns once the run is on disk. If a run of the workflow has the id already, Start returns that run instead.
// The result has only the fields that a list of runs has.
func (e *Engine) Start(ctx context.Context, request StartRequest) (_ v1.Run, isNew bool, _ error) {
	callee := kind.ParseCallee(request.Workflow)
	request.ID = cmp.Or(request.ID, callee.Function+"-"+strings.ToLower(rand.Text()[:16]))
	started, err := e.findProgram(ctx, request.Namespace, callee, request.prefersFunction)
	if err != nil {
		return v1.Run{}, false, err
	}
	if !idPattern.MatchString(request.ID) {
		const rule = "up to 253 letters, digits and ._:@+=~- that begin with a letter or a digit"
		return v1.Run{}, false, failure.BadRequest.New("%.300q cannot be a run's id: use %s", request.ID, rule)
	}
	if err := e.checkIncomingValue("the input", request.Input); err != nil {
		return v1.Run{}, false, err
	}
	started.Type = v1.EventRunStarted
	started.At = time.Now().UTC().Truncate(time.Microsecond)
	started.Input = request.Input
	started.UID = cmp.Or(request.Resource, strings.ToLower(rand.Text()))
	started.Traceparent = e.traceStart(&request, callee.Function)
	started.Parent = request.parent
	started.Depth = request.depth

	row := &runstore.Run{
		Namespace: request.Namespace,
		ID:        request.ID,
		Workflow:  callee.Function,
		Version:   started.Version,
		Resource:  request.Resource,
		Phase:     v1.RunRunning,
		Started:   started.At,
		Due:       started.At,
	}
	run := row.Summary()
	existing, err := e.insert(ctx, row, started)
	switch {
	case err != nil:
		return v1.Run{}, false, err
	case existing == nil:
		return run, true, nil
	case existing.Workflow != run.Workflow || (request.Resource != "" && existing.Resource != request.Resource):
		return v1.Run{}, false, failure.RunConflict.New("another run, of workflow %s, has the id %s; choose another id", existing.Workflow, run.ID)
	}
	return existing.Summary(), false, nil
}

// insert stores a new run, and begins to execute it. If a run has the id already, insert returns that run and stores nothing.
func (e *Engine) insert(ctx context.Context, row *runstore.Run, started v1.RunEvent) (existing *runstore.Run, err error) {
	record := runstore.Encode(started)
	// The execution is given the run, so that it need not read what has just been written.
	x := e.newExecution(row.Key(), row.WorkflowKey())
	x.row = row
	x.history = &history.History{}
	x.history.Apply(started)
	x.historyBytes = int64(len(record))
	x.isRunning.Store(true)

	err = e.DB.Write(ctx, func(tx *database.Tx) (err error) {
		if existing, err = runstore.Find(tx, row.Key()); err != nil || existing != nil {
			return err
		}
		if started.Parent != "" {
			if err := checkParentIsRunning(tx, store.Key{Namespace: row.Namespace, Name: started.Parent}); err != nil {
				return err
			}
		}
		if err := e.checkRoom(tx, row, record); err != nil {
			return err
		}
		runstore.Insert(tx, row, record)
		tx.AfterCommit(func() { e.wake(x, nil) })
		return nil
	})
	return existing, e.asRefusal(ctx, err)
}

func (e *Engine) checkRoom(tx *database.Tx, row *runstore.Run, record []byte) error {
	if err := runstore.CheckRoom(tx, &e.Limits, row.WorkflowKey(), len(record)); err != nil {
		return failure.QueueFull.New("the stored runs are %v; make room with 'stoke workflow runs delete', or a shorter --run-retention", err)
	}
	return nil
}

// findProgram returns an event whose fields name the program that a new run of a workflow executes.
func (e *Engine) findProgram(ctx context.Context, namespace string, callee kind.Callee, prefersFunction bool) (v1.RunEvent, error) {
	key := store.Key{Namespace: namespace, Name: callee.Function}
	fn := e.View.Functions.Get(key)
	definition := e.View.Workflows.Get(key)
	if definition != nil && callee.Pin == "" && (fn == nil || !prefersFunction) {
		if fn != nil && kind.IsWorkflow(e.View.Resolve(fn, "")) {
			return v1.RunEvent{}, failure.BadRequest.New("%s names both a Workflow resource and a workflow in code; rename one of them", key.Name)
		}
		if valid := condition.Valid(definition); !valid.IsTrue() {
			return v1.RunEvent{}, failure.BadRequest.New("workflow %s is not valid: %s", key.Name, valid.Message)
		}
		return v1.RunEvent{Spec: &definition.Spec}, nil
	}
	if fn == nil {
		return v1.RunEvent{}, failure.FunctionNotFound.New("workflow %.100s does not exist in namespace %s", key.Name, namespace)
	}

	version := e.View.Resolve(fn, callee.Pin)
	if version == nil && callee.Pin != "" {
		return v1.RunEvent{}, failure.FunctionNotFound.New("function %s has no version or alias %.100s", fn.Name, callee.Pin)
	}
	if version == nil {
		return v1.RunEvent{}, failure.Unavailable.New("function %s is not ready", fn.Name).WithDetail(condition.Ready(fn).Message)
	}
	isWorkflow, err := e.IsWorkflow(ctx, version)
	if err == nil && !isWorkflow {
		err = failure.BadRequest.New("function %s is not a workflow; its code must use Stoke.workflow, or @stoke.workflow in Python", fn.Name)
	}
	return v1.RunEvent{Version: version.Name, Digest: version.Spec.PackageDigest}, err
}

// asRefusal turns an error of the database into a *failure.Error. It returns nil, or a refusal, unchanged.
func (e *Engine) asRefusal(ctx context.Context, err error) error {
	if err == nil || errors.As(err, new(*failure.Error)) {
		return err
	}
	e.warn(ctx, "the database has failed a request about a workflow run", err)
	if errors.Is(err, syscall.ENOSPC) {
		return failure.QueueUnavailable.New("the database's disk is full").WithDetail(err.Error())
	}
	return failure.QueueUnavailable.New("the database is unavailable").WithDetail(err.Error())
}
