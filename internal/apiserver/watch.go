package apiserver

import (
	"net/http"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stokefn/stoke/internal/resource/store"
)

// watchObjects streams the changes that follow the request's resource version.
// If the request has no resource version, the stream begins with an ADDED event for each object that exists.
func (a *API) watchObjects(w http.ResponseWriter, r *http.Request, selected selection) error {
	ctx, cancel := a.streamContext(r)
	defer cancel()

	resourceVersion := r.URL.Query().Get("resourceVersion")
	sendsExisting := resourceVersion == "" || resourceVersion == "0"
	var initialEvents []any
	matchingKeys := sets.New[store.Key]()
	if sendsExisting || !selected.labels.Empty() {
		objects, listVersion, err := a.listSelected(ctx, selected)
		if err != nil {
			return err
		}
		for _, obj := range objects {
			matchingKeys.Insert(store.KeyOf(obj))
			if sendsExisting {
				initialEvents = append(initialEvents, store.Event{Type: watch.Added, Object: obj})
			}
		}
		if sendsExisting {
			resourceVersion = listVersion
		}
	}

	stream := newJSONStream(w)
	if !stream.send(initialEvents...) {
		return nil
	}
	for event, err := range a.Store.Watch(ctx, selected.kind, selected.namespace, resourceVersion) {
		if err != nil {
			stream.send(map[string]any{"type": watch.Error, "object": errorStatus(err)})
			break
		}
		redactSecret(event.Object)
		redactForToken(selected.caller, event.Object)
		if !selected.matchesFields(event.Object) {
			continue
		}
		isVisible := selected.applyLabelSelector(&event, matchingKeys)
		if !isVisible {
			continue
		}
		if !stream.send(event) {
			break
		}
	}
	return nil
}

// applyLabelSelector reports whether an event should be sent to a watcher that has this selection.
// It changes the event's type to ADDED if the object's labels have begun to match, and to DELETED if they no longer match.
// matchingKeys holds the keys of the objects that matched before the event, and is updated.
func (s selection) applyLabelSelector(event *store.Event, matchingKeys sets.Set[store.Key]) (isVisible bool) {
	if s.labels.Empty() {
		return true
	}
	key := store.KeyOf(event.Object)
	matchedBefore := matchingKeys.Has(key)
	matchesNow := s.matchesLabels(event.Object)
	if !matchesNow || event.Type == watch.Deleted {
		matchingKeys.Delete(key)
		event.Type = watch.Deleted
		return matchedBefore || matchesNow
	}
	matchingKeys.Insert(key)
	if !matchedBefore {
		event.Type = watch.Added
	}
	return true
}
