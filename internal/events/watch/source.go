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
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// An Object is one of any kind, with its apiVersion and kind.
type Object = *unstructured.Unstructured

// A Change is an object as it is now, or as it last was. A bookmark's has only a resource version.
type Change struct {
	Type   watch.EventType
	Object Object
}

// A Source finds the objects of a kind in a namespace. It may leave out those that a label selector does not match.
type Source func(ctx context.Context, kindName, namespace, selector string) (Collection, error)

// A Collection is objects that can be listed and watched, by Kubernetes' conventions.
type Collection interface {
	// List passes on each object, and returns the resource version to watch from.
	List(ctx context.Context, each func(Object) error) (string, error)
	// Watch yields the changes after a resource version, or an Expired error if it no longer has them all.
	Watch(ctx context.Context, after string) iter.Seq2[Change, error]
}

// OwnKinds returns a source of some of Stoke's own kinds, which are given by their plurals.
func OwnKinds(s store.Store, allowed []string) Source {
	return func(_ context.Context, kindName, namespace, _ string) (Collection, error) {
		k := kind.Named(strings.TrimSuffix(kindName, "."+v1.Group))
		if k == nil || !slices.ContainsFunc(allowed, func(name string) bool { return kind.Named(name) == k }) {
			return nil, trigger.Unsupported{Err: fmt.Errorf("%s cannot be watched on this server, which allows %s (--watch-kinds)", kindName, strings.Join(allowed, ", "))}
		}
		return stored{s, k, namespace}, nil
	}
}

type stored struct {
	store     store.Store
	kind      *kind.Kind
	namespace string
}

func (s stored) convert(obj v1.Object) (Object, error) {
	s.kind.Stamp(obj)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	return &unstructured.Unstructured{Object: fields}, err
}

func (s stored) List(ctx context.Context, each func(Object) error) (string, error) {
	objects, resourceVersion, err := s.store.List(ctx, s.kind, s.namespace)
	for i := 0; err == nil && i < len(objects); i++ {
		var obj Object
		if obj, err = s.convert(objects[i]); err == nil {
			err = each(obj)
		}
	}
	return resourceVersion, err
}

func (s stored) Watch(ctx context.Context, after string) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for e, err := range s.store.Watch(ctx, s.kind, s.namespace, after) {
			change := Change{Type: e.Type}
			if err == nil {
				change.Object, err = s.convert(e.Object)
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}
