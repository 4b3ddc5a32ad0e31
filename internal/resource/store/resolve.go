package store

import (
	"math/rand/v2"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Resolve picks the version for one call to a function, which may be pinned to
// a version or an alias. It returns nil if there is none, and takes no lock.
func (v *View) Resolve(fn *v1.Function, pin string) *v1.FunctionVersion {
	if pin == "" {
		if c := fn.Status.Canary; c != nil {
			return v.either(fn, c.Version, c.Weight, fn.Status.Version)
		}
		return v.VersionOf(fn, fn.Status.Version)
	}
	if alias := v.Aliases.Get(Beside(fn, pin)); alias != nil && alias.Spec.FunctionName == fn.Name && v.VersionOf(fn, pin) == nil {
		return v.either(fn, alias.Status.SecondaryVersion, 100-alias.Status.Weight, alias.Status.ResolvedVersion)
	}
	return v.VersionOf(fn, pin)
}

// either picks the first version in a percentage of cases, if the view has it yet.
func (v *View) either(fn *v1.Function, first string, percent int, second string) *v1.FunctionVersion {
	if version := v.VersionOf(fn, first); version != nil && rand.IntN(100) < percent {
		return version
	}
	return v.VersionOf(fn, second)
}

// VersionOf returns the version of a name, or nil if the function has none.
func (v *View) VersionOf(fn *v1.Function, name string) *v1.FunctionVersion {
	if version := v.Versions.Get(Beside(fn, name)); version != nil && version.Spec.FunctionUID == fn.UID {
		return version
	}
	return nil
}
