package specdir

import (
	"cmp"
	"errors"
	"fmt"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/runtimes"
)

// referenceFields gives the field that refers to a kind, so that a message can name its line.
var referenceFields = map[*kind.Kind]string{
	kind.Environment: "spec.environment",
	kind.Package:     "spec.package.packageref",
	kind.Function:    "spec.functionref",
}

// CheckReferences checks that each resource's dependencies are defined in the directory, or exist elsewhere.
// A missing package or function is an error. Any other missing object, and an unused package, draws a warning.
func (d *Directory) CheckReferences(existsElsewhere func(*kind.Kind, store.Key) bool) error {
	type identity struct {
		kind *kind.Kind
		key  store.Key
	}
	isUsed := map[identity]bool{}
	// Each explanation searches the whole directory, so only the first few missing objects get one.
	const maxExplained = 50
	objects := d.Objects()
	var errs []error
	for _, obj := range objects {
		for _, ref := range kind.Dependencies(obj) {
			needed := identity{ref.Kind, store.SameNamespace(obj, ref.Name)}
			isChecked := isUsed[needed]
			isUsed[needed] = true
			if isChecked || isCreatedByServer(ref) {
				continue
			}
			isDefinedHere := d.Find(needed.kind, needed.key) != nil
			if isDefinedHere || existsElsewhere(needed.kind, needed.key) {
				continue
			}
			candidates := objects
			if len(errs) >= maxExplained {
				candidates = nil
			}
			errs = append(errs, d.reportMissing(obj, ref, candidates))
		}
	}
	for _, obj := range d.Objects() {
		if kind.Of(obj) == kind.Package && !isUsed[identity{kind.Package, store.KeyOf(obj)}] {
			d.Warnf(d.Position(obj, ""), "no function uses package %s", obj.GetName())
		}
	}
	return errors.Join(errs...)
}

// isCreatedByServer reports whether a reference is to a version or a built-in environment.
func isCreatedByServer(ref kind.Reference) bool {
	return ref.Kind.ServerMade || (ref.Kind == kind.Environment && runtimes.Named(ref.Name) != nil)
}

// reportMissing returns an error for a missing package or function. For any other kind it adds a warning.
func (d *Directory) reportMissing(obj v1.Object, ref kind.Reference, defined []v1.Object) error {
	position := d.Position(obj, cmp.Or(referenceFields[ref.Kind], "spec."+ref.Kind.Plural))
	problem := fmt.Sprintf("%s needs %s %s%s", kind.Title(obj), ref.Kind.Noun, ref.Name, explainMissing(obj, ref, defined))
	if ref.Kind == kind.Package || ref.Kind == kind.Function {
		return errors.New(position + ": " + problem)
	}
	d.Warnf(position, "%s", problem)
	return nil
}

// explainMissing says why a reference fails, given some of the directory's objects.
func explainMissing(obj v1.Object, ref kind.Reference, defined []v1.Object) string {
	var names []string
	for _, other := range defined {
		switch {
		case kind.Of(other) != ref.Kind:
			continue
		case other.GetName() == ref.Name:
			return fmt.Sprintf(", but the %s is in namespace %s and the %s is in namespace %s; a resource can refer only to its own namespace",
				kind.Of(obj).Noun, obj.GetNamespace(), ref.Kind.Noun, other.GetNamespace())
		case other.GetNamespace() == obj.GetNamespace():
			names = append(names, other.GetName())
		}
	}
	return ", which the directory does not define" + manifest.DidYouMean(ref.Name, names)
}
