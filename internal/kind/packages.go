package kind

import v1 "github.com/stokefn/stoke/api/v1"

// IsSource reports whether a package must be built. One that has a deployment archive is not.
func IsSource(pkg *v1.Package) bool {
	return pkg.Spec.Deployment.Type == "" && pkg.Spec.Source.Type != ""
}

// CodeOf returns the archive of a package that counts.
func CodeOf(pkg *v1.Package) *v1.Archive {
	if IsSource(pkg) {
		return &pkg.Spec.Source
	}
	return &pkg.Spec.Deployment
}
