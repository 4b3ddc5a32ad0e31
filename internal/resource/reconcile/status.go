package reconcile

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Status applies edit to a copy of obj and, if that changed it, stores its status.
func Status[T v1.Object](ctx context.Context, view *store.View, obj T, edit func(T)) (T, error) {
	edited := obj.DeepCopyObject().(T)
	edit(edited)
	if equality.Semantic.DeepEqual(obj, edited) {
		return obj, nil
	}
	return store.Write(ctx, view, store.Store.UpdateStatus, edited)
}
