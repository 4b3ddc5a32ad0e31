package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file finds or creates the version that each function is to serve, and the version to load as its trial.

func (r *run) stageVersions(ctx context.Context) error {
	for _, e := range r.plan.entriesOf(kind.Function) {
		var err error
		switch {
		case e.NeedsTrial:
			err = r.stageVersion(ctx, e)
		case len(e.restoredVersions) > 0:
			err = r.stageRestoredVersions(ctx, e)
		}
		if err != nil {
			return err
		}
	}
	r.status.Objects, r.status.ChangeCount = r.plan.summary()
	return nil
}

// functionAfter returns a function with the spec that the release gives it, and with its stored UID and status.
// A version must belong to a stored function, so a new function is staged first.
func (r *run) functionAfter(ctx context.Context, e *entry) (*v1.Function, error) {
	stored := e.stored
	if stored == nil {
		// An earlier function with this name may have left a route or a version behind.
		err := retryWhileTemporary(ctx, r.Log, func() error { return r.Functions.UpdateOwnedObjects(ctx, e.key) })
		if err != nil {
			return nil, err
		}
		stored, err = r.stage(ctx, userState(e.after))
		if err != nil {
			return nil, err
		}
	}
	fn := stored.(*v1.Function).DeepCopy()
	if !equality.Semantic.DeepEqual(fn.Spec, e.after.(*v1.Function).Spec) {
		kind.CopySpec(fn, e.after)
		fn.Generation++
	}
	return fn, nil
}

func (r *run) stageVersion(ctx context.Context, e *entry) error {
	fn, err := r.functionAfter(ctx, e)
	if err != nil {
		return err
	}
	draft, err := r.draftVersion(ctx, fn)
	if err != nil {
		return err
	}
	hasNewValues := slices.ContainsFunc(inputsOf(e.after), func(id objectID) bool { return id.kind.IsCore() && r.stagedID(id) != id })
	hasNewEnvironment := r.stagedID(environmentOf(fn)) != environmentOf(fn)
	hasNewPackage := r.stagedID(packageOf(fn)) != packageOf(fn)

	hasCanary := e.OldVersion != "" && release.HasCanary(fn)
	e.HasCanaryOfValues = hasNewValues && hasCanary && r.request.Spec.Rollback == nil

	version := r.findVersion(e, fn, draft, hasNewValues)
	if version == nil {
		version, err = r.createVersion(ctx, fn, draft)
		if err != nil {
			return err
		}
	}
	e.Version = version.Name
	e.IsNewVersion = version.Annotations[kind.ReleaseAnnotation] == string(r.release.UID)
	e.PinsVersion = r.request.Spec.Rollback != nil && e.Version != e.OldVersion
	if stored, exists := e.stored.(*v1.Function); exists && e.Version != e.OldVersion {
		e.NeedsHold = hasNewPackage || hasNewEnvironment || fn.Generation == stored.Generation
	}

	switch {
	case hasNewEnvironment || (hasNewValues && !e.IsNewVersion):
		e.trial, err = r.stageTrialVersion(ctx, fn, draft)
	case e.Version != e.OldVersion || r.mustLoadAgain(fn):
		e.trial = version
	}
	return err
}

// mustLoadAgain reports whether a function's serving version is loaded although the release does not change it.
// A release that brings a function's code shows that the code runs. A large release skips the functions that are known to run.
func (r *run) mustLoadAgain(fn *v1.Function) bool {
	pkg := r.plan.byID[packageOf(fn)]
	if pkg == nil || !pkg.isRequested || r.request.Spec.Rollback != nil {
		return false
	}
	_, isOnlyFunction := r.request.function()
	return isOnlyFunction || !condition.Of(r.plan.byID[idOf(fn)].stored, v1.ConditionHealthy).IsTrue()
}

// draftVersion returns an unsaved version of a function, with the code of its staged package.
func (r *run) draftVersion(ctx context.Context, fn *v1.Function) (*v1.FunctionVersion, error) {
	pkg, env := &v1.Package{}, &v1.Environment{}
	if !kind.IsContainer(&fn.Spec) {
		pkg = r.View.Packages.Get(r.stagedID(packageOf(fn)).key)
		err := retryWhileTemporary(ctx, r.Log, func() (err error) {
			env, err = builder.EnsureEnvironment(ctx, r.View, r.stagedID(environmentOf(fn)).key)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if pkg == nil || env == nil {
		return nil, fail(v1.ReasonConflict, "the package or the environment of %s was deleted while the release ran", kind.Title(fn))
	}
	draft := release.DraftVersion(fn, pkg, env)
	kind.SetAnnotation(draft, kind.ReleaseAnnotation, string(r.release.UID))
	return draft, nil
}

// findVersion returns an existing version that the function can serve in place of a draft, or nil.
func (r *run) findVersion(e *entry, fn *v1.Function, draft *v1.FunctionVersion, hasNewValues bool) *v1.FunctionVersion {
	names := []string{fn.Status.Version, fn.Status.LatestVersion}
	if e.HasCanaryOfValues {
		names = nil
	}
	if e.PinsVersion {
		names = slices.Insert(names, 0, e.Version)
	}
	for _, version := range slices.Backward(release.ListVersions(r.View, e.key)) {
		isFromThisRelease := version.Annotations[kind.ReleaseAnnotation] == string(r.release.UID)
		// A rollback serves an old version again under its own name. But only a new version can read the staged values.
		canServeAgain := r.request.Spec.Rollback != nil && !hasNewValues && condition.Ready(version).IsTrue()
		if isFromThisRelease || canServeAgain {
			names = append(names, version.Name)
		}
	}
	for _, name := range names {
		if version := r.View.VersionOf(fn, name); version != nil && release.AreEquivalent(version, draft) {
			return version
		}
	}
	return nil
}

// createVersion stores a draft as the function's next version.
// If the newest version is the same code and has failed to load, the draft replaces it, so that trying again uses no new number.
func (r *run) createVersion(ctx context.Context, fn *v1.Function, draft *v1.FunctionVersion) (*v1.FunctionVersion, error) {
	if versions := release.ListVersions(r.View, store.KeyOf(fn)); len(versions) > 0 {
		newest := versions[len(versions)-1]
		if condition.Ready(newest).Reason == v1.ReasonLoadFailed && release.AreEquivalent(newest, draft) {
			if _, err := r.remove(ctx, idOf(newest)); err != nil {
				return nil, err
			}
		}
	}
	var created *v1.FunctionVersion
	err := retryWhileTemporary(ctx, r.Log, func() error {
		numbered := draft.DeepCopy()
		release.NumberVersion(r.View, numbered)
		written, err := r.writeOnce(ctx, nil, numbered)
		created, _ = written.(*v1.FunctionVersion)
		return err
	})
	return created, err
}

// stageTrialVersion stores a version that exists only to be loaded with the staged values and the staged environment.
func (r *run) stageTrialVersion(ctx context.Context, fn *v1.Function, draft *v1.FunctionVersion) (*v1.FunctionVersion, error) {
	trial := draft.DeepCopy()
	trial.Name = kind.StagedName(string(r.release.UID), fn.Name)
	trial.Spec.Sequence = 1
	trial.Spec.Snapshot.Environment.Name = r.stagedID(environmentOf(fn)).key.Name
	// A version never changes, so the version from an earlier attempt is replaced.
	if _, err := r.remove(ctx, idOf(trial)); err != nil {
		return nil, err
	}
	staged, err := r.stage(ctx, trial)
	if err != nil {
		return nil, err
	}
	return staged.(*v1.FunctionVersion), nil
}

// stageRestoredVersions creates a function's versions from a dump. They were released on the original server, so they need no trial.
func (r *run) stageRestoredVersions(ctx context.Context, e *entry) error {
	fn, err := r.functionAfter(ctx, e)
	if err != nil || !kind.IsStaged(fn) {
		return err
	}
	for _, version := range e.restoredVersions {
		version.Spec.FunctionUID = fn.UID
		if _, err := r.write(ctx, idOf(version), func(v1.Object) (v1.Object, error) { return version, nil }); err != nil {
			return err
		}
		if err := r.setVersionReady(ctx, store.KeyOf(version), condition.True); err != nil {
			return err
		}
	}
	return nil
}
