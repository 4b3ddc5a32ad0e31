package kube

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/store"
)

// resumePause keeps a server that ends every watch at once from being flooded.
const resumePause = 200 * time.Millisecond

// Watch implements [store.Store]. The API server ends each watch after a while,
// and when it restarts; this resumes it for as long as that is possible.
func (s *Store) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	return s.watch(ctx, k, namespace, "", after)
}

func (s *Store) watch(ctx context.Context, k *kind.Kind, namespace, fields, after string) iter.Seq2[store.Event, error] {
	return func(yield func(store.Event, error) bool) {
		query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "fieldSelector": {selecting(k, fields)}, "resourceVersion": {after}}
		path, err := s.path(k, namespace)
		for more := true; more && err == nil && ctx.Err() == nil; {
			if more, err = s.follow(ctx, k, path, query, yield); more {
				pause(ctx, resumePause)
			}
		}
		if err != nil && ctx.Err() == nil {
			yield(store.Event{}, err)
		}
	}
}

// follow yields the events of one request, and keeps query ready for the next.
func (s *Store) follow(ctx context.Context, k *kind.Kind, path string, query url.Values, yield func(store.Event, error) bool) (more bool, err error) {
	body, err := s.Cluster.request(http.MethodGet, path, query).Stream(ctx)
	if err != nil {
		return false, err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		if decoder.Decode(&event) != nil {
			return true, nil // however the stream ended, the next request says whether it can go on
		}
		if event.Type == watch.Error {
			status := metav1.Status{Message: "the watch failed"}
			_ = json.Unmarshal(event.Object, &status)
			return false, &apierrors.StatusError{ErrStatus: status}
		}
		stored, err := decode(k, event.Object)
		if err != nil {
			return false, err
		}
		query.Set("resourceVersion", stored.GetResourceVersion())
		if stored.GetDeletionTimestamp() != nil {
			event.Type = watch.Deleted
		}
		if event.Type != watch.Bookmark && !s.hides(stored.Object) && !yield(store.Event{Type: event.Type, Object: stored.Object}, nil) {
			return false, nil
		}
	}
}

// pause waits, unless ctx ends first.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
