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
	"github.com/stokefn/stoke/internal/sleep"
)

// resumePause keeps a server that ends every watch at once from being flooded.
const resumePause = 200 * time.Millisecond

// Watch implements [store.Store].
func (s *Store) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	return s.watch(ctx, k, namespace, "", after)
}

func (s *Store) watch(ctx context.Context, k *kind.Kind, namespace, fields, after string) iter.Seq2[store.Event, error] {
	return func(yield func(store.Event, error) bool) {
		path, err := s.path(k, namespace)
		if err != nil {
			yield(store.Event{}, err)
			return
		}
		for event, err := range s.Cluster.watch(ctx, path, url.Values{"fieldSelector": {selecting(k, fields)}}, after) {
			var stored document
			if err == nil {
				stored, err = decode(k, event.Object)
			}
			if err != nil {
				yield(store.Event{}, err)
				return
			}
			if event.Type == watch.Bookmark || s.hides(stored.Object) {
				continue
			} else if stored.GetDeletionTimestamp() != nil {
				event.Type = watch.Deleted
			}
			if !yield(store.Event{Type: event.Type, Object: stored.Object}, nil) {
				return
			}
		}
	}
}

type rawEvent struct {
	Type   watch.EventType
	Object json.RawMessage
}

// watch yields a collection's changes and bookmarks. The API server ends each watch
// after a while, and when it restarts; this resumes it for as long as that is possible.
func (c *Cluster) watch(ctx context.Context, path string, query url.Values, after string) iter.Seq2[rawEvent, error] {
	return func(yield func(rawEvent, error) bool) {
		query.Set("watch", "true")
		query.Set("allowWatchBookmarks", "true")
		query.Set("resourceVersion", after)
		var err error
		for more := true; more && err == nil && ctx.Err() == nil; {
			if more, err = c.follow(ctx, path, query, yield); more {
				sleep.For(ctx, resumePause)
			}
		}
		if err != nil && ctx.Err() == nil {
			yield(rawEvent{}, err)
		}
	}
}

// follow yields the events of one request, and keeps query ready for the next.
func (c *Cluster) follow(ctx context.Context, path string, query url.Values, yield func(rawEvent, error) bool) (more bool, err error) {
	body, err := c.request(http.MethodGet, path, query).Stream(ctx)
	if err != nil {
		return false, err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var event rawEvent
		if decoder.Decode(&event) != nil {
			return true, nil // however the stream ended, the next request says whether it can go on
		}
		if event.Type == watch.Error {
			status := metav1.Status{Message: "the watch failed"}
			_ = json.Unmarshal(event.Object, &status)
			return false, &apierrors.StatusError{ErrStatus: status}
		}
		var place struct{ Metadata metav1.ListMeta }
		if err := json.Unmarshal(event.Object, &place); err != nil {
			return false, err
		}
		if query.Set("resourceVersion", place.Metadata.ResourceVersion); !yield(event, nil) {
			return false, nil
		}
	}
}
