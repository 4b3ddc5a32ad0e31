package store

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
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
	"github.com/stokefn/stoke/internal/retry"
)

// A Mirror watches one kind in a store, and holds its objects in memory. Get takes no lock.
// Every reader shares the same objects, so copy an object before changing it.
type Mirror[T v1.Object] struct {
	objects  sync.Map // Key to T
	index    referenceIndex
	handlers []func(old, current v1.Object)

	applying sync.Mutex // held while a change is applied and its handlers run

	mu sync.Mutex
	// applied holds, for each scope that has been listed, the last resource version that the handlers have seen.
	// A scope is a namespace, or "" for every namespace.
	applied  map[string]int64
	advanced chan struct{} // closed and replaced whenever applied changes
}

// initialize prepares a zero Mirror for use, and returns its kind.
func (m *Mirror[T]) initialize() *kind.Kind {
	m.index.users = map[indexKey]sets.Set[Key]{}
	m.applied = map[string]int64{}
	m.advanced = make(chan struct{})
	return kind.For[T]()
}

// OnChange registers a handler. Call it before the view runs.
//
// Handlers run one at a time, in the order of the changes, after each change is visible. They must not block.
// For a new object, old is nil. For a deleted object, current is nil.
// An object that was deleted and created again is reported as a deletion and then a creation.
func (m *Mirror[T]) OnChange(handler func(old, current T)) {
	m.onAnyChange(func(old, current v1.Object) {
		typedOld, _ := old.(T)
		typedCurrent, _ := current.(T)
		handler(typedOld, typedCurrent)
	})
}

func (m *Mirror[T]) onAnyChange(handler func(old, current v1.Object)) {
	m.handlers = append(m.handlers, handler)
}

// OnLatest adapts a handler for [Mirror.OnChange]. The handler gets the object's current state, or its last state if it was deleted.
func OnLatest[T interface {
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

// Find returns an object, and whether it exists. It is for generic code, which cannot compare a T with nil.
func (m *Mirror[T]) Find(key Key) (T, bool) {
	found, _ := m.objects.Load(key)
	obj, ok := found.(T)
	return obj, ok
}

// All yields every object, in no particular order.
func (m *Mirror[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		m.objects.Range(func(_, obj any) bool { return yield(obj.(T)) })
	}
}

func (m *Mirror[T]) list() []v1.Object {
	var objects []v1.Object
	for obj := range m.All() {
		objects = append(objects, obj)
	}
	return objects
}

// lookup is Get for code that handles any kind. It returns a nil interface if the object does not exist.
func (m *Mirror[T]) lookup(key Key) v1.Object {
	found, _ := m.objects.Load(key)
	obj, _ := found.(v1.Object)
	return obj
}

// indexed returns the objects that the index has under a key, sorted by name.
func (m *Mirror[T]) indexed(by indexKey) []v1.Object {
	var objects []v1.Object
	for _, key := range m.index.usersOf(by) {
		if obj := m.lookup(key); obj != nil {
			objects = append(objects, obj)
		}
	}
	slices.SortFunc(objects, func(a, b v1.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects
}

// Using returns the keys of the mirror's objects that refer to the object with a kind and a key.
func (m *Mirror[T]) Using(k *kind.Kind, key Key) []Key {
	return m.index.usersOf(indexKey{kind: k, key: key})
}

// AnyUsing reports whether any of the mirror's objects refers to the object with a kind and a key.
func (m *Mirror[T]) AnyUsing(k *kind.Kind, key Key) bool {
	return m.index.hasUsers(indexKey{kind: k, key: key})
}

func (m *Mirror[T]) pins(version Key) bool {
	return m.index.hasUsers(indexKey{kind: kind.FunctionVersion, key: version, relation: pins})
}

// await waits until a scope has been listed, and the handlers have seen it up to a resource version.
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
	// Every mirror fails for as long as the store is unreachable, which would flood the log.
	logLimiter := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		err := m.listAndWatch(ctx, s, scope)
		if err == nil || ctx.Err() != nil || apierrors.IsResourceExpired(err) {
			continue
		}
		logLimiter.Do(func() {
			log.Warn("cannot follow the store; trying again", "kind", kind.For[T]().Name, "error", err)
		})
		retry.Sleep(ctx, time.Second)
	}
}

// listAndWatch loads a scope's objects, and then applies each change until the watch ends.
func (m *Mirror[T]) listAndWatch(ctx context.Context, s Store, scope string) error {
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

// replace makes a list the whole content of a scope.
func (m *Mirror[T]) replace(scope string, objects []v1.Object) {
	m.applying.Lock()
	defer m.applying.Unlock()
	listed := sets.New[Key]()
	for _, obj := range objects {
		listed.Insert(KeyOf(obj))
		m.put(obj)
	}
	for obj := range m.All() {
		inScope := scope == "" || scope == obj.GetNamespace()
		if inScope && !listed.Has(KeyOf(obj)) {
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
		m.put(event.Object)
	}
}

func (m *Mirror[T]) put(obj v1.Object) {
	key := KeyOf(obj)
	known, isKnown := m.Find(key)
	switch {
	case isKnown && known.GetUID() != obj.GetUID():
		m.remove(key)
	case isKnown && known.GetResourceVersion() == obj.GetResourceVersion():
		return
	}
	obj.Default()
	replaced, _ := m.objects.Swap(key, obj)
	old, _ := replaced.(v1.Object)
	m.changed(old, obj)
}

func (m *Mirror[T]) remove(key Key) {
	if old, found := m.objects.LoadAndDelete(key); found {
		m.changed(old.(v1.Object), nil)
	}
}

// changed updates the index, and then calls the handlers.
func (m *Mirror[T]) changed(old, current v1.Object) {
	m.index.update(old, current)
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
