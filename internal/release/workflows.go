package release

import (
	"context"
	"errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file records which versions are workflows. Only a runtime that has loaded the code can tell.

// IsWorkflow reports whether a version's code is a workflow. It loads the version if that is not known. The error is a *failure.Error.
func (c *Controller) IsWorkflow(ctx context.Context, version *v1.FunctionVersion) (bool, error) {
	if kind.IsWorkflow(version) {
		return true, nil
	}
	err := c.pool.Load(ctx, version)
	if err != nil && !errors.As(err, new(*failure.Error)) {
		err = failure.Unavailable.New("version %s could not be loaded", version.Name).WithDetail(err.Error())
	}
	c.loop.Add(functionKeyOf(version))
	return c.pool.Report(version).IsWorkflow, err
}

// MarkWorkflows adds [kind.WorkflowAnnotation] to each of a function's versions that has been loaded as a workflow.
func (c *Controller) MarkWorkflows(ctx context.Context, function store.Key) error {
	for _, version := range ListVersions(c.view, function) {
		if kind.IsWorkflow(version) || !c.pool.Report(version).IsWorkflow {
			continue
		}
		marked := version.DeepCopy()
		kind.SetAnnotation(marked, kind.WorkflowAnnotation, "true")
		if _, err := store.Write(ctx, c.view, store.Store.Update, marked); err != nil {
			return err
		}
	}
	return nil
}

// VersionUnneeded makes the controller look for a function's old versions to delete, because a run has stopped needing a version.
func (c *Controller) VersionUnneeded(function store.Key) {
	c.collection.AddAfter(collectionDelay, function)
}

// FindVersionOfRunsUsing returns a version that workflow runs need, and that cannot load without a Secret, a ConfigMap or an environment.
// It returns nil if there is no such version, or if the object is of another kind.
func (c *Controller) FindVersionOfRunsUsing(k *kind.Kind, key store.Key) *v1.FunctionVersion {
	if !k.IsCore() && k != kind.Environment {
		return nil
	}
	for version := range c.view.Versions.All() {
		if version.Namespace != key.Namespace || !c.IsNeededByRuns(version) {
			continue
		}
		if kind.Uses(version, k, key.Name) || (k == kind.Environment && kind.EnvironmentOf(version) == key) {
			return version
		}
	}
	return nil
}
