package kind

import (
	"strings"

	"github.com/google/uuid"

	v1 "github.com/stokefn/stoke/api/v1"
)

const digestPrefix = "sha256:"

func packageArchives(pkg *v1.Package) []string {
	stored := sumsAfter(digestPrefix, pkg.Status.ContentHash, pkg.Status.SourceHash)
	uploaded := sumsAfter(v1.UploadedArchivePrefix, pkg.Spec.Deployment.URL, pkg.Spec.Source.URL)
	return append(stored, uploaded...)
}

// sumsAfter returns what follows the prefix in each text that has it.
func sumsAfter(prefix string, texts ...string) []string {
	var sums []string
	for _, text := range texts {
		if sum, found := strings.CutPrefix(text, prefix); found {
			sums = append(sums, sum)
		}
	}
	return sums
}

// IsSource reports whether a package must be built: it has a source archive and no deployment archive.
func IsSource(pkg *v1.Package) bool {
	return pkg.Spec.Deployment.Type == "" && pkg.Spec.Source.Type != ""
}

// CodeOf returns a package's source archive if the package must be built, and otherwise its deployment archive.
func CodeOf(pkg *v1.Package) *v1.Archive {
	if IsSource(pkg) {
		return &pkg.Spec.Source
	}
	return &pkg.Spec.Deployment
}

// IsCreatedFor reports whether Stoke created a package for a function. Such a package has [DeployedLabel], or is named FUNCTION-UUID.
func IsCreatedFor(pkg *v1.Package, function string) bool {
	suffix := strings.TrimPrefix(pkg.Name, function+"-")
	return pkg.Labels[DeployedLabel] == function || uuid.Validate(suffix) == nil
}
