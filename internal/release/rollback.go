package release

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file chooses the version that a function's rollback restores. Package rollout carries the rollback out.

// RollbackVersion returns the version that a rollback of a function should restore. requested is the name or number of
// the version that the user asked for. If it is empty, the rollback goes back one release. Errors are Kubernetes status errors.
func (c *Controller) RollbackVersion(ctx context.Context, key store.Key, requested string) (*v1.FunctionVersion, error) {
	fn, err := c.readFromStore(ctx, key)
	if err != nil {
		return nil, err
	}
	return c.chooseRollbackVersion(fn, requested)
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
	case !c.matchesVersion(fn, serving) || FindUnappliedReleases(c.view)[store.KeyOf(fn)] != nil:
		// The function's last change has not taken effect, so the rollback undoes only that change.
		// A script that rolls back after a failed deploy must not remove the version that kept serving.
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
	for _, version := range slices.Backward(ListVersions(c.view, store.KeyOf(fn))) {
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
	return pkg != nil && AreEquivalent(version, DraftVersion(fn, pkg, &v1.Environment{}))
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
