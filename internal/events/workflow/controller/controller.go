// Package controller acts on Workflow and WorkflowRun resources. It writes their status, and has the engine do the rest.
package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

// statusDelay is how long after a run has changed its WorkflowRun is updated. It limits the status writes of a busy run.
const statusDelay = 200 * time.Millisecond

// A Controller reconciles Workflows and WorkflowRuns.
type Controller struct {
	view            *store.View
	engine          *workflow.Engine
	workflows, runs *reconcile.Loop
}

// New returns a controller. It registers handlers with the view, so it must be called before the view runs.
func New(view *store.View, engine *workflow.Engine, log *slog.Logger) *Controller {
	c := &Controller{view: view, engine: engine}
	c.workflows = reconcile.NewLoop(log, c.reconcileWorkflow)
	c.runs = reconcile.NewLoop(log, c.reconcileRun)

	view.Workflows.OnChange(store.OnLatest(func(definition *v1.Workflow) {
		c.workflows.Add(store.KeyOf(definition))
		c.addPendingRuns(store.KeyOf(definition))
	}))
	reconcile.WatchTargets(view, view.Workflows, c.workflows)
	view.WorkflowRuns.OnChange(store.OnLatest(func(run *v1.WorkflowRun) { c.runs.Add(store.KeyOf(run)) }))
	engine.OnResourceChange(func(run store.Key) { c.runs.AddAfter(statusDelay, run) })
	return c
}

// Run reconciles until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { c.workflows.Run(ctx, 1) })
	loops.Go(func() { c.runs.Run(ctx, 4) })

	// A WorkflowRun may have been deleted while no server ran.
	keys, err := c.engine.ListResourceRuns(ctx)
	for err != nil && retry.Sleep(ctx, 5*time.Second) {
		keys, err = c.engine.ListResourceRuns(ctx)
	}
	c.runs.Add(keys...)
}

// addPendingRuns schedules the WorkflowRuns that wait for a workflow.
func (c *Controller) addPendingRuns(definition store.Key) {
	for run := range c.view.WorkflowRuns.All() {
		if run.Status.Phase == v1.RunPending && store.SameNamespace(run, run.Spec.WorkflowRef) == definition {
			c.runs.Add(store.KeyOf(run))
		}
	}
}

func (c *Controller) reconcileWorkflow(ctx context.Context, key store.Key) error {
	definition := c.view.Workflows.Get(key)
	if definition == nil {
		return nil
	}
	valid := condition.Valid(definition)
	ready := valid
	if valid.IsTrue() {
		ready = reconcile.TargetsReady(c.view, definition)
	}
	_, err := reconcile.UpdateStatus(ctx, c.view, definition, func(definition *v1.Workflow) {
		definition.Status.ObservedGeneration = definition.Generation
		condition.Set(&definition.Status.Conditions, definition, v1.ConditionValidated, valid)
		condition.Set(&definition.Status.Conditions, definition, v1.ConditionReady, ready)
	})
	return err
}
