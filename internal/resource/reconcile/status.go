package reconcile

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

// UpdateStatus calls edit on a copy of obj, and stores the copy's status. It returns the stored object once the view includes the write.
// If edit changes nothing, UpdateStatus writes nothing and returns obj.
func UpdateStatus[T v1.Object](ctx context.Context, view *store.View, obj T, edit func(T)) (T, error) {
	edited := obj.DeepCopyObject().(T)
	edit(edited)
	if equality.Semantic.DeepEqual(obj, edited) {
		return obj, nil
	}
	return store.Write(ctx, view, store.Store.UpdateStatus, edited)
}
