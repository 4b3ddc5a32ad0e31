package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

func kindOf(r *http.Request) (*kind.Kind, error) {
	if k := kind.Named(r.PathValue("kind")); k != nil && strings.HasPrefix(r.URL.Path, k.Root()) {
		return k, nil
	}
	return nil, refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "the API has no kind %q", r.PathValue("kind"))
}

// find returns the object that a request's path names.
func (a *API) find(r *http.Request) (v1.Object, error) {
	k, err := kindOf(r)
	if err != nil {
		return nil, err
	}
	return a.Store.Get(r.Context(), k, keyOf(r))
}

func (a *API) get(w http.ResponseWriter, r *http.Request) error {
	obj, err := a.find(r)
	if err != nil {
		return err
	}
	if bearerOf(r).Access != v1.AccessFull {
		redact(obj)
	}
	writeJSON(w, http.StatusOK, obj)
	return nil
}

// A selection is the objects that a list or a watch asks for.
type selection struct {
	kind      *kind.Kind
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func selectionOf(r *http.Request) (s selection, err error) {
	s.namespace = scopeOf(r)
	if s.kind, err = kindOf(r); err != nil {
		return s, err
	}
	if s.labels, err = labels.Parse(r.URL.Query().Get("labelSelector")); err != nil {
		return s, apierrors.NewBadRequest("labelSelector: " + err.Error())
	}
	if s.fields, err = fields.ParseSelector(r.URL.Query().Get("fieldSelector")); err != nil {
		return s, apierrors.NewBadRequest("fieldSelector: " + err.Error())
	}
	for _, requirement := range s.fields.Requirements() {
		if !fieldsOf(s.kind.New()).Has(requirement.Field) {
			return s, apierrors.NewBadRequest(fmt.Sprintf("fieldSelector: %s is neither metadata.name nor metadata.namespace", requirement.Field))
		}
	}
	return s, nil
}

func fieldsOf(obj v1.Object) fields.Set {
	return fields.Set{"metadata.name": obj.GetName(), "metadata.namespace": obj.GetNamespace()}
}

func (s selection) matchesLabels(obj v1.Object) bool {
	return s.labels.Matches(labels.Set(obj.GetLabels()))
}

func (a *API) selected(ctx context.Context, s selection) ([]v1.Object, string, error) {
	objects, resourceVersion, err := a.Store.List(ctx, s.kind, s.namespace)
	objects = slices.DeleteFunc(objects, func(obj v1.Object) bool { return !s.matchesLabels(obj) || !s.fields.Matches(fieldsOf(obj)) })
	for _, obj := range objects {
		redact(obj)
	}
	return objects, resourceVersion, err
}

func (a *API) list(w http.ResponseWriter, r *http.Request) error {
	s, err := selectionOf(r)
	if err != nil {
		return err
	}
	if isSet(r, "watch") {
		return a.watch(w, r, s)
	}
	objects, resourceVersion, err := a.selected(r.Context(), s)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"apiVersion": s.kind.APIVersion,
		"kind":       s.kind.Name + "List",
		"metadata":   metav1.ListMeta{ResourceVersion: resourceVersion},
		"items":      append([]v1.Object{}, objects...),
	})
	return nil
}

// watch streams the changes after a resource version. Without one, it begins
// with an ADDED event for each object that exists.
func (a *API) watch(w http.ResponseWriter, r *http.Request, s selection) error {
	ctx, cancel := a.whileServing(r)
	defer cancel()

	after := r.URL.Query().Get("resourceVersion")
	fresh := after == "" || after == "0"
	var existing []any
	inside := sets.New[store.Key]()
	if fresh || !s.labels.Empty() {
		objects, now, err := a.selected(ctx, s)
		if err != nil {
			return err
		}
		for _, obj := range objects {
			if inside.Insert(store.KeyOf(obj)); fresh {
				existing = append(existing, store.Event{Type: watch.Added, Object: obj})
			}
		}
		if fresh {
			after = now
		}
	}

	out := startStream(w)
	if !out.send(existing...) {
		return nil
	}
	for event, err := range a.Store.Watch(ctx, s.kind, s.namespace, after) {
		if err != nil {
			out.send(map[string]any{"type": watch.Error, "object": statusOf(err)})
			break
		}
		if s.fields.Matches(fieldsOf(redact(event.Object))) && s.translate(&event, inside) && !out.send(event) {
			break
		}
	}
	return nil
}

// translate reports whether a watcher is to see an event. An object whose labels
// bring it into the selection is added, and one that they take out is deleted.
func (s selection) translate(event *store.Event, inside sets.Set[store.Key]) bool {
	if s.labels.Empty() {
		return true
	}
	key, matches := store.KeyOf(event.Object), s.matchesLabels(event.Object)
	was := inside.Has(key)
	if !matches || event.Type == watch.Deleted {
		inside.Delete(key)
		event.Type = watch.Deleted
		return was || matches
	}
	if inside.Insert(key); !was {
		event.Type = watch.Added
	}
	return true
}
