package rollout

import (
	"fmt"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// warnings returns the problems in the plan that do not stop the release.
func (p *plan) warnings() []string {
	warnings := slices.Clone(p.skippedChanges)
	for _, e := range p.entries {
		if e.after == nil || !e.isChange() {
			continue
		}
		if p.opensRoute(e) {
			warnings = append(warnings, fmt.Sprintf("%s no longer requires a token", e))
		}
		for _, warning := range p.Warnings(e.after) {
			warnings = append(warnings, fmt.Sprintf("%s: %s", e, warning))
		}
		for _, destination := range kind.Destinations(e.after) {
			if p.result(idFor(e.after, kind.Reference{Kind: kind.Function, Name: destination.Function})) == nil {
				warnings = append(warnings, fmt.Sprintf("%s: %s", e, admission.MissingDestination(destination.Function)))
			}
		}
	}
	return append(warnings, p.changedPins()...)
}

// changedPins warns of each restored object that is pinned to a version whose name stands for other code here than in the dump.
func (p *plan) changedPins() []string {
	dumpedDigests := map[objectID]string{}
	for _, change := range p.request.changes {
		if version, isVersion := change.object.(*v1.FunctionVersion); isVersion {
			dumpedDigests[idOf(version)] = version.Spec.PackageDigest
		}
	}
	var warnings []string
	for _, e := range p.entries {
		if e.after == nil {
			continue
		}
		for _, name := range kind.PinnedVersions(e.after) {
			id := idFor(e.after, kind.Reference{Kind: kind.FunctionVersion, Name: name})
			digest, isDumped := dumpedDigests[id]
			if stored := p.View.Versions.Get(id.key); isDumped && stored != nil && stored.Spec.PackageDigest != digest {
				warnings = append(warnings, fmt.Sprintf("%s is pinned to %s, which is other code here than in the dump", kind.QualifiedTitle(e.after), name))
			}
		}
	}
	return warnings
}
