package workflow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// This file answers questions about runs.

// A contextReader is a [database.Reader] of what has been committed.
type contextReader struct {
	ctx context.Context
	db  *database.DB
}

func (r contextReader) Query(statement string, args ...any) database.Rows {
	return r.db.Query(r.ctx, statement, args...)
}

func (e *Engine) reader(ctx context.Context) database.Reader { return contextReader{ctx, e.DB} }

// findRun returns a run's row, or a refusal if there is no such run.
func findRun(from database.Reader, key store.Key) (*runstore.Run, error) {
	var row *runstore.Run
	var err error
	if idPattern.MatchString(key.Name) {
		row, err = runstore.Find(from, key)
	}
	if err == nil && row == nil {
		err = failure.RunNotFound.New("run %.300q does not exist in namespace %s", key.Name, key.Namespace)
	}
	return row, err
}

func (e *Engine) readHistory(ctx context.Context, row *runstore.Run) (*history.History, runstore.Events, error) {
	events, err := runstore.ReadEvents(e.reader(ctx), row)
	if err != nil {
		return nil, events, err
	}
	if len(events.List) == 0 {
		return nil, events, failure.RunNotFound.New("run %s has just been deleted", row.ID)
	}
	h, err := history.Of(events.List...)
	if err != nil {
		return nil, events, fmt.Errorf("run %s: %w", row.Key(), err)
	}
	return h, events, nil
}

func (e *Engine) read(ctx context.Context, key store.Key) (*runstore.Run, *history.History, []v1.RunEvent, error) {
	row, err := findRun(e.reader(ctx), key)
	if err != nil {
		return nil, nil, nil, e.asRefusal(ctx, err)
	}
	h, events, err := e.readHistory(ctx, row)
	return row, h, events.List, e.asRefusal(ctx, err)
}

// A Description is everything that is known about a run.
type Description struct {
	v1.Run
	Events []v1.RunEvent
	// Resource is the UID of the run's WorkflowRun, or "".
	Resource          string
	IsCancelRequested bool
}

// Describe returns a run with its steps and its events.
func (e *Engine) Describe(ctx context.Context, key store.Key) (Description, error) {
	row, h, events, err := e.read(ctx, key)
	if err != nil {
		return Description{}, err
	}
	run := row.Summary()
	h.AddDetails(&run)
	run.Steps = h.DescribeSteps(run.ID)
	switch {
	case run.Error != nil:
		run.Message = run.Error.Summary()
	case run.HasEnded():
		run.Message = ""
	case run.Message == "":
		run.Message = h.DescribeWaits(h.Pending)
	}
	return Description{Run: run, Events: events, Resource: row.Resource, IsCancelRequested: h.IsCancelRequested}, nil
}

// Get returns a run without its steps.
func (e *Engine) Get(ctx context.Context, key store.Key) (v1.Run, error) {
	description, err := e.Describe(ctx, key)
	description.Steps = nil
	return description.Run, err
}

// Await is [Engine.Get], but first waits until the run has ended or waiting has ended.
func (e *Engine) Await(ctx, waiting context.Context, key store.Key) (v1.Run, error) {
	ended := make(chan v1.Run, 1)
	isKnownToRun := e.addWaiter(key, ended)
	defer e.removeWaiter(key, ended)
	if !isKnownToRun {
		row, err := findRun(e.reader(ctx), key)
		if err != nil {
			return v1.Run{}, e.asRefusal(ctx, err)
		}
		if row.Phase != v1.RunRunning {
			return e.Get(ctx, key)
		}
	}
	select {
	case run := <-ended:
		return run, nil
	case <-waiting.Done():
		return e.Get(ctx, key)
	}
}

// addWaiter has a run sent to a channel when it ends. It reports whether the run is known not to have ended yet.
func (e *Engine) addWaiter(key store.Key, ended chan<- v1.Run) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiters[key] = append(e.waiters[key], ended)
	x := e.executions[key]
	return x != nil && x.isRunning.Load()
}

func (e *Engine) removeWaiter(key store.Key, ended chan<- v1.Run) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiters[key] = slices.DeleteFunc(e.waiters[key], func(waiter chan<- v1.Run) bool { return waiter == ended })
	if len(e.waiters[key]) == 0 {
		delete(e.waiters, key)
	}
}

func (e *Engine) tellWaiters(key store.Key, run v1.Run) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, waiter := range e.waiters[key] {
		waiter <- run
	}
	delete(e.waiters, key)
}

// List returns a page of up to count runs.
func (e *Engine) List(ctx context.Context, filter runstore.Filter, count int) (v1.RunList, error) {
	rows, err := runstore.List(e.reader(ctx), filter, count+1)
	list := v1.RunList{Items: []v1.Run{}}
	if len(rows) > count {
		rows = rows[:count]
		list.Cursor = strconv.FormatInt(rows[count-1].Sequence, 10)
	}
	for _, row := range rows {
		list.Items = append(list.Items, row.Summary())
	}
	return list, e.asRefusal(ctx, err)
}

// Workflows lists the workflows of both forms, in a namespace or in all namespaces if that is empty.
func (e *Engine) Workflows(namespace string) []v1.WorkflowSummary {
	summaries := map[store.Key]v1.WorkflowSummary{}
	for fn := range e.View.Functions.All() {
		if kind.IsWorkflow(e.View.VersionOf(fn, fn.Status.Version)) {
			summaries[store.KeyOf(fn)] = v1.WorkflowSummary{Namespace: fn.Namespace, Name: fn.Name, Version: fn.Status.Version}
		}
	}
	for definition := range e.View.Workflows.All() {
		summaries[store.KeyOf(definition)] = v1.WorkflowSummary{Namespace: definition.Namespace, Name: definition.Name}
	}
	running := sumByWorkflow(runstore.CountRunning(e.DB))
	failed := sumByWorkflow(runstore.CountFailed(e.DB))
	for key, summary := range summaries {
		summary.Running = running[key]
		summary.Failed = failed[key]
		summaries[key] = summary
		if namespace != "" && key.Namespace != namespace {
			delete(summaries, key)
		}
	}
	return slices.SortedFunc(maps.Values(summaries), func(a, b v1.WorkflowSummary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

func sumByWorkflow(counts map[runstore.Program]int64) map[store.Key]int64 {
	sums := map[store.Key]int64{}
	for program, count := range counts {
		sums[program.Workflow] += count
	}
	return sums
}

// CountRunning returns how many runs of a function's code have not ended.
func (e *Engine) CountRunning(function store.Key) int64 {
	var total int64
	for program, count := range runstore.CountRunning(e.DB) {
		if program.Workflow == function && program.Version != "" {
			total += count
		}
	}
	return total
}

// NeedsVersion reports whether any run of a version has not ended, or can be retried.
func (e *Engine) NeedsVersion(version *v1.FunctionVersion) bool {
	return runstore.IsNeeded(e.DB, runstore.Program{Workflow: store.SameNamespace(version, version.Spec.FunctionName), Version: version.Name})
}
