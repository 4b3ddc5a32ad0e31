package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file decides whether a source needs building. The status holds all that it goes by,
// so a server that starts again carries on.

var waiting = condition.Progressing("waiting for its turn to be built")

func commandOf(pkg *v1.Package, env *v1.Environment) string {
	return cmp.Or(pkg.Spec.BuildCommand, env.Spec.Builder.Command)
}

// buildKeyOf is the digest of all that a build depends on, but the tools' own versions.
func buildKeyOf(pkg *v1.Package, env *v1.Environment, source string) string {
	builder := env.Spec.Builder
	builder.Command, builder.Image = commandOf(pkg, env), cmp.Or(builder.Image, env.Spec.Runtime.Image)
	inputs, _ := json.Marshal([]any{source, pkg.Spec.Source.Filename, builder, env.Spec.KeepArchive}) // they were read from JSON
	return fmt.Sprintf("%.16x", sha256.Sum256(inputs))
}

// plan queues a build of a source, unless its outcome is known.
func (c *Controller) plan(ctx context.Context, pkg *v1.Package, source string) error {
	env, err := Environment(ctx, c.View, store.Beside(pkg, pkg.Spec.Environment.Name))
	if err != nil {
		return err
	}
	status := v1.PackageStatus{BuildStatus: v1.BuildPending, SourceHash: source}
	if env == nil && condition.Ready(pkg).IsTrue() {
		return nil
	} else if env == nil {
		return c.write(ctx, pkg, status, condition.False(v1.ReasonEnvironmentNotFound, "environment %s, which builds it, does not exist", pkg.Spec.Environment.Name))
	}
	status.BuildKey, status.ObservedEnvironmentGeneration = buildKeyOf(pkg, env, source), env.Generation

	known := pkg
	if pkg.Status.BuildKey != status.BuildKey {
		known = c.twin(pkg, status.BuildKey)
	}
	adopt := func(outcome v1.PackageStatus, ready condition.State) error {
		outcome.ObservedEnvironmentGeneration = env.Generation
		return c.write(ctx, pkg, outcome, ready)
	}
	switch {
	case known == nil:
	case known.Status.BuildStatus == v1.BuildSucceeded && !c.lost(ctx, pkg, known.Status.ContentHash):
		return adopt(known.Status, condition.True)
	case known.Status.BuildStatus == v1.BuildFailed && condition.IsCurrent(pkg):
		return adopt(pkg.Status, condition.Ready(pkg))
	case known.Status.BuildStatus == v1.BuildRunning && condition.IsCurrent(pkg):
		c.builds.Add(store.KeyOf(pkg))
		return adopt(pkg.Status, condition.Ready(pkg))
	}
	if _, err := c.Runner.Recipe(env); err != nil {
		return adopt(v1.PackageStatus{BuildStatus: v1.BuildFailed}, condition.False(v1.ReasonUnsupported, "environment %s cannot build it: %v", env.Name, err))
	}
	defer c.builds.Add(store.KeyOf(pkg))
	return c.write(ctx, pkg, status, waiting)
}

// twin returns a package of the same environment that has been built from the same inputs, or nil.
func (c *Controller) twin(pkg *v1.Package, buildKey string) *v1.Package {
	for _, key := range c.View.Packages.Using(kind.Environment, store.Beside(pkg, pkg.Spec.Environment.Name)) {
		if other := c.View.Packages.Get(key); other != nil && other.Status.BuildKey == buildKey && other.Status.BuildStatus == v1.BuildSucceeded {
			return other
		}
	}
	return nil
}

// Rebuild has a package built again, although nothing that it names has changed.
func (c *Controller) Rebuild(ctx context.Context, key store.Key) (err error) {
	for range 10 { // a build that runs writes its log
		var stored v1.Object
		if stored, err = c.View.Store().Get(ctx, kind.Package, key); err != nil {
			return err
		}
		pkg := stored.(*v1.Package)
		if !kind.IsSource(pkg) {
			return apierrors.NewBadRequest(fmt.Sprintf("package %s has a deployment archive, so it is not built; give it a source alone with 'stoke pkg update --src'", key.Name))
		}
		err = c.write(ctx, pkg, v1.PackageStatus{BuildStatus: v1.BuildPending, BuildKey: pkg.Status.BuildKey}, waiting)
		if !apierrors.IsConflict(err) {
			break
		}
	}
	c.downloads.Add(key) // in case it was pending already, and so has not changed
	return err
}
