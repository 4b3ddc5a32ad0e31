package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// draftVersion returns an unsaved version for a function's current spec and package.
// The version has no name or sequence number yet.
func draftVersion(fn *v1.Function, pkg *v1.Package) *v1.FunctionVersion {
	return &v1.FunctionVersion{Spec: v1.FunctionVersionSpec{
		FunctionName:       fn.Name,
		FunctionUID:        fn.UID,
		FunctionGeneration: fn.Generation,
		Snapshot:           fn.Spec,
		PackageDigest:      pkg.Status.ContentHash,
		Filename:           pkg.Spec.Deployment.Filename,
		Previous:           fn.Status.Version,
		PublishedAt:        metav1.Now(),
	}}
}

// findOrCreateVersion returns a version that matches a function's spec and package. It tries the target of a rollback,
// then the serving version, and then the newest version. If none of them matches, it creates a version.
func (c *Controller) findOrCreateVersion(ctx context.Context, fn *v1.Function, pkg *v1.Package, env *v1.Environment) (*v1.FunctionVersion, error) {
	draft := draftVersion(fn, pkg)
	draft.Spec.Sequence = 1
	draft.Spec.EnvRuntimeImage = env.Spec.Runtime.Image
	draft.Spec.EnvObservedGeneration = env.Generation

	candidates := []*v1.FunctionVersion{c.view.VersionOf(fn, rolledBackTo(fn)), c.servingVersion(fn)}
	if versions := listVersions(c.view, store.KeyOf(fn)); len(versions) > 0 {
		newest := versions[len(versions)-1]
		draft.Spec.Sequence = newest.Spec.Sequence + 1
		// A version that has already served is reused only if its Previous field names the version that serves now.
		// Otherwise a later rollback would follow Previous to the wrong version.
		if newest.Spec.Previous == fn.Status.Version || !condition.Ready(newest).IsTrue() {
			candidates = append(candidates, newest)
		}
	}
	for _, version := range candidates {
		if version != nil && areEquivalent(version, draft) {
			return version, nil
		}
	}

	draft.Namespace = fn.Namespace
	draft.Name = kind.VersionName(fn.Name, strconv.FormatInt(draft.Spec.Sequence, 10))
	draft.Labels = map[string]string{v1.FunctionLabel: fn.Name}
	return store.Write(ctx, c.view, store.Store.Create, draft)
}

// areEquivalent reports whether two versions have the same code and the same settings, ignoring live settings.
func areEquivalent(a, b *v1.FunctionVersion) bool {
	return a.Spec.PackageDigest == b.Spec.PackageDigest &&
		a.Spec.Filename == b.Spec.Filename &&
		equality.Semantic.DeepEqual(versionedFields(a.Spec.Snapshot), versionedFields(b.Spec.Snapshot))
}

// versionedFields returns a copy of spec with only the fields that create a new version when they change.
func versionedFields(spec v1.FunctionSpec) v1.FunctionSpec {
	spec.Package.PackageRef = v1.PackageRef{}
	return withLiveSettings(spec, v1.FunctionSpec{})
}

// withLiveSettings returns a copy of spec that has the live settings of source.
// A live setting applies at once to whichever version serves, and changing it creates no version.
func withLiveSettings(spec, source v1.FunctionSpec) v1.FunctionSpec {
	spec.Concurrency = source.Concurrency
	spec.RequestsPerPod = source.RequestsPerPod
	spec.RetainPods = source.RetainPods
	spec.IdleTimeout = source.IdleTimeout
	spec.Invocation = source.Invocation
	spec.ProvisionedConcurrency = source.ProvisionedConcurrency
	spec.Versioning = source.Versioning
	spec.AllowLocal = source.AllowLocal

	// Every field of the execution strategy is live, except the executor type.
	executorType := spec.InvokeStrategy.ExecutionStrategy.ExecutorType
	spec.InvokeStrategy.ExecutionStrategy = source.InvokeStrategy.ExecutionStrategy
	spec.InvokeStrategy.ExecutionStrategy.ExecutorType = executorType
	return spec
}

// functionKeyOf returns the key of the function that a version belongs to.
func functionKeyOf(version *v1.FunctionVersion) store.Key {
	return store.SameNamespace(version, version.Spec.FunctionName)
}

// listVersions returns a function's versions, oldest first.
// The list includes versions left by a deleted function that had the same name.
func listVersions(view *store.View, function store.Key) []*v1.FunctionVersion {
	var versions []*v1.FunctionVersion
	for _, key := range view.Versions.Using(kind.Function, function) {
		if version := view.Versions.Get(key); version != nil {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, func(a, b *v1.FunctionVersion) int { return cmp.Compare(a.Spec.Sequence, b.Spec.Sequence) })
	return versions
}

// deleteOrphans deletes the versions left by deleted functions with this key.
// fn is the function that has the key now, or nil if there is none.
func (c *Controller) deleteOrphans(ctx context.Context, key store.Key, fn *v1.Function) error {
	for _, version := range listVersions(c.view, key) {
		if fn != nil && version.Spec.FunctionUID == fn.UID {
			continue
		}
		// The view may receive a version before it receives the version's function, so check the store too.
		stored, err := c.view.Store().Get(ctx, kind.Function, key)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && stored.GetUID() == version.Spec.FunctionUID {
			return apierrors.NewConflict(kind.Function.Resource(), key.Name, fmt.Errorf("the view does not have the function of %s yet", version.Name))
		}
		if _, err := store.Write(ctx, c.view, store.Store.Delete, version); err != nil {
			return err
		}
	}
	return nil
}

// setVersionReady writes a version's Ready condition, unless the state is Progressing or is unchanged.
// It first waits until every router has seen the version, so that a version that is marked ready can be called.
func (c *Controller) setVersionReady(ctx context.Context, version *v1.FunctionVersion, ready condition.State) error {
	if ready.Reason == v1.ReasonProgressing || ready == condition.Ready(version) {
		return nil
	}
	if err := c.pool.Sync(ctx, store.MarkOf(version)); err != nil {
		return err
	}
	_, err := reconcile.UpdateStatus(ctx, c.view, version, func(version *v1.FunctionVersion) {
		condition.Set(&version.Status.Conditions, version, v1.ConditionReady, ready)
	})
	return err
}

// adoptRestoredVersions handles a function that is being restored from a dump. The restored versions were already
// released on the original server, so it marks them as ready without a trial load.
// The version that the function's restoring annotation names becomes the serving version.
func (c *Controller) adoptRestoredVersions(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus) (condition.State, error) {
	for _, version := range listVersions(c.view, store.KeyOf(fn)) {
		if condition.Ready(version).IsFalse() {
			continue
		}
		if err := c.setVersionReady(ctx, version, condition.True); err != nil {
			return condition.State{}, err
		}
		if version.Name == fn.Annotations[kind.RestoringAnnotation] {
			status.Version = version.Name
			status.LatestVersion = version.Name
		}
	}
	return condition.False(v1.ReasonVersionNotFound, "its versions are being restored; if the restore was interrupted, run 'stoke restore' again"), nil
}
