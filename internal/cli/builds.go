package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// withSources puts before some objects the packages that their functions wait to have built.
func (a *app) withSources(ctx context.Context, objects []v1.Object) ([]v1.Object, error) {
	seen := map[store.Key]bool{}
	var sources []v1.Object
	for _, obj := range objects {
		if kind.Of(obj) == kind.Package {
			seen[store.KeyOf(obj)] = true
		} else if fn, ok := obj.(*v1.Function); ok && !kind.IsContainer(&fn.Spec) {
			key := store.Beside(fn, fn.Spec.Package.PackageRef.Name)
			if seen[key] {
				continue
			}
			seen[key] = true
			live, err := a.live(ctx, named(kind.Package, key))
			if err != nil {
				return nil, err
			}
			if pkg, ok := live.(*v1.Package); ok && kind.IsSource(pkg) {
				sources = append(sources, pkg)
			}
		}
	}
	return slices.Concat(sources, objects), nil
}

// followBuilds waits for the builds of those objects that are sources. The server bounds each.
func (a *app) followBuilds(ctx context.Context, objects []v1.Object) error {
	ctx, cancel := a.ifTimeoutGiven(ctx)
	defer cancel()
	for _, obj := range objects {
		if pkg, ok := obj.(*v1.Package); ok && kind.IsSource(pkg) {
			if err := a.followBuild(ctx, pkg); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitPlan waits until a package's status takes in its environment as that is now.
func (a *app) awaitPlan(ctx context.Context, pkg *v1.Package) error {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	env, err := a.live(ctx, named(kind.Environment, store.Beside(pkg, pkg.Spec.Environment.Name)))
	if env == nil {
		return err
	}
	_, err = a.client.Packages(pkg.Namespace).Await(ctx, pkg.Name, func(pkg *v1.Package) bool {
		if observed := pkg.Status.ObservedEnvironmentGeneration; observed > 0 {
			return observed >= env.GetGeneration()
		}
		return condition.Ready(pkg).Reason != v1.ReasonEnvironmentNotFound
	})
	return err
}

// withBuilds returns an environment, and the packages that it builds.
func (a *app) withBuilds(ctx context.Context, env *v1.Environment) ([]v1.Object, error) {
	packages, err := usersOf[*v1.Package](ctx, a, env)
	objects := []v1.Object{env}
	for _, pkg := range packages {
		if kind.IsSource(pkg) {
			objects = append(objects, pkg)
		}
	}
	return objects, err
}

// followBuild shows the log of a build as it runs, and that of one that has failed.
func (a *app) followBuild(ctx context.Context, pkg *v1.Package) error {
	if err := a.awaitPlan(ctx, pkg); err != nil {
		return a.explainWait(err, pkg)
	}
	var log builder.LogReader
	shown := false
	last, err := a.client.Packages(pkg.Namespace).Await(ctx, pkg.Name, func(pkg *v1.Package) bool {
		if !condition.IsCurrent(pkg) {
			return false
		}
		ready := condition.Ready(pkg)
		running := ready.Reason == v1.ReasonProgressing
		if !shown && ((running && a.verbosity > 0) || ready.Reason == v1.ReasonBuildFailed) {
			shown = true
			fmt.Fprintf(a.errOut, "Building %s\n", title(pkg))
		}
		if shown && (ready.Reason == v1.ReasonBuildFailed || pkg.Status.BuildStatus != v1.BuildFailed) {
			for line := range strings.Lines(printable(log.Next(pkg.Status.BuildLog))) {
				fmt.Fprint(a.errOut, "  ", line)
			}
		}
		return !running
	})
	return a.explainWait(err, cmp.Or(last, pkg))
}

// retryBuild has obj built again if it is a package whose build failed, since the cause may have passed.
func (a *app) retryBuild(ctx context.Context, obj v1.Object) error {
	if !hasFailedBuild(obj) {
		return nil
	}
	return a.client.Rebuild(ctx, obj.GetNamespace(), obj.GetName())
}

func hasFailedBuild(obj v1.Object) bool {
	pkg, ok := obj.(*v1.Package)
	return ok && kind.IsSource(pkg) && pkg.Status.BuildStatus == v1.BuildFailed && condition.Ready(pkg).IsFalse()
}
