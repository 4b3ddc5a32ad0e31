package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// maxRollbackAttempts is how many times Rollback tries to update a function when its writes conflict.
// Conflicts are common, because the status of a failing function changes often.
const maxRollbackAttempts = 20

// Rollback replaces a function's spec with the spec of an earlier version. No version is created:
// the earlier version serves again once it has loaded. If versionName is empty, Rollback goes back one release.
// Errors are Kubernetes status errors.
func (c *Controller) Rollback(ctx context.Context, key store.Key, versionName string) (*v1.Function, error) {
	for attempt := 1; ; attempt++ {
		fn, err := c.readFromStore(ctx, key)
		if err != nil {
			return nil, err
		}
		version, err := c.chooseRollbackVersion(fn, versionName)
		if err != nil {
			return nil, err
		}
		versionName = version.Name // A retry must go to the same version.
		fn, err = c.restoreSpec(ctx, fn, version)
		if !apierrors.IsConflict(err) || attempt == maxRollbackAttempts {
			return fn, err
		}
	}
}

// readFromStore reads a function directly from the store, because the view's copy may be out of date.
func (c *Controller) readFromStore(ctx context.Context, key store.Key) (*v1.Function, error) {
	stored, err := c.view.Store().Get(ctx, kind.Function, key)
	if err != nil {
		return nil, err
	}
	stored.Default()
	return stored.(*v1.Function), nil
}

// chooseRollbackVersion returns the version that a rollback should restore.
// requested is the version that the user asked for, and may be empty.
func (c *Controller) chooseRollbackVersion(fn *v1.Function, requested string) (*v1.FunctionVersion, error) {
	serving := c.servingVersion(fn)
	version := c.view.VersionOf(fn, kind.VersionName(fn.Name, requested))
	switch {
	case version != nil && condition.Ready(version).Reason == v1.ReasonLoadFailed:
		return nil, apierrors.NewBadRequest(condition.Ready(version).Message)
	case version != nil:
		return version, nil
	case requested != "":
		return nil, apierrors.NewBadRequest(fmt.Sprintf("function %s has no version %s; see 'stoke fn versions %[1]s'", fn.Name, requested))
	case serving == nil:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("no version of function %s has served", fn.Name))
	case !c.matchesVersion(fn, serving):
		// The function's last change has not been released, so the rollback undoes only that change.
		return serving, nil
	}
	if earlier := c.versionBeforeServing(fn); earlier != nil {
		return earlier, nil
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("function %s has no version from before %s", fn.Name, serving.Name))
}

// versionBeforeServing returns the version that a function's serving version replaced. If that version has been deleted,
// it returns the newest older version that has served. It returns nil if there is no such version.
func (c *Controller) versionBeforeServing(fn *v1.Function) *v1.FunctionVersion {
	serving := c.servingVersion(fn)
	if serving == nil {
		return nil
	}
	if previous := c.view.VersionOf(fn, serving.Spec.Previous); previous != nil {
		return previous
	}
	for _, version := range slices.Backward(listVersions(c.view, store.KeyOf(fn))) {
		if version.Spec.Sequence < serving.Spec.Sequence && condition.Ready(version).IsTrue() {
			return version
		}
	}
	return nil
}

// matchesVersion reports whether a function's current spec and package have the same code and settings as a version.
func (c *Controller) matchesVersion(fn *v1.Function, version *v1.FunctionVersion) bool {
	pkg := &v1.Package{}
	if !kind.IsContainer(&fn.Spec) {
		pkg = c.packageOf(fn)
	}
	return pkg != nil && areEquivalent(version, draftVersion(fn, pkg))
}

// restoreSpec updates a function to the spec that is recorded in a version. The function keeps its live settings.
func (c *Controller) restoreSpec(ctx context.Context, fn *v1.Function, version *v1.FunctionVersion) (*v1.Function, error) {
	currentPackage := c.packageOf(fn)
	edited := fn.DeepCopy()
	edited.Spec = withLiveSettings(*version.Spec.Snapshot.DeepCopy(), edited.Spec)
	versioning := edited.Spec.Versioning
	if versioning != nil && versioning.Canary != nil && versioning.Canary.From != "" {
		versioning.Canary = nil // This canary applied only to the release that is being undone.
	}
	if !kind.IsContainer(&edited.Spec) {
		packageName, err := c.findOrCreatePackage(ctx, version, currentPackage)
		if err != nil {
			return nil, err
		}
		edited.Spec.Package.PackageRef = v1.PackageRef{Reference: v1.Reference{Namespace: fn.Namespace, Name: packageName}}
	}
	generation := fn.Generation
	if !equality.Semantic.DeepEqual(fn.Spec, edited.Spec) {
		generation++
	}
	metav1.SetMetaDataAnnotation(&edited.ObjectMeta, kind.RollbackAnnotation, fmt.Sprint(version.Name, " ", generation))

	updated, err := store.Write(ctx, c.view, store.Store.Update, edited)
	// If the update succeeded, the old spec's package may now be unused. If it failed, the new spec's package may be.
	cleanupCtx := context.WithoutCancel(ctx)
	c.deletePackageIfUnused(cleanupCtx, fn)
	c.deletePackageIfUnused(cleanupCtx, edited)
	return updated, err
}

// deletePackageIfUnused deletes the package that fn's spec refers to,
// if Stoke created the package for this function and no stored function uses it.
func (c *Controller) deletePackageIfUnused(ctx context.Context, fn *v1.Function) {
	pkg := c.packageOf(fn)
	stored, err := c.readFromStore(ctx, store.KeyOf(fn))
	if err != nil || pkg == nil || !kind.IsCreatedFor(pkg, fn.Name) {
		return
	}
	if kind.Uses(stored, kind.Package, pkg.Name) || c.view.Functions.AnyUsing(kind.Package, store.KeyOf(pkg)) {
		return
	}
	_, _ = store.Write(ctx, c.view, store.Store.Delete, pkg) // A leftover package does no harm.
}

// rolledBackTo returns the name of the version that a function was last rolled back to.
// It returns "" if there was no rollback, or if the function's spec has changed since.
func rolledBackTo(fn *v1.Function) string {
	version, isCurrent := kind.LastRollback(fn)
	if !isCurrent {
		return ""
	}
	return version
}

// findOrCreatePackage returns the name of a package that holds a version's code. It tries the function's current package,
// which may be nil, and then the version's original package. If neither holds the code, it creates a package.
func (c *Controller) findOrCreatePackage(ctx context.Context, version *v1.FunctionVersion, current *v1.Package) (string, error) {
	spec := &version.Spec
	original := c.view.Packages.Get(store.SameNamespace(version, spec.Snapshot.Package.PackageRef.Name))
	for _, pkg := range []*v1.Package{current, original} {
		if pkg != nil && holdsCodeOf(pkg, version) {
			return pkg.Name, nil
		}
	}

	pkg := &v1.Package{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: version.Namespace,
			Name:      spec.FunctionName + "-" + uuid.NewString(),
			Labels:    map[string]string{kind.DeployedLabel: spec.FunctionName},
		},
		Spec: v1.PackageSpec{
			Environment: spec.Snapshot.Environment,
			Deployment:  v1.Archive{URL: v1.UploadedArchivePrefix + blob.Sum(spec.PackageDigest), Filename: spec.Filename},
		},
	}
	if current != nil {
		// This package is never built, but the next deploy reuses its build command.
		pkg.Spec.BuildCommand = current.Spec.BuildCommand
	}
	pkg.Default()
	_, err := store.Write(ctx, c.view, store.Store.Create, pkg)
	return pkg.Name, err
}

// holdsCodeOf reports whether a package is ready and has the same archive as a version.
func holdsCodeOf(pkg *v1.Package, version *v1.FunctionVersion) bool {
	return condition.Ready(pkg).IsTrue() &&
		pkg.Status.ContentHash == version.Spec.PackageDigest &&
		pkg.Spec.Deployment.Filename == version.Spec.Filename
}
