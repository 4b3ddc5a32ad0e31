package kube

import (
	"context"
	"net/http"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// releaseDeleted lets obj's deleted namesake go, if Fission's finalizer holds it, and reports whether it did.
func (s *Store) releaseDeleted(ctx context.Context, obj v1.Object) bool {
	k := kind.Of(obj)
	path := resourceOf(k).Path(obj.GetNamespace(), obj.GetName())
	stored, err := s.exchange(ctx, k, http.MethodGet, path, nil)
	if err != nil || stored.GetDeletionTimestamp() == nil || len(kind.LiveFinalizers(stored.Object)) == len(stored.GetFinalizers()) {
		return false
	}
	stored.tree["metadata"].(map[string]any)["finalizers"] = kind.LiveFinalizers(stored.Object)
	return s.Cluster.Call(ctx, http.MethodPut, path, stored.tree, nil) == nil
}
