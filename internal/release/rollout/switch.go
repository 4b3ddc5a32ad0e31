package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/serving/router"
)

// switchOver puts a stored plan into effect. After a restart it runs again from its first step.
func (r *run) switchOver(ctx context.Context) error {
	return r.runSteps(ctx,
		r.restrictRoutes,     // No caller may reach new code through a route that is about to be stricter.
		r.holdFunctions,      // No function may get a version from half of its changes.
		r.writeInputs,        // Functions need their packages and environments.
		r.startNewFunctions,  // New code may call a new function, or send its results there.
		r.addProtectedRoutes, // Such a route may close part of a public route.
		r.switchFunctions,    // This step waits for any canaries.
		r.writeStagedValues,  // No old code is left to read the new values.
		r.confirmFunctions,   // Some functions needed those values to become ready.
		r.writeTriggers,      // Only now may callers be let in.
		r.deleteOldRoutes,    // Their successors serve by now.
		r.confirmTriggers,    // Up to here, a failed release can be undone completely.
		r.writeWorkflowRuns,  // A run takes effect at once. This is the last step that can fail the release.
		r.deleteOldObjects,   // This cannot be undone.
		r.deleteOldState,
	)
}

// apply gives an object its new state.
func (r *run) apply(ctx context.Context, e *entry) (v1.Object, error) {
	return r.writeDifference(ctx, e, e.before, e.after, e.NewAnnotations)
}

// applyAll gives each object its new state, unless the object is to be deleted.
func (r *run) applyAll(ctx context.Context, entries []*entry) error {
	for _, e := range entries {
		if e.after == nil || !e.needsWrite() {
			continue
		}
		if _, err := r.apply(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// writeDifference takes an object from one state to another, and sets some of the server's annotations. If to is nil, it deletes the object.
// A write that someone has made since the switch began counts as coming after the release, so it is kept.
func (r *run) writeDifference(ctx context.Context, e *entry, from, to v1.Object, annotations map[string]string) (v1.Object, error) {
	return r.write(ctx, e.objectID, func(current v1.Object) (next v1.Object, err error) {
		isCreation := false
		switch {
		case to == nil || (current == nil && from != nil):
			return nil, nil
		case from != nil:
			next, err = setFieldsUnlessChanged(userState(current), from, to)
			if err != nil {
				return nil, err
			}
		case current == nil || kind.IsStaged(current) || kind.IsAutomatic(current):
			next = userState(to)
			isCreation = true
		case r.hasCreated(current):
			next = userState(current)
		default:
			return nil, fail(v1.ReasonConflict, "%s was created by someone else while the release ran", e)
		}
		r.setServerAnnotations(next, current, annotations)
		if isCreation {
			kind.SetAnnotation(next, kind.ReleaseAnnotation, string(r.release.UID))
		}
		if e.PinsVersion || e.HasCanaryOfValues {
			pinVersion(next, current, e.Version)
		}
		if e.HasCanaryOfValues {
			next.GetAnnotations()[kind.RollbackAnnotation] += kind.CanarySuffix
		}
		return next, nil
	})
}

// hasCreated reports whether this release has created a stored object, which may be nil.
func (r *run) hasCreated(obj v1.Object) bool {
	return obj != nil && obj.GetAnnotations()[kind.ReleaseAnnotation] == string(r.release.UID)
}

// setServerAnnotations gives next the server's annotations of current, which may be nil, and then some more.
// It leaves out the marks of this release, so that the write puts the object into effect.
func (r *run) setServerAnnotations(next, current v1.Object, more map[string]string) {
	kind.CopyServerAnnotations(next, current)
	kind.SetAnnotation(next, kind.StagedAnnotation, "")
	if kind.MarkingRelease(next) == string(r.release.UID) {
		kind.SetAnnotation(next, kind.HeldAnnotation, "")
	}
	for name, value := range more {
		kind.SetAnnotation(next, name, value)
	}
}

// pinVersion makes the write of a function go back to an existing version. current is the stored function, or nil.
func pinVersion(next, current v1.Object, version string) {
	var generation int64
	if current != nil {
		generation = current.GetGeneration()
	}
	if current == nil || !equality.Semantic.DeepEqual(current.(*v1.Function).Spec, next.(*v1.Function).Spec) {
		generation++
	}
	kind.SetAnnotation(next, kind.RollbackAnnotation, fmt.Sprint(version, " ", generation))
}

// holdFunctions keeps functions from getting a version that has their new code and their old settings.
func (r *run) holdFunctions(ctx context.Context) error {
	held := slices.DeleteFunc(r.plan.entriesOf(kind.Function), func(e *entry) bool { return !e.NeedsHold })
	for _, e := range held {
		if err := r.annotate(ctx, e.objectID, kind.HeldAnnotation, string(r.release.UID)); err != nil {
			return err
		}
	}
	// Once a function's status shows the hold, any later status is about the new state.
	for _, e := range held {
		err := r.await(ctx, func() bool {
			fn := r.View.Functions.Get(e.key)
			return fn == nil || kind.MarkingRelease(fn) == "" || condition.Ready(fn) == release.Held || !condition.Valid(fn).IsTrue()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// isReadByOldCode reports whether an entry is a Secret or a ConfigMap whose old values must stay until the old code is gone.
func isReadByOldCode(e *entry) bool { return e.kind.IsCore() && e.IsCopied && e.before != nil }

// writeInputs writes the packages, the environments, and the values that no old code reads.
// A new environment comes before its packages. A changed environment comes after them, so that it finds each package's
// new output offered, and builds nothing.
func (r *run) writeInputs(ctx context.Context) error {
	values := slices.DeleteFunc(r.plan.entriesOf(kind.Secret, kind.ConfigMap), isReadByOldCode)
	newEnvironments := slices.DeleteFunc(r.plan.entriesOf(kind.Environment), func(e *entry) bool { return e.before != nil })
	if err := r.applyAll(ctx, slices.Concat(values, newEnvironments, r.plan.entriesOf(kind.Package, kind.Environment))); err != nil {
		return err
	}
	return r.awaitCopiedPackages(ctx)
}

func (r *run) awaitCopiedPackages(ctx context.Context) error {
	for _, e := range r.plan.entriesOf(kind.Package) {
		err := r.await(ctx, func() bool {
			pkg := r.View.Packages.Get(e.key)
			return !e.IsCopied || pkg == nil || r.hasFinalStatus(pkg)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) startNewFunctions(ctx context.Context) error {
	return r.switchVersions(ctx, func(e *entry) bool { return e.before == nil })
}

func (r *run) switchFunctions(ctx context.Context) error {
	return r.switchVersions(ctx, func(e *entry) bool { return e.before != nil })
}

// switchVersions writes some functions, and waits until those that have a new version serve it.
func (r *run) switchVersions(ctx context.Context, isIncluded func(*entry) bool) error {
	functions := slices.DeleteFunc(r.plan.entriesOf(kind.Function), func(e *entry) bool { return !isIncluded(e) })
	if err := r.applyAll(ctx, functions); err != nil {
		return err
	}
	return r.awaitServing(ctx, slices.DeleteFunc(functions, func(e *entry) bool { return !e.IsNewVersion }))
}

// handoverTimeout is how long new values wait for the requests that are still queued for an old version.
const handoverTimeout = 10 * time.Second

// writeStagedValues gives Secrets and ConfigMaps the values that the new versions have been reading from the staged copies.
func (r *run) writeStagedValues(ctx context.Context) error {
	values := slices.DeleteFunc(r.plan.entriesOf(kind.Secret, kind.ConfigMap), func(e *entry) bool { return !isReadByOldCode(e) })
	if len(values) == 0 {
		return nil
	}
	deadline := time.Now().Add(handoverTimeout)
	for _, e := range r.plan.entriesOf(kind.Function) {
		err := r.await(ctx, func() bool {
			old := r.View.Versions.Get(store.Key{Namespace: e.key.Namespace, Name: e.OldVersion})
			return !e.IsNewVersion || old == nil || !r.Pool.HasWaitingRequests(old) || time.Now().After(deadline)
		})
		if err != nil {
			return err
		}
	}
	if err := r.applyAll(ctx, values); err != nil {
		return err
	}
	// The routers must stop using the instances that have the old values.
	return r.Pool.Sync(ctx, store.Mark{})
}

// confirmFunctions waits for the tried functions that got no new version. They may have needed the new values to become ready.
func (r *run) confirmFunctions(ctx context.Context) error {
	return r.awaitServing(ctx, slices.DeleteFunc(r.plan.entriesOf(kind.Function), func(e *entry) bool { return !e.NeedsTrial || e.IsNewVersion }))
}

// callerKinds are the kinds whose objects send calls to functions. Aliases come first, since triggers may name them.
var callerKinds = kind.Where(func(k *kind.Kind) bool { return k.CallsFunctions })

func (r *run) writeTriggers(ctx context.Context) error {
	var ages router.AgeKeeper
	statesDuringSwitch := r.plan.statesDuringSwitch()
	for _, e := range r.plan.entriesOf(callerKinds...) {
		if e.after == nil || !e.needsWrite() {
			continue
		}
		from := cmp.Or(statesDuringSwitch[e], e.before)
		route, isRoute := e.after.(*v1.HTTPTrigger)
		if isRoute && e.before == nil && r.request.isRestore() && ages.NeedsLaterSecond(route) {
			retry.Sleep(ctx, time.Second)
		}
		written, err := r.writeDifference(ctx, e, from, e.after, e.NewAnnotations)
		if err != nil {
			return err
		}
		// The order of routes decides their conflicts, so each route is decided on before the next route is written.
		if isRoute {
			if err := r.awaitRouters(ctx, written); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) deleteOldRoutes(ctx context.Context) error {
	for _, e := range r.plan.entriesOf(kind.HTTPTrigger) {
		if e.after != nil || e.before == nil {
			continue
		}
		deleted, err := r.remove(ctx, e.objectID)
		if err != nil {
			return err
		}
		if err := r.awaitRouters(ctx, deleted); err != nil {
			return err
		}
	}
	return nil
}

// deleteOldObjects keeps an object that something has begun to use since the release was planned.
// Deleting a trigger or a function also deletes its queued events and its versions,
// which cannot be undone. So a refusal here does not fail the release.
func (r *run) deleteOldObjects(ctx context.Context) error {
	for _, e := range slices.Backward(r.plan.entriesOf(kind.All...)) {
		if e.after != nil || e.before == nil {
			continue
		}
		if user := firstBlockingUser(e.objectID, r.View.UsersOf(e.kind, e.key)); user != nil {
			r.warnf("%s", describeKept(e, user))
			continue
		}
		if need := r.describeNeedOfRuns(e.objectID); need != "" {
			r.warnf("%s", need)
			continue
		}
		deleted, err := r.remove(ctx, e.objectID)
		if err == nil && deleted != nil && e.kind.ReadByRouters {
			err = r.Pool.Sync(ctx, store.MarkOf(deleted))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			r.warnf("%s could not be deleted: %v", e, err)
		}
	}
	return nil
}
