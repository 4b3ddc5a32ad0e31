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

	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

// watchResumeDelay is the pause before a watch is resumed. It prevents a
// flood of requests to an API server that ends every watch immediately.
const watchResumeDelay = 200 * time.Millisecond

// Watch implements [store.Store].
func (s *Store) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	return s.watch(ctx, k, namespace, "", after)
}

// watch yields the changes since resource version after, for the objects that match a field selector.
// It reports an object as deleted as soon as the object has a deletion timestamp.
func (s *Store) watch(ctx context.Context, k *kind.Kind, namespace, fieldSelector, after string) iter.Seq2[store.Event, error] {
	return func(yield func(store.Event, error) bool) {
		path, err := s.path(k, namespace)
		if err != nil {
			yield(store.Event{}, err)
			return
		}
		for event, err := range s.Cluster.watch(ctx, path, fieldQuery(k, fieldSelector), after) {
			if err != nil {
				yield(store.Event{}, err)
				return
			}
			stored, err := decodeDocument(k, event.Object)
			if err != nil {
				yield(store.Event{}, err)
				return
			}
			if event.Type == watch.Bookmark || s.isHidden(stored.Object) {
				continue
			}
			if stored.GetDeletionTimestamp() != nil {
				event.Type = watch.Deleted
			}
			if !yield(store.Event{Type: event.Type, Object: stored.Object}, nil) {
				return
			}
		}
	}
}

// A rawEvent is a watch event from the API server, with its object not yet decoded.
type rawEvent struct {
	Type   watch.EventType
	Object json.RawMessage
}

// watch yields a collection's changes and bookmarks since resource version after. The API server ends
// each watch request after a while, and when it restarts. watch then sends a new request, until a request fails.
func (c *Cluster) watch(ctx context.Context, path string, query url.Values, after string) iter.Seq2[rawEvent, error] {
	return func(yield func(rawEvent, error) bool) {
		query.Set("watch", "true")
		query.Set("allowWatchBookmarks", "true")
		query.Set("resourceVersion", after)
		for ctx.Err() == nil {
			shouldResume, err := c.watchOnce(ctx, path, query, yield)
			if err != nil && ctx.Err() == nil {
				yield(rawEvent{}, err)
			}
			if !shouldResume {
				return
			}
			retry.Sleep(ctx, watchResumeDelay)
		}
	}
}

// watchOnce sends one watch request and yields its events. It stores each
// event's resource version in query, so that the next request resumes from there.
func (c *Cluster) watchOnce(ctx context.Context, path string, query url.Values, yield func(rawEvent, error) bool) (shouldResume bool, err error) {
	body, err := c.newRequest(http.MethodGet, path, query).Stream(ctx)
	if err != nil {
		return false, err
	}
	defer body.Close()
	decoder := json.NewDecoder(body)
	for {
		var event rawEvent
		if decoder.Decode(&event) != nil {
			// It does not matter why the stream ended. If the watch cannot continue, the next request will fail.
			return true, nil
		}
		if event.Type == watch.Error {
			status := metav1.Status{Message: "the watch failed"}
			_ = json.Unmarshal(event.Object, &status)
			return false, &apierrors.StatusError{ErrStatus: status}
		}
		var object struct{ Metadata metav1.ListMeta }
		if err := json.Unmarshal(event.Object, &object); err != nil {
			return false, err
		}
		query.Set("resourceVersion", object.Metadata.ResourceVersion)
		if !yield(event, nil) {
			return false, nil
		}
	}
}
