package apply

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// destinationsFirst moves each function ahead of the functions that send their results to it, so that no result
// is sent to a function that has not been written yet. The other objects keep their order.
func destinationsFirst(objects []v1.Object) []v1.Object {
	functions := map[store.Key]v1.Object{}
	for _, obj := range objects {
		if kind.Of(obj) == kind.Function {
			functions[store.KeyOf(obj)] = obj
		}
	}

	var ordered []v1.Object
	isVisited := map[v1.Object]bool{}
	var visit func(v1.Object)
	visit = func(obj v1.Object) {
		if isVisited[obj] {
			return
		}
		isVisited[obj] = true
		for _, callee := range kind.Destinations(obj) {
			if destination := functions[store.SameNamespace(obj, callee.Function)]; destination != nil {
				visit(destination)
			}
		}
		ordered = append(ordered, obj)
	}
	for _, obj := range objects {
		visit(obj)
	}
	return ordered
}
