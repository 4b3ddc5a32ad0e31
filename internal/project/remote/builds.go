package remote

import (
	"cmp"
	"context"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// withSourcePackages returns some objects, preceded by the source packages that the functions among them use.
func (s *Session) withSourcePackages(ctx context.Context, objects []v1.Object) ([]v1.Object, error) {
	seen := map[store.Key]bool{}
	var sources []v1.Object
	for _, obj := range objects {
		if kind.Of(obj) == kind.Package {
			seen[store.KeyOf(obj)] = true
		}
		fn, isFunction := obj.(*v1.Function)
		if !isFunction || kind.IsContainer(&fn.Spec) {
			continue
		}
		key := store.SameNamespace(fn, fn.Spec.Package.PackageRef.Name)
		if seen[key] {
			continue
		}
		seen[key] = true
		stored, err := s.Lookup(ctx, kind.Package, key)
		if err != nil {
			return nil, err
		}
		if isSourcePackage(stored) {
			sources = append(sources, stored)
		}
	}
	return slices.Concat(sources, objects), nil
}

func isSourcePackage(obj v1.Object) bool {
	pkg, ok := obj.(*v1.Package)
	return ok && kind.IsSource(pkg)
}

// WithPackagesBuiltBy returns an environment, followed by the source packages that it builds.
func (s *Session) WithPackagesBuiltBy(ctx context.Context, env *v1.Environment) ([]v1.Object, error) {
	packages, err := UsersOf[*v1.Package](ctx, s, env)
	objects := []v1.Object{env}
	for _, pkg := range packages {
		if kind.IsSource(pkg) {
			objects = append(objects, pkg)
		}
	}
	return objects, err
}

// followBuilds waits for the build of each source package among some objects. The server limits how long a build may take.
func (s *Session) followBuilds(ctx context.Context, objects []v1.Object) error {
	ctx, cancel := s.WithLongTimeout(ctx)
	defer cancel()
	for _, obj := range objects {
		if !isSourcePackage(obj) {
			continue
		}
		if err := s.followBuild(ctx, obj.(*v1.Package)); err != nil {
			return err
		}
	}
	return nil
}

// followBuild shows the log of a build while it runs, and the log of a build that has failed.
func (s *Session) followBuild(ctx context.Context, pkg *v1.Package) error {
	if err := s.awaitEnvironmentObserved(ctx, pkg); err != nil {
		return s.DescribeTimeout(err, pkg)
	}
	var log builder.LogReader
	isShown := false
	last, err := s.Client.Packages(pkg.Namespace).Await(ctx, pkg.Name, func(pkg *v1.Package) bool {
		if !condition.IsCurrent(pkg) {
			return false
		}
		reason := condition.Ready(pkg).Reason
		isRunning := reason == v1.ReasonProgressing
		hasFailed := reason == v1.ReasonBuildFailed
		if !isShown && (hasFailed || (isRunning && s.ShowsBuilds())) {
			isShown = true
			s.BuildStarted(pkg.Name)
		}
		// If the package failed before its build began, the log only repeats the error.
		hasBuildLog := hasFailed || pkg.Status.BuildStatus != v1.BuildFailed
		if isShown && hasBuildLog {
			s.BuildOutput(log.Next(pkg.Status.BuildLog))
		}
		return !isRunning
	})
	return s.DescribeTimeout(err, cmp.Or(last, pkg))
}

// awaitEnvironmentObserved waits until a package's status reflects its environment as that is now.
func (s *Session) awaitEnvironmentObserved(ctx context.Context, pkg *v1.Package) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	env, err := s.Lookup(ctx, kind.Environment, store.SameNamespace(pkg, pkg.Spec.Environment.Name))
	if err != nil || env == nil {
		return err
	}
	_, err = s.Client.Packages(pkg.Namespace).Await(ctx, pkg.Name, func(pkg *v1.Package) bool {
		if observed := pkg.Status.ObservedEnvironmentGeneration; observed > 0 {
			return observed >= env.GetGeneration()
		}
		return condition.Ready(pkg).Reason != v1.ReasonEnvironmentNotFound
	})
	return err
}
