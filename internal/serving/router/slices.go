package router

import (
	"slices"
	"sync/atomic"
)

// These functions work on a slice that one goroutine changes while others read it. A change stores a changed copy, so readers need no lock.

func loadSlice[T any](shared *atomic.Pointer[[]T]) []T {
	if loaded := shared.Load(); loaded != nil {
		return *loaded
	}
	return nil
}

func appendToSlice[T any](shared *atomic.Pointer[[]T], element T) {
	shared.Store(new(append(slices.Clone(loadSlice(shared)), element)))
}

func deleteFromSlice[T comparable](shared *atomic.Pointer[[]T], element T) {
	copied := slices.Clone(loadSlice(shared))
	shared.Store(new(slices.DeleteFunc(copied, func(other T) bool { return other == element })))
}
