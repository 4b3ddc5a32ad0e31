package rollout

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
		if !e.IsTried {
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
			return current, nil // The plan is rebased before it is committed, which reports the conflict.
		}
		return obj, nil
	})
}

// awaitBuilds waits until every package that the release brings or tries is ready.
func (r *run) awaitBuilds(ctx context.Context) error {
	var packages []objectID
	for _, e := range r.plan.entriesOf(kind.Package) {
		if e.after == nil || (!e.IsTried && (!e.isRequested || r.request.Spec.Lenient)) {
			continue
		}
		packages = append(packages, e.objectID)
		if err := r.retryFailedBuild(ctx, e); err != nil {
			return err
		}
	}
	for _, e := range r.plan.entriesOf(kind.Function) {
		if fn, _ := e.after.(*v1.Function); e.IsTried && !kind.IsContainer(&fn.Spec) {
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
	if e.IsTried || pkg == nil || !kind.IsSource(pkg) || !condition.Ready(pkg).IsFalse() {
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

// cleanUp deletes what a release has staged, and releases the functions that it holds.
// It also disposes of the release's versions that are still on trial. If the switch has begun, those versions may have had calls
// in a canary, so they are kept with their logs.
func (c *Controller) cleanUp(ctx context.Context, releaseUID string, hasSwitched bool) error {
	for _, obj := range slices.Backward(c.View.MarkedBy(releaseUID)) {
		var err error
		if kind.IsStaged(obj) {
			_, err = c.remove(ctx, idOf(obj))
		} else {
			err = c.annotate(ctx, idOf(obj), kind.HeldAnnotation, "")
		}
		if err != nil {
			return err
		}
	}
	for version := range c.View.Versions.All() {
		if version.Annotations[kind.ReleaseAnnotation] != releaseUID || !c.isOnTrial(version) {
			continue
		}
		var err error
		if hasSwitched {
			err = c.setVersionReady(ctx, store.KeyOf(version), condition.False(v1.ReasonCancelled, "its release was undone"))
		} else {
			_, err = c.remove(ctx, idOf(version))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) isOnTrial(version *v1.FunctionVersion) bool {
	fn := c.View.Functions.Get(store.SameNamespace(version, version.Spec.FunctionName))
	return fn != nil && kind.IsOnTrial(fn, version)
}

// cleanUpAbandoned cleans up after the releases that were deleted while no server ran them.
func (c *Controller) cleanUpAbandoned(ctx context.Context) error {
	abandoned := map[string]bool{}
	for _, k := range kind.All {
		for _, obj := range c.View.Objects(k) {
			abandoned[kind.MarkingRelease(obj)] = true
			if version, isVersion := obj.(*v1.FunctionVersion); isVersion && c.isOnTrial(version) {
				abandoned[version.Annotations[kind.ReleaseAnnotation]] = true
			}
		}
	}
	delete(abandoned, "")
	for release := range c.View.Releases.All() {
		if !release.HasEnded() {
			delete(abandoned, string(release.UID))
		}
	}
	for releaseUID := range abandoned {
		const hasSwitched = true // That is not known, and keeping a version is the safe choice.
		if err := c.cleanUp(ctx, releaseUID, hasSwitched); isTemporary(err) {
			return err
		}
	}
	return nil
}
