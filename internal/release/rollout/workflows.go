package rollout

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file has the rules of a release that are about workflows and their runs.

// dropDefaultRoutes drops the route that a deploy adds by default, if the route's function is a workflow.
func (p *plan) dropDefaultRoutes(isWorkflow func(function store.Key) bool) {
	for _, change := range p.request.changes {
		e := p.byID[idOf(change.object)]
		if change.unlessWorkflow && e.before == nil && isWorkflow(store.SameNamespace(change.object, kind.Owner(change.object))) {
			e.after = nil
			e.NewAnnotations = nil
		}
	}
}

// servesWorkflow reports whether the version that a function serves is a workflow.
func (p *plan) servesWorkflow(function store.Key) bool {
	fn := p.View.Functions.Get(function)
	return fn != nil && kind.IsWorkflow(p.View.VersionOf(fn, fn.Status.Version))
}

// adaptToWorkflows acts on what the trials have shown about which functions are workflows.
func (r *run) adaptToWorkflows(ctx context.Context) error {
	loadedWorkflows := map[store.Key]bool{}
	for _, e := range r.plan.entriesOf(kind.Function) {
		if e.trial == nil || !r.Pool.Report(e.trial).IsWorkflow {
			continue
		}
		loadedWorkflows[e.key] = true
		if err := retryWhileTemporary(ctx, r.Log, func() error { return r.Functions.MarkWorkflows(ctx, e.key) }); err != nil {
			return err
		}
	}
	if len(loadedWorkflows) == 0 {
		return nil
	}
	r.plan.dropDefaultRoutes(func(function store.Key) bool { return loadedWorkflows[function] })

	// The summary is made again, without losing what the trials have added to it.
	whatRuns := map[store.Key]string{}
	for _, obj := range r.status.Objects {
		if obj.Runs != "" {
			whatRuns[store.Key{Namespace: obj.Namespace, Name: obj.Name}] = obj.Runs
		}
	}
	r.status.Objects, r.status.ChangeCount = r.plan.summary()
	for i, obj := range r.status.Objects {
		if obj.Kind == kind.Function.Name {
			r.status.Objects[i].Runs = whatRuns[store.Key{Namespace: obj.Namespace, Name: obj.Name}]
		}
	}
	return nil
}

// describeNeedOfRuns says why workflow runs keep an object from being deleted. It returns "" if they do not.
func (c *Controller) describeNeedOfRuns(id objectID) string {
	if id.kind == kind.Function {
		if count := c.Functions.CountRunning(id.key); count > 0 {
			return fmt.Sprintf("%s has %s in progress, so it stays; a later release deletes it", id, english.Plural(int(count), "run", ""))
		}
	}
	if version := c.Functions.FindVersionOfRunsUsing(id.kind, id.key); version != nil {
		return fmt.Sprintf("%s is used by workflow runs of version %s, so it stays", id, version.Name)
	}
	return ""
}

// isWorkflowResource reports whether a function that an object calls is a Workflow that will exist after the release.
func (p *plan) isWorkflowResource(obj v1.Object, ref kind.Reference) bool {
	return ref.Kind == kind.Function && p.result(idFor(obj, kind.Reference{Kind: kind.Workflow, Name: ref.Name})) != nil
}

func (r *run) writeWorkflowRuns(ctx context.Context) error {
	return r.applyAll(ctx, r.plan.entriesOf(kind.WorkflowRun))
}
