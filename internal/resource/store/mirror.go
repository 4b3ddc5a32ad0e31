package store

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/sleep"
)

// A Mirror follows one kind in a store and holds its objects in memory.
// Get takes no lock. The objects are shared: copy one before changing it.
type Mirror[T v1.Object] struct {
	objects  sync.Map // Key to T
	handlers []func(old, current T)

	applying sync.Mutex // held across a change and its handlers

	mu    sync.Mutex
	users map[use]sets.Set[Key]
	// applied is the resource version that handlers have seen, for each scope that
	// has been listed. A scope is a namespace, or is empty for all of them.
	applied  map[string]int64
	advanced chan struct{} // closed and replaced when applied grows
}

// A use is an object that others refer to.
type use struct {
	kind *kind.Kind
	key  Key
}

func newMirror[T v1.Object]() *Mirror[T] {
	return &Mirror[T]{users: map[use]sets.Set[Key]{}, applied: map[string]int64{}, advanced: make(chan struct{})}
}

// OnChange registers a handler, before the mirror runs. Handlers are called in
// order, one at a time, after the change is visible, and must not block. For
// a new object old is nil, and for a deleted one current is. An object that was
// replaced by a namesake is reported as deleted first.
func (m *Mirror[T]) OnChange(handler func(old, current T)) {
	m.handlers = append(m.handlers, handler)
}

// Either makes a handler that is given the object as it is, or as it last was.
func Either[T interface {
	comparable
	v1.Object
}](handle func(T)) func(old, current T) {
	return func(old, current T) { handle(cmp.Or(current, old)) }
}

// Get returns an object, or nil.
func (m *Mirror[T]) Get(key Key) T {
	obj, _ := m.Find(key)
	return obj
}

// Find is Get for code that cannot compare a T with nil.
func (m *Mirror[T]) Find(key Key) (T, bool) {
	found, _ := m.objects.Load(key)
	obj, ok := found.(T)
	return obj, ok
}

// All yields every object, in no order.
func (m *Mirror[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		m.objects.Range(func(_, obj any) bool { return yield(obj.(T)) })
	}
}

// Using returns the keys of the objects that refer to the given one.
func (m *Mirror[T]) Using(k *kind.Kind, key Key) []Key {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.users[use{k, key}]))
}

// AnyUsing reports whether any object refers to the given one.
func (m *Mirror[T]) AnyUsing(k *kind.Kind, key Key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.users[use{k, key}]) > 0
}

// onRelease registers a handler for objects of a kind that one here referred to, and none does now.
func (m *Mirror[T]) onRelease(k *kind.Kind, released func(Key)) {
	m.OnChange(func(old, _ T) {
		if reflect.ValueOf(old).IsNil() {
			return
		}
		for _, ref := range kind.References(old) {
			if key := Beside(old, ref.Name); ref.Kind == k && !m.AnyUsing(k, key) {
				released(key)
			}
		}
	})
}

func (m *Mirror[T]) await(ctx context.Context, scope string, resourceVersion int64) error {
	for {
		m.mu.Lock()
		applied, listed := m.applied[scope]
		advanced := m.advanced
		m.mu.Unlock()
		if listed && applied >= resourceVersion {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *Mirror[T]) run(ctx context.Context, s Store, scope string, log *slog.Logger) {
	complaints := rate.Sometimes{Interval: time.Minute} // every mirror fails for as long as the store is away
	for ctx.Err() == nil {
		err := m.follow(ctx, s, scope)
		if err == nil || ctx.Err() != nil || apierrors.IsResourceExpired(err) {
			continue
		}
		complaints.Do(func() { log.Warn("cannot follow the store; trying again", "kind", kind.For[T]().Name, "error", err) })
		sleep.For(ctx, time.Second)
	}
}

// follow brings the mirror up to date and keeps it so until the watch ends.
func (m *Mirror[T]) follow(ctx context.Context, s Store, scope string) error {
	objects, resourceVersion, err := s.List(ctx, kind.For[T](), scope)
	if err != nil {
		return err
	}
	m.replace(scope, objects)
	m.advance(scope, resourceVersion)

	for event, err := range s.Watch(ctx, kind.For[T](), scope, resourceVersion) {
		if err != nil {
			return err
		}
		m.apply(event)
		m.advance(scope, event.Object.GetResourceVersion())
	}
	return nil
}

func (m *Mirror[T]) replace(scope string, objects []v1.Object) {
	m.applying.Lock()
	defer m.applying.Unlock()
	listed := sets.New[Key]()
	for _, obj := range objects {
		listed.Insert(KeyOf(obj))
		m.put(obj.(T))
	}
	for obj := range m.All() {
		if (scope == "" || scope == obj.GetNamespace()) && !listed.Has(KeyOf(obj)) {
			m.remove(KeyOf(obj))
		}
	}
}

func (m *Mirror[T]) apply(event Event) {
	m.applying.Lock()
	defer m.applying.Unlock()
	if event.Type == watch.Deleted {
		m.remove(KeyOf(event.Object))
	} else {
		m.put(event.Object.(T))
	}
}

func (m *Mirror[T]) put(obj T) {
	key := KeyOf(obj)
	if found, ok := m.objects.Load(key); ok {
		if known := found.(T); known.GetUID() != obj.GetUID() {
			m.remove(key)
		} else if known.GetResourceVersion() == obj.GetResourceVersion() {
			return
		}
	}
	obj.Default()
	found, replaced := m.objects.Swap(key, obj)
	old, _ := found.(T)

	m.mu.Lock()
	if replaced {
		m.unindexLocked(old)
	}
	for _, ref := range kind.References(obj) {
		u := use{ref.Kind, Beside(obj, ref.Name)}
		if m.users[u] == nil {
			m.users[u] = sets.New[Key]()
		}
		m.users[u].Insert(key)
	}
	m.mu.Unlock()
	m.notify(old, obj)
}

func (m *Mirror[T]) remove(key Key) {
	found, ok := m.objects.LoadAndDelete(key)
	if !ok {
		return
	}
	m.mu.Lock()
	m.unindexLocked(found.(T))
	m.mu.Unlock()
	var none T
	m.notify(found.(T), none)
}

func (m *Mirror[T]) unindexLocked(obj T) {
	for _, ref := range kind.References(obj) {
		u := use{ref.Kind, Beside(obj, ref.Name)}
		if m.users[u].Delete(KeyOf(obj)).Len() == 0 {
			delete(m.users, u)
		}
	}
}

func (m *Mirror[T]) notify(old, current T) {
	for _, handler := range m.handlers {
		handler(old, current)
	}
}

func (m *Mirror[T]) advance(scope, resourceVersion string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied[scope], _ = strconv.ParseInt(resourceVersion, 10, 64)
	close(m.advanced)
	m.advanced = make(chan struct{})
}
