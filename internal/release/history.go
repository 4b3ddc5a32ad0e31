package release

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// History returns a function's versions, and the version that a rollback would restore by default. Errors are Kubernetes status errors.
func (c *Controller) History(ctx context.Context, key store.Key) (v1.VersionHistory, error) {
	fn, err := c.readFromStore(ctx, key)
	if err != nil {
		return v1.VersionHistory{}, err
	}
	history := v1.VersionHistory{Items: []*v1.FunctionVersion{}}
	for _, version := range ListVersions(c.view, key) {
		if version.Spec.FunctionUID == fn.UID {
			history.Items = append(history.Items, version)
		}
	}
	if target, err := c.chooseRollbackVersion(fn, ""); err == nil {
		history.RollbackTarget = target.Name
	}
	history.FailedRelease = FindUnappliedReleases(c.view).Failed(key)
	return history, nil
}

// Publish marks a function's serving version as published. An empty description keeps any earlier description.
// Publish fails unless the function is ready and its latest version is serving. Errors are Kubernetes status errors.
func (c *Controller) Publish(ctx context.Context, key store.Key, description string) (*v1.FunctionVersion, error) {
	fn, err := c.readFromStore(ctx, key)
	if err != nil {
		return nil, err
	}
	version := c.servingVersion(fn).DeepCopy()
	if version == nil || fn.Status.LatestVersion != version.Name || !condition.Ready(fn).IsTrue() {
		return nil, apierrors.NewBadRequest("function " + fn.Name + " cannot be published until its latest version is ready and serving: " + condition.Ready(fn).Message)
	}
	description = cmp.Or(description, version.Annotations[v1.PublishedAnnotation])
	metav1.SetMetaDataAnnotation(&version.ObjectMeta, v1.PublishedAnnotation, description)
	if problems := version.Validate(); len(problems) > 0 {
		return nil, apierrors.NewBadRequest(problems.ToAggregate().Error())
	}
	return store.Write(ctx, c.view, store.Store.Update, version)
}

// surplusVersions returns the versions that a function's retention settings do not keep, newest first.
// If keep is not zero, it replaces the number to retain. Only versions that have served count towards that number.
func (c *Controller) surplusVersions(fn *v1.Function, keep int) []*v1.FunctionVersion {
	settings := *cmp.Or(fn.Spec.Versioning, &v1.Versioning{})
	settings.Canary = nil // Default must not modify the canary settings, which this copy shares with fn.
	settings.Default()
	keep = cmp.Or(keep, settings.Retain)

	versions := ListVersions(c.view, store.KeyOf(fn))
	beforeServing := c.versionBeforeServing(fn)
	var surplus []*v1.FunctionVersion
	retained := 0
	for i, version := range slices.Backward(versions) {
		_, isPublished := version.Annotations[v1.PublishedAnnotation]
		isHistory := condition.Ready(version).IsTrue() && (isPublished || settings.Mode == v1.VersioningAuto)
		if isHistory && retained < keep {
			retained++
			continue
		}
		isNewest := i == len(versions)-1                             // The newest version is kept so that its sequence number is not reused.
		isInUse := kind.Uses(fn, kind.FunctionVersion, version.Name) // This includes the serving version.
		isRollbackTarget := beforeServing != nil && version.Name == beforeServing.Name
		isBeingRestored := version.Name == rolledBackTo(fn)
		isOnTrial := kind.IsOnTrial(fn, version)
		isKept := isNewest || isInUse || isRollbackTarget || isBeingRestored || isOnTrial
		if !isKept {
			surplus = append(surplus, version)
		}
	}
	return surplus
}

// DeleteOldVersions applies a function's retention settings immediately, and returns the names of the deleted versions.
// If keep is not zero, it replaces the number of versions to retain. Errors are Kubernetes status errors.
func (c *Controller) DeleteOldVersions(ctx context.Context, key store.Key, keep int) ([]string, error) {
	fn, err := c.readFromStore(ctx, key)
	if err != nil {
		return nil, err
	}
	return c.deleteSurplusVersions(ctx, fn, keep)
}

// applyRetention is the reconcile step that deletes a function's old versions.
func (c *Controller) applyRetention(ctx context.Context, key store.Key) error {
	fn := c.view.Functions.Get(key)
	if fn == nil {
		return nil
	}
	_, err := c.deleteSurplusVersions(ctx, fn, 0)
	return err
}

// deleteSurplusVersions deletes a function's surplus versions, except versions that another object is pinned to or that a run needs.
// It does not delete their archives. The builder's sweeper does that later, once nothing uses them.
func (c *Controller) deleteSurplusVersions(ctx context.Context, fn *v1.Function, keep int) ([]string, error) {
	if kind.MarkingRelease(fn) != "" || !condition.Valid(fn).IsTrue() {
		return nil, nil
	}
	var deleted []string
	for _, version := range slices.Backward(c.surplusVersions(fn, keep)) {
		if c.view.Pinned(store.KeyOf(version)) || c.IsNeededByRuns(version) {
			continue
		}
		_, err := store.Write(ctx, c.view, store.Store.Delete, version)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return deleted, err
		}
		deleted = append(deleted, version.Name)
	}
	return deleted, nil
}
