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

// draft returns the version that a function's spec and package amount to, with no number yet.
func draft(fn *v1.Function, pkg *v1.Package) *v1.FunctionVersion {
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

// versionFor returns a version that runs as a function's spec and package say: the
// one that serves, one that it was rolled back to, the newest, or one that it makes.
func (c *Controller) versionFor(ctx context.Context, fn *v1.Function, pkg *v1.Package, env *v1.Environment) (*v1.FunctionVersion, error) {
	wanted := draft(fn, pkg)
	wanted.Spec.Sequence, wanted.Spec.EnvRuntimeImage, wanted.Spec.EnvObservedGeneration = 1, env.Spec.Runtime.Image, env.Generation
	known := []*v1.FunctionVersion{c.view.VersionOf(fn, rollbackTarget(fn)), c.serving(fn)}
	if all := versionsNamed(c.view, store.KeyOf(fn)); len(all) > 0 {
		newest := all[len(all)-1]
		// One that has served, and comes back after another, would be rolled back to the wrong one.
		if wanted.Spec.Sequence = newest.Spec.Sequence + 1; newest.Spec.Previous == fn.Status.Version || !condition.Ready(newest).IsTrue() {
			known = append(known, newest)
		}
	}
	for _, version := range known {
		if version != nil && runsTheSame(version, wanted) {
			return version, nil
		}
	}

	wanted.Namespace, wanted.Name = fn.Namespace, kind.VersionName(fn.Name, strconv.FormatInt(wanted.Spec.Sequence, 10))
	wanted.Labels = map[string]string{v1.FunctionLabel: fn.Name}
	return store.Write(ctx, c.view, store.Store.Create, wanted)
}

// runsTheSame reports whether two versions differ only in what applies live.
func runsTheSame(a, b *v1.FunctionVersion) bool {
	return a.Spec.PackageDigest == b.Spec.PackageDigest && a.Spec.Filename == b.Spec.Filename &&
		equality.Semantic.DeepEqual(versioned(a.Spec.Snapshot), versioned(b.Spec.Snapshot))
}

// versioned clears the parts of a spec that make no version.
func versioned(spec v1.FunctionSpec) v1.FunctionSpec {
	spec.Package.PackageRef = v1.PackageRef{}
	return withLiveSettings(spec, v1.FunctionSpec{})
}

// withLiveSettings gives a spec those settings of another that apply at once, whichever version serves.
func withLiveSettings(spec, live v1.FunctionSpec) v1.FunctionSpec {
	spec.Concurrency, spec.RequestsPerPod, spec.RetainPods, spec.IdleTimeout = live.Concurrency, live.RequestsPerPod, live.RetainPods, live.IdleTimeout
	spec.Invocation, spec.ProvisionedConcurrency, spec.Versioning = live.Invocation, live.ProvisionedConcurrency, live.Versioning
	spec.AllowLocal = live.AllowLocal
	live.InvokeStrategy.ExecutionStrategy.ExecutorType = spec.InvokeStrategy.ExecutionStrategy.ExecutorType
	spec.InvokeStrategy.ExecutionStrategy = live.InvokeStrategy.ExecutionStrategy
	return spec
}

// versionsNamed returns the versions of a function and of its past namesakes, oldest first.
func versionsNamed(view *store.View, function store.Key) []*v1.FunctionVersion {
	var versions []*v1.FunctionVersion
	for _, key := range view.Versions.Using(kind.Function, function) {
		if version := view.Versions.Get(key); version != nil {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, func(a, b *v1.FunctionVersion) int { return cmp.Compare(a.Spec.Sequence, b.Spec.Sequence) })
	return versions
}

// deleteOrphans deletes the versions that are not fn's, which may be nil.
func (c *Controller) deleteOrphans(ctx context.Context, key store.Key, fn *v1.Function) error {
	for _, version := range versionsNamed(c.view, key) {
		if fn != nil && version.Spec.FunctionUID == fn.UID {
			continue
		}
		// The view may have a version before it has the function.
		stored, err := c.view.Store().Get(ctx, kind.Function, key)
		if err == nil && stored.GetUID() == version.Spec.FunctionUID {
			return apierrors.NewConflict(kind.Function.Resource(), key.Name, fmt.Errorf("the view is behind %s", version.Name))
		} else if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if _, err := store.Write(ctx, c.view, store.Store.Delete, version); err != nil {
			return err
		}
	}
	return nil
}

// mark records the verdict on a version, once there is one. Routers know of a
// version before it is marked as released.
func (c *Controller) mark(ctx context.Context, version *v1.FunctionVersion, verdict condition.State) error {
	if verdict.Reason == v1.ReasonProgressing || verdict == condition.Ready(version) {
		return nil
	}
	if err := c.pool.Sync(ctx, store.MarkOf(version)); err != nil {
		return err
	}
	_, err := reconcile.Status(ctx, c.view, version, func(version *v1.FunctionVersion) {
		condition.Set(&version.Status.Conditions, version, v1.ConditionReady, verdict)
	})
	return err
}

// restore takes the versions that a function is being given as released, as they were where they came from.
func (c *Controller) restore(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus) (condition.State, error) {
	for _, version := range versionsNamed(c.view, store.KeyOf(fn)) {
		if condition.Ready(version).IsFalse() {
			continue
		} else if err := c.mark(ctx, version, condition.True); err != nil {
			return condition.State{}, err
		}
		if version.Name == fn.Annotations[kind.RestoringAnnotation] {
			status.Version, status.LatestVersion = version.Name, version.Name
		}
	}
	return condition.False(v1.ReasonVersionNotFound, "its versions are being restored; if that was cut short, run 'stoke restore' again"), nil
}
