package specdir

import (
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// These annotations record which directory applied a resource. The first two are the same as Fission's.
const (
	nameAnnotation = "fission-name"
	uidAnnotation  = kind.SpecDirectoryAnnotation
	// fixedNamespaceAnnotation holds the namespace of a resource whose document names that namespace.
	// It distinguishes the resource from a copy that was restored into another namespace.
	fixedNamespaceAnnotation = "stoke/fixed-namespace"
)

// MarkOwned annotates each of the directory's resources with the directory's identity.
func (d *Directory) MarkOwned() {
	for _, obj := range d.Objects() {
		marks := labels.Set{nameAnnotation: d.Config.Name, uidAnnotation: d.Config.UID}
		if d.NamesNamespace(obj) {
			marks[fixedNamespaceAnnotation] = obj.GetNamespace()
		}
		obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), marks))
	}
}

// Owner returns the identity of the directory that applied obj. It is empty if no directory did.
func Owner(obj v1.Object) Config {
	return Config{Name: obj.GetAnnotations()[nameAnnotation], UID: obj.GetAnnotations()[uidAnnotation]}
}

// Owns reports whether a stored object belongs to this directory, as applied to the current namespace.
// One directory can be applied to several namespaces, and applying it to one must not remove what it created in the others.
func (d *Directory) Owns(obj v1.Object) bool {
	if Owner(obj).UID != d.Config.UID {
		return false
	}
	hasFixedNamespace := obj.GetAnnotations()[fixedNamespaceAnnotation] == obj.GetNamespace() && !d.ForceNamespace
	return obj.GetNamespace() == d.Namespace || hasFixedNamespace || d.Defines(obj)
}
