package release

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A failed release leaves its functions as they were, so their status says nothing about it. This file finds such releases.

// UnappliedReleases maps each function to its last release, if that release was meant to change the function and has not done so.
// The release has failed, or is still running.
type UnappliedReleases map[store.Key]*v1.Release

// FindUnappliedReleases looks through all the releases in a view.
func FindUnappliedReleases(view *store.View) UnappliedReleases {
	last := map[store.Key]*v1.Release{}
	unapplied := UnappliedReleases{}
	for release := range view.Releases.All() {
		for _, obj := range release.Status.Objects {
			key := store.Key{Namespace: obj.Namespace, Name: obj.Name}
			if obj.Kind != kind.Function.Name || !beganAtServingVersion(release, obj, view.Functions.Get(key)) {
				continue
			}
			if later := last[key]; later != nil && release.Spec.SubmittedAt.Before(&later.Spec.SubmittedAt) {
				continue
			}
			last[key] = release
			delete(unapplied, key)
			ready := condition.Ready(release)
			changesFunction := obj.Effect != v1.EffectUnchanged || release.Spec.Subject == v1.FunctionSubjectPrefix+obj.Name
			if changesFunction && !ready.IsTrue() && ready.Reason != v1.ReasonCancelled {
				unapplied[key] = release
			}
		}
	}
	return unapplied
}

// beganAtServingVersion reports whether a release began while a function served the version that it serves now.
// obj is the function's entry in the release's status. fn may be nil.
func beganAtServingVersion(release *v1.Release, obj v1.ReleasedObject, fn *v1.Function) bool {
	return fn != nil && obj.PreviousVersion == fn.Status.Version && !release.CreationTimestamp.Before(&fn.CreationTimestamp)
}

// Failed returns a function's last release if that release has failed, and otherwise nil.
// It leaves out a release that spans namespaces, since the function's readers may not see all of that release.
func (p UnappliedReleases) Failed(function store.Key) *v1.Release {
	if release := p[function]; release != nil && release.HasEnded() && !release.Status.SpansNamespaces {
		return release
	}
	return nil
}
