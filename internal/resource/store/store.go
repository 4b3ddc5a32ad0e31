// Package store defines how resources are stored. Each backend implements [Store].
// A [View] keeps a copy of the store in memory, for readers that cannot afford a query.
package store

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A Store keeps resources. It follows Kubernetes' conventions, and returns Kubernetes' errors.
// A resource version is an integer that grows with each change to any object of a kind.
// The caller may modify the objects that a Store returns. A Store never modifies the objects that it is given.
type Store interface {
	Get(ctx context.Context, k *kind.Kind, key Key) (v1.Object, error)
	// List returns a namespace's objects in order of key, and the resource version from which to watch.
	// An empty namespace means every namespace.
	List(ctx context.Context, k *kind.Kind, namespace string) ([]v1.Object, string, error)
	// Watch yields the changes after a resource version, in order, until ctx ends.
	// It yields an Expired error if the store has already forgotten some of those changes.
	Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[Event, error]

	// Create stores a new object. It ignores the object's status.
	Create(ctx context.Context, obj v1.Object) (v1.Object, error)
	// Update replaces an object's spec, labels and annotations. It increments the generation if the spec changed.
	// It fails with a Conflict if obj has a UID or a resource version that differs from the stored object's.
	Update(ctx context.Context, obj v1.Object) (v1.Object, error)
	// UpdateStatus replaces an object's status and nothing else. It detects conflicts as Update does.
	UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error)
	// Delete removes an object, and returns it with the resource version of the deletion. It detects conflicts as Update does.
	Delete(ctx context.Context, obj v1.Object) (v1.Object, error)
}

// An Event is a change to an object.
type Event struct {
	Type   watch.EventType `json:"type"`
	Object v1.Object       `json:"object"`
}

// A Key is an object's namespace and name.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(obj v1.Object) Key { return SameNamespace(obj, obj.GetName()) }

// SameNamespace returns the key for a name in obj's namespace.
func SameNamespace(obj v1.Object, name string) Key {
	return Key{Namespace: obj.GetNamespace(), Name: name}
}

// A Mark identifies one write to the store. A reader can wait until its view includes that write.
type Mark struct {
	Kind, Namespace string
	ResourceVersion string
}

// MarkOf returns the mark of the write that produced obj.
func MarkOf(obj v1.Object) Mark {
	return Mark{kind.Of(obj).Name, obj.GetNamespace(), obj.GetResourceVersion()}
}
