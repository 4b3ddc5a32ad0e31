package kind

import (
	"strings"

	"github.com/google/uuid"

	v1 "github.com/stokefn/stoke/api/v1"
)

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

// DeployedLabel marks an object that was made on behalf of a function, with its name. It is deleted with that function.
const DeployedLabel = "stoke/deployed-for"

// IsMadeFor reports whether a package's name is one that Stoke chose for a function.
func IsMadeFor(pkg *v1.Package, function string) bool {
	return pkg.Labels[DeployedLabel] == function || uuid.Validate(strings.TrimPrefix(pkg.Name, function+"-")) == nil
}
