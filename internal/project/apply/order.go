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
	return PrerequisitesFirst(objects, func(obj v1.Object) (destinations []v1.Object) {
		for _, callee := range kind.Destinations(obj) {
			if destination := functions[store.SameNamespace(obj, callee.Function)]; destination != nil {
				destinations = append(destinations, destination)
			}
		}
		return destinations
	})
}

// PrerequisitesFirst returns items in their given order, except that each item's prerequisites are moved ahead of that item.
// If prerequisites form a cycle, the item of the cycle that is reached first comes last.
func PrerequisitesFirst[T comparable](items []T, prerequisitesOf func(T) []T) []T {
	var ordered []T
	isVisited := map[T]bool{}
	var visit func(T)
	visit = func(item T) {
		if isVisited[item] {
			return
		}
		isVisited[item] = true
		for _, prerequisite := range prerequisitesOf(item) {
			visit(prerequisite)
		}
		ordered = append(ordered, item)
	}
	for _, item := range items {
		visit(item)
	}
	return ordered
}
