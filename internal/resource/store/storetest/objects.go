package storetest

import (
	"context"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
)

// This file has helpers for the tests of controllers, which run under testing/synctest.
// Each helper that writes returns only when the controllers have done everything that they can do without time passing.

// Key returns the key of an object in the namespace "default".
func Key(name string) store.Key { return store.Key{Namespace: "default", Name: name} }

// Named returns the metadata of a new object in the namespace "default".
func Named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Key(name).Namespace, Name: name}
}

// RunView runs a view until the test ends or stop is called. It returns when the view has listed every kind.
func RunView(t *testing.T, view *store.View) (stop func()) {
	t.Helper()
	stop = stoketest.Background(t, func(ctx context.Context) { view.Run(ctx, stoketest.DiscardLogger) })
	stoketest.Must(t, view.AwaitSynced(t.Context()))
	return stop
}

// Create fills in the defaults of a new object, and stores the object.
func Create[T v1.Object](t *testing.T, s store.Store, obj T) T {
	t.Helper()
	obj.Default()
	return writeAndWait(t, s.Create, obj)
}

// Get returns a stored object from the namespace "default".
func Get[T v1.Object](t *testing.T, s store.Store, name string) T {
	t.Helper()
	obj, err := s.Get(t.Context(), kind.For[T](), Key(name))
	stoketest.Must(t, err)
	return obj.(T)
}

// Edit changes the spec or the metadata of a stored object.
func Edit[T v1.Object](t *testing.T, s store.Store, name string, edit func(T)) {
	t.Helper()
	obj := Get[T](t, s, name)
	edit(obj)
	obj.Default()
	writeAndWait(t, s.Update, obj)
}

// EditStatus changes the status of a stored object. A test uses it to do the work of a controller that the test does not run.
func EditStatus[T v1.Object](t *testing.T, s store.Store, name string, edit func(T)) {
	t.Helper()
	obj := Get[T](t, s, name)
	edit(obj)
	writeAndWait(t, s.UpdateStatus, obj)
}

// Delete removes a stored object.
func Delete[T v1.Object](t *testing.T, s store.Store, name string) {
	t.Helper()
	writeAndWait(t, s.Delete, Get[T](t, s, name))
}

// Release creates a version from a function's current spec, and makes it the function's serving version.
func Release(t *testing.T, s store.Store, function, version string) *v1.FunctionVersion {
	t.Helper()
	fn := Get[*v1.Function](t, s, function)
	spec := v1.FunctionVersionSpec{FunctionName: function, FunctionUID: fn.UID, Snapshot: fn.Spec}
	created := Create(t, s, &v1.FunctionVersion{ObjectMeta: Named(version), Spec: spec})
	EditStatus(t, s, function, func(fn *v1.Function) { fn.Status.Version = version })
	return created
}

// writeAndWait writes an object, and waits until every other goroutine of the test is blocked.
func writeAndWait[T v1.Object](t *testing.T, method writeMethod, obj T) T {
	t.Helper()
	written, err := method(t.Context(), obj)
	stoketest.Must(t, err)
	synctest.Wait()
	return written.(T)
}
