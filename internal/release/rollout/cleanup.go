package rollout

import (
	"context"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// cleanUp deletes what a release has staged, and removes its holds from functions.
// It also disposes of the release's versions that are still on trial. If the switch has begun, those versions may have had calls
// in a canary, so they are kept with their logs.
func (c *Controller) cleanUp(ctx context.Context, releaseUID string, switchHasBegun bool) error {
	for _, obj := range slices.Backward(c.View.MarkedBy(releaseUID)) {
		var err error
		if kind.IsStaged(obj) {
			_, err = c.remove(ctx, idOf(obj))
		} else {
			err = c.annotate(ctx, idOf(obj), kind.HeldAnnotation, "")
		}
		if err != nil {
			return err
		}
	}
	for version := range c.View.Versions.All() {
		if version.Annotations[kind.ReleaseAnnotation] != releaseUID || !c.isOnTrial(version) {
			continue
		}
		var err error
		if switchHasBegun {
			err = c.setVersionReady(ctx, store.KeyOf(version), condition.False(v1.ReasonCancelled, "its release was undone"))
		} else {
			_, err = c.remove(ctx, idOf(version))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) isOnTrial(version *v1.FunctionVersion) bool {
	fn := c.View.Functions.Get(store.SameNamespace(version, version.Spec.FunctionName))
	return fn != nil && kind.IsOnTrial(fn, version)
}

// cleanUpAbandoned cleans up after the releases that were deleted while no server ran them.
func (c *Controller) cleanUpAbandoned(ctx context.Context) error {
	abandoned := map[string]bool{}
	for _, k := range kind.All {
		for _, obj := range c.View.Objects(k) {
			abandoned[kind.MarkingRelease(obj)] = true
			if version, isVersion := obj.(*v1.FunctionVersion); isVersion && c.isOnTrial(version) {
				abandoned[version.Annotations[kind.ReleaseAnnotation]] = true
			}
		}
	}
	delete(abandoned, "")
	for release := range c.View.Releases.All() {
		if !release.HasEnded() {
			delete(abandoned, string(release.UID))
		}
	}
	for releaseUID := range abandoned {
		const switchHasBegun = true // That is not known, and keeping a version is the safe choice.
		if err := c.cleanUp(ctx, releaseUID, switchHasBegun); isTemporary(err) {
			return err
		}
	}
	return nil
}
