package rollout

import (
	"cmp"
	"context"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file stages the values, environments and packages that the trials need, and waits for the packages to be built.

// stagedID returns the object that stands for another object during the trials. That is its staged copy, or else the object itself.
func (r *run) stagedID(id objectID) objectID {
	if e := r.plan.byID[id]; e != nil && e.IsCopied {
		id.key.Name = kind.StagedName(string(r.release.UID), id.key.Name)
	}
	return id
}

func (r *run) stageInputs(ctx context.Context) error {
	for _, e := range r.plan.entriesOf(inputKinds...) {
		if !e.NeedsTrial {
			continue
		}
		if _, err := r.stage(ctx, r.stagedForm(e)); err != nil {
			return err
		}
	}
	return nil
}

// stagedForm returns the object to stage for an input.
func (r *run) stagedForm(e *entry) v1.Object {
	staged := userState(e.after)
	if e.IsCopied {
		// A copy belongs to no function, project or spec directory.
		staged.SetName(r.stagedID(e.objectID).key.Name)
		staged.SetLabels(nil)
		staged.SetAnnotations(nil)
		kind.SetAnnotation(staged, kind.LimitedAnnotation, e.after.GetAnnotations()[kind.LimitedAnnotation])
	}
	switch staged := staged.(type) {
	case *v1.Secret:
		staged.Immutable = false
	case *v1.ConfigMap:
		staged.Immutable = false
	case *v1.Package:
		staged.Spec.Environment.Name = r.stagedID(builderOf(staged)).key.Name
		offer := cmp.Or(e.NewAnnotations[kind.BuiltAnnotation], e.OldAnnotations[kind.BuiltAnnotation])
		kind.SetAnnotation(staged, kind.BuiltAnnotation, offer)
	}
	return staged
}

// stage stores an object with [kind.StagedAnnotation]. It leaves an object of that name alone unless that object is staged too.
func (r *run) stage(ctx context.Context, obj v1.Object) (v1.Object, error) {
	kind.SetAnnotation(obj, kind.StagedAnnotation, string(r.release.UID))
	return r.write(ctx, idOf(obj), func(current v1.Object) (v1.Object, error) {
		if current != nil && !kind.IsStaged(current) {
			return current, nil // The plan is rebased before the switch, which reports the conflict.
		}
		return obj, nil
	})
}

// awaitBuilds waits until every package that the release brings or tries is ready.
func (r *run) awaitBuilds(ctx context.Context) error {
	var packages []objectID
	for _, e := range r.plan.entriesOf(kind.Package) {
		if e.after == nil || (!e.NeedsTrial && (!e.isRequested || r.request.Spec.Lenient)) {
			continue
		}
		packages = append(packages, e.objectID)
		if err := r.retryFailedBuild(ctx, e); err != nil {
			return err
		}
	}
	for _, e := range r.plan.entriesOf(kind.Function) {
		if fn, _ := e.after.(*v1.Function); e.NeedsTrial && !kind.IsContainer(&fn.Spec) {
			packages = append(packages, packageOf(fn))
		}
	}
	for _, id := range packages {
		if err := r.awaitBuild(ctx, id); err != nil {
			return r.addWhatStillServes(err)
		}
	}
	return nil
}

// retryFailedBuild builds an unchanged package again if its build has failed, since the cause may have been temporary.
func (r *run) retryFailedBuild(ctx context.Context, e *entry) error {
	pkg := r.View.Packages.Get(e.key)
	if e.NeedsTrial || pkg == nil || !kind.IsSource(pkg) || !condition.Ready(pkg).IsFalse() {
		return nil
	}
	return r.Rebuild(ctx, e.key)
}

// awaitBuild waits until the staged form of a package is ready. It copies the log of a build into the release's status.
func (r *run) awaitBuild(ctx context.Context, id objectID) error {
	var pkg *v1.Package
	wasShown := false
	err := r.await(ctx, func() bool {
		pkg = r.View.Packages.Get(r.stagedID(id).key)
		if pkg == nil {
			return true
		}
		ready := condition.Ready(pkg)
		isDone := r.hasFinalStatus(pkg)
		if !isDone {
			r.setProgress(v1.ReleaseBuilding, "%s: %s", id, ready.Message)
		}
		isBuilding := !isDone && pkg.Status.SourceHash != "" && condition.IsCurrent(pkg)
		if isBuilding || ready.Reason == v1.ReasonBuildFailed || (wasShown && ready.IsTrue()) {
			wasShown = true
			r.status.Build = &v1.ReleaseBuild{Package: id.key.Name, Log: pkg.Status.BuildLog}
		}
		return isDone
	})
	switch {
	case err != nil:
		return err
	case pkg == nil:
		return fail(v1.ReasonPackageNotFound, "%s was deleted while the release ran", id)
	case condition.Ready(pkg).IsFalse():
		return fail(condition.Ready(pkg).Reason, "%s is not ready: %s", id, condition.Ready(pkg).Message)
	}
	if e := r.plan.byID[id]; e != nil && e.IsCopied && kind.IsSource(pkg) {
		// The package itself takes over the output of its copy, and is not built a second time.
		e.NewAnnotations = map[string]string{kind.BuiltAnnotation: builder.OfferOutput(pkg)}
	}
	if wasShown {
		_ = r.writeStatus(ctx) // This shows the end of the log before the next build replaces it.
	}
	return nil
}

// hasFinalStatus reports whether a package is ready or has failed, with its environment as that is now.
func (c *Controller) hasFinalStatus(pkg *v1.Package) bool {
	ready := condition.Ready(pkg)
	env := c.View.Environments.Get(builderOf(pkg).key)
	if env != nil && kind.IsSource(pkg) {
		observed := pkg.Status.ObservedEnvironmentGeneration
		if ready.Reason == v1.ReasonEnvironmentNotFound || (observed > 0 && observed < env.Generation) {
			return false
		}
	}
	return ready.IsTrue() || ready.IsFalse()
}
