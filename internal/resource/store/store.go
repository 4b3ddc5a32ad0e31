// Package store is where resources are kept. It defines the seam that each
// backend implements, and mirrors of its contents for readers that cannot
// afford a query.
package store

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A Store keeps resources by Kubernetes' conventions, errors included. Resource
// versions are integers that grow with each change to a kind. Objects that it
// returns are the caller's own, and it leaves those that it is given alone.
type Store interface {
	Get(ctx context.Context, k *kind.Kind, key Key) (v1.Object, error)
	// List returns a namespace's objects, or all with an empty namespace, in
	// order of key, and the resource version to watch from.
	List(ctx context.Context, k *kind.Kind, namespace string) ([]v1.Object, string, error)
	// Watch yields the changes after a resource version, in order, until ctx
	// ends. It yields an Expired error if it no longer has them all.
	Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[Event, error]

	// Create stores a new object, without its status.
	Create(ctx context.Context, obj v1.Object) (v1.Object, error)
	// Update replaces an object's spec, labels and annotations, and counts a
	// new generation if the spec changed. Like UpdateStatus, it fails with a
	// Conflict if obj has a UID or a resource version that is not the stored one.
	Update(ctx context.Context, obj v1.Object) (v1.Object, error)
	// UpdateStatus replaces an object's status and nothing else.
	UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error)
	// Delete removes obj, on the same conditions as Update, and returns it
	// with the resource version of its deletion.
	Delete(ctx context.Context, obj v1.Object) (v1.Object, error)
}

// An Event is a change to an object.
type Event struct {
	Type   watch.EventType `json:"type"`
	Object v1.Object       `json:"object"`
}

// A Key names an object within its kind.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(obj v1.Object) Key { return Beside(obj, obj.GetName()) }

// Beside returns the key of the named object in obj's namespace.
func Beside(obj v1.Object, name string) Key { return Key{Namespace: obj.GetNamespace(), Name: name} }

// A Mark is a point in the history of a kind in a namespace.
type Mark struct {
	Kind, Namespace string
	ResourceVersion string
}

// MarkOf returns the point at which obj was written.
func MarkOf(obj v1.Object) Mark {
	return Mark{kind.Of(obj).Name, obj.GetNamespace(), obj.GetResourceVersion()}
}
