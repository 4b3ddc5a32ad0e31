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

// Publish marks the version that serves a function. Its errors are Kubernetes'.
func (c *Controller) Publish(ctx context.Context, key store.Key, description string) (*v1.FunctionVersion, error) {
	fn, err := c.current(ctx, key)
	if err != nil {
		return nil, err
	}
	version := c.serving(fn).DeepCopy()
	if version == nil || fn.Status.LatestVersion != version.Name || !condition.Ready(fn).IsTrue() {
		return nil, apierrors.NewBadRequest("function " + fn.Name + " is not served as it is written: " + condition.Ready(fn).Message)
	}
	metav1.SetMetaDataAnnotation(&version.ObjectMeta, v1.PublishedAnnotation, cmp.Or(description, version.Annotations[v1.PublishedAnnotation]))
	if problems := version.Validate(); len(problems) > 0 {
		return nil, apierrors.NewBadRequest(problems.ToAggregate().Error())
	}
	return store.Write(ctx, c.view, store.Store.Update, version)
}

// surplus returns those of a function's versions, which are given oldest first, that its settings do not keep. It spares the newest,
// so that no number is used twice, and the one that a rollback would go to. Only those that have served count.
func surplus(fn *v1.Function, versions []*v1.FunctionVersion) (old []*v1.FunctionVersion) {
	settings := *cmp.Or(fn.Spec.Versioning, &v1.Versioning{})
	settings.Canary = nil
	settings.Default()
	var previous string
	for i, version := range slices.Backward(versions) {
		_, published := version.Annotations[v1.PublishedAnnotation]
		if version.Name == fn.Status.Version {
			previous = version.Spec.Previous
		}
		if condition.Ready(version).IsTrue() && (published || settings.Mode == v1.VersioningAuto) && settings.Retain > 0 {
			settings.Retain--
		} else if i < len(versions)-1 && version.Name != previous && version.Name != rollbackTarget(fn) && !kind.Uses(fn, kind.FunctionVersion, version.Name) {
			old = append(old, version)
		}
	}
	return old
}

// collect deletes a function's surplus versions, but for those that something points at.
// Their archives are then swept like any other that nothing uses.
func (c *Controller) collect(ctx context.Context, key store.Key) error {
	fn := c.view.Functions.Get(key)
	if fn == nil || fn.Annotations[kind.RestoringAnnotation] != "" || !condition.Valid(fn).IsTrue() {
		return nil
	}
	for _, version := range surplus(fn, versionsNamed(c.view, key)) {
		if c.view.Pinned(store.KeyOf(version)) {
			continue
		}
		if _, err := store.Write(ctx, c.view, store.Store.Delete, version); err != nil {
			return err
		}
	}
	return nil
}
