package watch

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// An Object is a resource of any kind. Its apiVersion and kind fields are set.
type Object = *unstructured.Unstructured

// A Change is one event from a watch.
type Change struct {
	Type watch.EventType
	// Object is the object's new state, or its last state if it was deleted.
	// In a change of type Bookmark, only the object's resource version is set.
	Object Object
}

// A Source returns the collection of objects of a kind in a namespace.
// It may omit objects that do not match the label selector, but does not have to.
type Source func(ctx context.Context, kindName, namespace, selector string) (Collection, error)

// A Collection is a set of objects that can be listed and watched, following Kubernetes' conventions.
type Collection interface {
	// List calls visit for each object, and returns the resource version from which to start a watch.
	List(ctx context.Context, visit func(Object) error) (string, error)
	// Watch yields the changes after a resource version. It yields an Expired error if some of those changes are no longer available.
	Watch(ctx context.Context, after string) iter.Seq2[Change, error]
}

// StoreSource returns a source that reads from Stoke's store. Only the kinds whose plural names are in allowed can be watched.
func StoreSource(resources store.Store, allowed []string) Source {
	return func(_ context.Context, kindName, namespace, _ string) (Collection, error) {
		watched := kind.Named(strings.TrimSuffix(kindName, "."+v1.Group))
		isAllowed := watched != nil && slices.ContainsFunc(allowed, func(name string) bool { return kind.Named(name) == watched })
		if !isAllowed {
			err := fmt.Errorf("%s cannot be watched on this server, which allows %s (--watch-kinds)", kindName, strings.Join(allowed, ", "))
			return nil, delivery.UnsupportedError{Err: err}
		}
		return storeCollection{store: resources, kind: watched, namespace: namespace}, nil
	}
}

// A storeCollection is the objects of one kind in one namespace of Stoke's store.
type storeCollection struct {
	store     store.Store
	kind      *kind.Kind
	namespace string
}

func (s storeCollection) toUnstructured(obj v1.Object) (Object, error) {
	s.kind.SetTypeMeta(obj)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	return &unstructured.Unstructured{Object: fields}, err
}

func (s storeCollection) List(ctx context.Context, visit func(Object) error) (string, error) {
	objects, resourceVersion, err := s.store.List(ctx, s.kind, s.namespace)
	if err != nil {
		return "", err
	}
	for _, stored := range objects {
		obj, err := s.toUnstructured(stored)
		if err != nil {
			return "", err
		}
		if err := visit(obj); err != nil {
			return "", err
		}
	}
	return resourceVersion, nil
}

func (s storeCollection) Watch(ctx context.Context, after string) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for storeEvent, err := range s.store.Watch(ctx, s.kind, s.namespace, after) {
			change := Change{Type: storeEvent.Type}
			if err == nil {
				change.Object, err = s.toUnstructured(storeEvent.Object)
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}
