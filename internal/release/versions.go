package release

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// DraftVersion returns an unsaved version for a function's spec, package and environment.
// The version has no name or sequence number yet. For a container function, pkg and env must be empty objects.
func DraftVersion(fn *v1.Function, pkg *v1.Package, env *v1.Environment) *v1.FunctionVersion {
	return &v1.FunctionVersion{
		ObjectMeta: metav1.ObjectMeta{Namespace: fn.Namespace, Labels: map[string]string{v1.FunctionLabel: fn.Name}},
		Spec: v1.FunctionVersionSpec{
			FunctionName:          fn.Name,
			FunctionUID:           fn.UID,
			FunctionGeneration:    fn.Generation,
			Snapshot:              fn.Spec,
			PackageDigest:         pkg.Status.ContentHash,
			Filename:              pkg.Spec.Deployment.Filename,
			Previous:              fn.Status.Version,
			EnvRuntimeImage:       env.Spec.Runtime.Image,
			EnvObservedGeneration: env.Generation,
			PublishedAt:           metav1.Now(),
		},
	}
}

// NumberVersion gives a draft the sequence number and the name that follow its function's newest version.
func NumberVersion(view *store.View, draft *v1.FunctionVersion) {
	draft.Spec.Sequence = 1
	if versions := ListVersions(view, functionKeyOf(draft)); len(versions) > 0 {
		draft.Spec.Sequence = versions[len(versions)-1].Spec.Sequence + 1
	}
	draft.Name = kind.NumberedVersionName(draft.Spec.FunctionName, draft.Spec.Sequence)
}

// findOrCreateVersion returns a version that matches a function's spec and package. It tries the target of a rollback,
// the serving version, a latest version that has not served, and the newest version. If none of them matches, it creates a version.
func (c *Controller) findOrCreateVersion(ctx context.Context, fn *v1.Function, pkg *v1.Package, env *v1.Environment) (*v1.FunctionVersion, error) {
	draft := DraftVersion(fn, pkg, env)
	candidates := []*v1.FunctionVersion{c.view.VersionOf(fn, rolledBackTo(fn)), c.servingVersion(fn)}
	if latest := c.view.VersionOf(fn, fn.Status.LatestVersion); latest != nil && !condition.Ready(latest).IsTrue() {
		candidates = append(candidates, latest)
	}
	if versions := ListVersions(c.view, store.KeyOf(fn)); len(versions) > 0 {
		newest := versions[len(versions)-1]
		// A version that has already served is reused only if its Previous field names the version that serves now.
		// Otherwise a later rollback would follow Previous to the wrong version.
		if newest.Spec.Previous == fn.Status.Version || !condition.Ready(newest).IsTrue() {
			candidates = append(candidates, newest)
		}
	}
	for _, version := range candidates {
		if version != nil && AreEquivalent(version, draft) {
			return version, nil
		}
	}

	NumberVersion(c.view, draft)
	return store.Write(ctx, c.view, store.Store.Create, draft)
}

// AreEquivalent reports whether two versions have the same code and the same settings, ignoring live settings.
func AreEquivalent(a, b *v1.FunctionVersion) bool {
	return a.Spec.PackageDigest == b.Spec.PackageDigest &&
		a.Spec.Filename == b.Spec.Filename &&
		equality.Semantic.DeepEqual(versionedFields(a.Spec.Snapshot), versionedFields(b.Spec.Snapshot))
}

// versionedFields returns a copy of spec with only the fields that create a new version when they change.
func versionedFields(spec v1.FunctionSpec) v1.FunctionSpec {
	spec.Package.PackageRef = v1.PackageRef{}
	return WithLiveSettings(spec, v1.FunctionSpec{})
}

// WithLiveSettings returns a copy of spec that has the live settings of source.
// A live setting applies at once to whichever version serves, and changing it creates no version.
func WithLiveSettings(spec, source v1.FunctionSpec) v1.FunctionSpec {
	spec.Concurrency = source.Concurrency
	spec.RequestsPerPod = source.RequestsPerPod
	spec.RetainPods = source.RetainPods
	spec.IdleTimeout = source.IdleTimeout
	spec.Suspend = source.Suspend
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

// livePaths lists the fields that [WithLiveSettings] copies, and a function's metadata. executorTypePath is the exception within them.
var livePaths = []string{
	"metadata", "spec.concurrency", "spec.requestsPerPod", "spec.retainPods", "spec.idletimeout", "spec.suspend", "spec.invocation",
	"spec.provisionedConcurrency", "spec.versioning", "spec.allowLocal", "spec.InvokeStrategy.ExecutionStrategy",
}

const executorTypePath = "spec.InvokeStrategy.ExecutionStrategy.ExecutorType"

// AreLiveSettings reports whether each of some paths names a live setting of a function, or one of its labels or annotations.
func AreLiveSettings(paths []string) bool {
	return len(fieldmask.Without(paths, livePaths)) == 0 && !fieldmask.Overlap(executorTypePath, paths)
}

// functionKeyOf returns the key of the function that a version belongs to.
func functionKeyOf(version *v1.FunctionVersion) store.Key {
	return store.SameNamespace(version, version.Spec.FunctionName)
}

// ListVersions returns a function's versions, oldest first.
// The list includes versions left by a deleted function that had the same name. It leaves out the versions that exist only for a trial.
func ListVersions(view *store.View, function store.Key) []*v1.FunctionVersion {
	var versions []*v1.FunctionVersion
	for _, key := range view.Versions.Using(kind.Function, function) {
		if version := view.Versions.Get(key); version != nil && !kind.IsStaged(version) {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, func(a, b *v1.FunctionVersion) int { return cmp.Compare(a.Spec.Sequence, b.Spec.Sequence) })
	return versions
}

// SetVersionReady writes a version's Ready condition, unless the state is Progressing or is unchanged.
// It first waits until every router has seen the version, so that a version that is marked ready can be called.
func (c *Controller) SetVersionReady(ctx context.Context, version *v1.FunctionVersion, ready condition.State) error {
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
