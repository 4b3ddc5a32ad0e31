package kind

import (
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Reference names another object in the same namespace.
type Reference struct {
	Kind *Kind
	Name string
}

// String returns KIND/NAME.
func (r Reference) String() string { return r.Kind.Name + "/" + r.Name }

// Dependencies lists the objects that must exist for obj to become ready.
func Dependencies(obj v1.Object) []Reference {
	return append(Of(obj).accessors.dependencies(obj), referToCallees(Callees(obj))...)
}

// References lists every object that obj names: its [Dependencies], and the destinations of its results.
func References(obj v1.Object) []Reference {
	return append(Dependencies(obj), referToCallees(Destinations(obj))...)
}

// Uses reports whether obj refers to the object of kind k that has the given name.
func Uses(obj v1.Object, k *Kind, name string) bool {
	return slices.Contains(References(obj), Reference{k, name})
}

// Archives lists the SHA-256 sums of the stored archives that obj uses.
func Archives(obj v1.Object) []string { return Of(obj).accessors.archives(obj) }

// referTo returns a reference for each name that is not empty.
func referTo(k *Kind, names ...string) []Reference {
	var refs []Reference
	for _, name := range names {
		if name != "" {
			refs = append(refs, Reference{k, name})
		}
	}
	return refs
}

func referToCallees(callees []Callee) []Reference {
	var refs []Reference
	for _, callee := range callees {
		pinKind := FunctionAlias
		if callee.IsVersion() {
			pinKind = FunctionVersion
		}
		refs = append(refs, referTo(Function, callee.Function)...)
		refs = append(refs, referTo(pinKind, callee.Pin)...)
	}
	return refs
}
