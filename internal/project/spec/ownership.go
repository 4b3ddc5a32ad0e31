package spec

import (
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Annotations of what a directory has applied. The first two are Fission's.
const (
	nameAnnotation = "fission-name"
	uidAnnotation  = "fission-uid"
	// fixedAnnotation holds the namespace of a resource that named its own. A copy elsewhere is not that resource.
	fixedAnnotation = "stoke/fixed-namespace"
)

// Claim marks the directory's resources as its own.
func (d *Directory) Claim() {
	for _, e := range d.entries {
		marks := labels.Set{nameAnnotation: d.Config.Name, uidAnnotation: d.Config.UID}
		if e.fixed {
			marks[fixedAnnotation] = e.obj.GetNamespace()
		}
		e.obj.SetAnnotations(labels.Merge(e.obj.GetAnnotations(), marks))
	}
}

// Owner returns the identity of the directory that applied obj, which is empty if none did.
func Owner(obj v1.Object) Config {
	return Config{Name: obj.GetAnnotations()[nameAnnotation], UID: obj.GetAnnotations()[uidAnnotation]}
}

// Owns reports whether the directory applied obj as it is now being applied. One directory
// may be applied to several namespaces, and what it put in the others is not its to remove.
func (d *Directory) Owns(obj v1.Object) bool {
	if Owner(obj).UID != d.Config.UID {
		return false
	}
	return obj.GetNamespace() == d.Namespace || (obj.GetAnnotations()[fixedAnnotation] == obj.GetNamespace() && !d.ForceNamespace) ||
		d.entries[identify(obj)].obj != nil
}
