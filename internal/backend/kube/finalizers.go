package kube

import (
	"context"
	"net/http"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// removeFissionFinalizers completes a deletion that is stuck on Fission's finalizers, which no controller removes any more.
// It acts on the stored object that has obj's name, if that object is terminating. It reports whether it removed a finalizer.
func (s *Store) removeFissionFinalizers(ctx context.Context, obj v1.Object) bool {
	k := kind.Of(obj)
	path := resourceOf(k).Path(obj.GetNamespace(), obj.GetName())
	stored, err := s.roundTrip(ctx, k, http.MethodGet, path, nil)
	if err != nil || stored.GetDeletionTimestamp() == nil {
		return false
	}
	remaining := kind.LiveFinalizers(stored.Object)
	if len(remaining) == len(stored.GetFinalizers()) {
		return false
	}
	metadata := stored.tree["metadata"].(map[string]any)
	metadata["finalizers"] = remaining
	err = s.Cluster.Call(ctx, http.MethodPut, path, stored.tree, nil)
	return err == nil
}
