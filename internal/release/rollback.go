package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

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

// Rollback makes a function's spec that of a version, which then serves again under its own
// name once it has loaded. With no version it goes back one release. Its errors are Kubernetes'.
func (c *Controller) Rollback(ctx context.Context, key store.Key, to string) (fn *v1.Function, err error) {
	for range 20 { // the status of a function in trouble changes often
		if fn, err = c.current(ctx, key); err != nil {
			return nil, err
		}
		var version *v1.FunctionVersion
		if version, err = c.rollbackVersion(fn, to); err != nil {
			return nil, err
		}
		to = version.Name
		if fn, err = c.restoreSpec(ctx, fn, version); !apierrors.IsConflict(err) {
			break
		}
	}
	return fn, err
}

// current returns a function as it is stored now, and not as the view may still have it.
func (c *Controller) current(ctx context.Context, key store.Key) (*v1.Function, error) {
	stored, err := c.view.Store().Get(ctx, kind.Function, key)
	if err != nil {
		return nil, err
	}
	stored.Default()
	return stored.(*v1.Function), nil
}

func (c *Controller) rollbackVersion(fn *v1.Function, to string) (*v1.FunctionVersion, error) {
	serving := c.serving(fn)
	switch version := c.view.VersionOf(fn, kind.VersionName(fn.Name, to)); {
	case version != nil && condition.Ready(version).Reason == v1.ReasonLoadFailed:
		return nil, apierrors.NewBadRequest(condition.Ready(version).Message)
	case version != nil:
		return version, nil
	case to != "":
		return nil, apierrors.NewBadRequest(fmt.Sprintf("function %s has no version %s; see 'stoke fn versions %[1]s'", fn.Name, to))
	case serving == nil:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("no version of function %s has served", fn.Name))
	case !c.amountsTo(fn, serving):
		return serving, nil
	}
	if previous := c.view.VersionOf(fn, serving.Spec.Previous); previous != nil {
		return previous, nil
	}
	for _, version := range slices.Backward(versionsNamed(c.view, store.KeyOf(fn))) {
		if version.Spec.Sequence < serving.Spec.Sequence && condition.Ready(version).IsTrue() {
			return version, nil
		}
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("function %s has no version from before %s", fn.Name, serving.Name))
}

// amountsTo reports whether a function's spec and package, as they are, are those of a version.
func (c *Controller) amountsTo(fn *v1.Function, version *v1.FunctionVersion) bool {
	pkg := &v1.Package{}
	if !kind.IsContainer(&fn.Spec) {
		pkg = c.view.Packages.Get(store.Beside(fn, fn.Spec.Package.PackageRef.Name))
	}
	return pkg != nil && runsTheSame(version, draft(fn, pkg))
}

func (c *Controller) restoreSpec(ctx context.Context, fn *v1.Function, version *v1.FunctionVersion) (_ *v1.Function, err error) {
	left := c.view.Packages.Get(store.Beside(fn, fn.Spec.Package.PackageRef.Name))
	edited := fn.DeepCopy()
	edited.Spec = withLiveSettings(*version.Spec.Snapshot.DeepCopy(), edited.Spec)
	if v := edited.Spec.Versioning; v != nil && v.Canary != nil && v.Canary.From != "" {
		v.Canary = nil // it was for the release that is being undone
	}
	if !kind.IsContainer(&edited.Spec) {
		ref := &edited.Spec.Package.PackageRef
		ref.Namespace, ref.ResourceVersion = fn.Namespace, ""
		if ref.Name, err = c.packageFor(ctx, version, left); err != nil {
			return nil, err
		}
	}
	generation := fn.Generation
	if !equality.Semantic.DeepEqual(fn.Spec, edited.Spec) {
		generation++
	}
	metav1.SetMetaDataAnnotation(&edited.ObjectMeta, kind.RollbackAnnotation, fmt.Sprint(version.Name, " ", generation))
	defer c.dropPackages(context.WithoutCancel(ctx), fn, edited)
	return store.Write(ctx, c.view, store.Store.Update, edited)
}

// dropPackages deletes whichever package the outcome of a rollback has left unused, if that was the function's own.
func (c *Controller) dropPackages(ctx context.Context, specs ...*v1.Function) {
	for _, fn := range specs {
		pkg := c.view.Packages.Get(store.Beside(fn, fn.Spec.Package.PackageRef.Name))
		stored, err := c.current(ctx, store.KeyOf(fn))
		if err == nil && pkg != nil && kind.IsMadeFor(pkg, fn.Name) && !kind.Uses(stored, kind.Package, pkg.Name) && !c.view.Functions.AnyUsing(kind.Package, store.KeyOf(pkg)) {
			_, _ = store.Write(ctx, c.view, store.Store.Delete, pkg) // if it stays, it is only litter
		}
	}
}

// rollbackTarget names the version that a function's spec was rolled back to, if it has not changed since.
func rollbackTarget(fn *v1.Function) string {
	if name, generation, _ := strings.Cut(fn.Annotations[kind.RollbackAnnotation], " "); generation == fmt.Sprint(fn.Generation) {
		return name
	}
	return ""
}

// packageFor names a package with a version's code, which it makes if the one that it came in has changed or gone.
func (c *Controller) packageFor(ctx context.Context, version *v1.FunctionVersion, present *v1.Package) (string, error) {
	s := &version.Spec
	holds := func(pkg *v1.Package) bool {
		return pkg != nil && condition.Ready(pkg).IsTrue() && pkg.Status.ContentHash == s.PackageDigest && pkg.Spec.Deployment.Filename == s.Filename
	}
	for _, pkg := range []*v1.Package{present, c.view.Packages.Get(store.Beside(version, s.Snapshot.Package.PackageRef.Name))} {
		if holds(pkg) {
			return pkg.Name, nil
		}
	}

	sum := blob.Sum(s.PackageDigest)
	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: s.Snapshot.Environment, Deployment: v1.Archive{URL: v1.UploadedArchivePrefix + sum, Filename: s.Filename}}}
	pkg.Namespace, pkg.Name, pkg.Labels = version.Namespace, s.FunctionName+"-"+uuid.NewString(), map[string]string{kind.DeployedLabel: s.FunctionName}
	if present != nil {
		pkg.Spec.BuildCommand = present.Spec.BuildCommand // for the next deploy, which keeps it
	}
	pkg.Default()
	_, err := store.Write(ctx, c.view, store.Store.Create, pkg)
	return pkg.Name, err
}
