package store_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A stalledWatchStore is a store whose first watch of functions yields no events. That watch ends with the error that is sent on fail.
type stalledWatchStore struct {
	store.Store
	fail       chan error
	hasWatched bool
}

func (s *stalledWatchStore) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	if k != kind.Function || s.hasWatched {
		return s.Store.Watch(ctx, k, namespace, after)
	}
	s.hasWatched = true
	return func(yield func(store.Event, error) bool) {
		select {
		case err := <-s.fail:
			yield(store.Event{}, err)
		case <-ctx.Done():
		}
	}
}

// A fixture is a view that records each change to a function, in the form "OLD > NEW".
type fixture struct {
	*store.View
	t       *testing.T
	changes []string
}

func newFixture(t *testing.T, s store.Store) *fixture {
	f := &fixture{View: store.NewView(s), t: t}
	describe := func(fn *v1.Function) string {
		if fn == nil {
			return "nil"
		}
		return fn.Name + ":" + fn.Spec.Environment.Name
	}
	f.Functions.OnChange(func(old, current *v1.Function) {
		f.changes = append(f.changes, describe(old)+" > "+describe(current))
	})
	f.Functions.OnChange(store.OnLatest(func(fn *v1.Function) {
		if shown := f.Functions.Get(store.KeyOf(fn)); shown != nil && shown != fn {
			t.Errorf("a handler of %s sees %s", describe(fn), describe(shown))
		}
	}))
	return f
}

func (f *fixture) start() *fixture {
	storetest.RunView(f.t, f.View)
	return f
}

type writeMethod = func(store.Store, context.Context, v1.Object) (v1.Object, error)

// write writes a function to the store, and waits until the view includes the write.
func (f *fixture) write(method writeMethod, fn *v1.Function) {
	f.t.Helper()
	_, err := store.Write(f.t.Context(), f.View, method, fn)
	stoketest.Must(f.t, err)
}

// writeWithoutWaiting writes a function to the store, and returns the mark of the write. The view may not include the write yet.
func (f *fixture) writeWithoutWaiting(method writeMethod, fn *v1.Function) store.Mark {
	f.t.Helper()
	written, err := method(f.Store(), f.t.Context(), fn)
	stoketest.Must(f.t, err)
	return store.MarkOf(written)
}

// expectChanges checks the changes that have been recorded, and then clears the record.
func (f *fixture) expectChanges(want ...string) {
	f.t.Helper()
	if !slices.Equal(f.changes, want) {
		f.t.Errorf("got changes %q, want %q", f.changes, want)
	}
	f.changes = nil
}

func key(name string) store.Key { return store.Key{Namespace: "one", Name: name} }

func newFunction(name, environment string) *v1.Function {
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: name}}
	fn.Spec.Environment.Name = environment
	return fn
}

func TestHandlersSeeWhatWasThereAndThenEachChange(t *testing.T) {
	f := newFixture(t, sqlstoretest.Open(t))
	f.writeWithoutWaiting(store.Store.Create, newFunction("a", "node"))
	f.start()
	f.expectChanges("nil > a:node")
	f.write(store.Store.Create, newFunction("b", "node"))
	f.write(store.Store.Update, newFunction("a", "python"))
	f.write(store.Store.Delete, newFunction("b", ""))
	f.expectChanges("nil > b:node", "a:node > a:python", "b:node > nil")

	all := slices.Collect(f.Functions.All())
	if len(all) != 1 || all[0] != f.Functions.Get(key("a")) || f.Functions.Get(key("b")) != nil {
		t.Errorf("the mirror holds %v, want a alone", all)
	}
}

func TestMirroredObjectsAreDefaulted(t *testing.T) {
	f := newFixture(t, sqlstoretest.Open(t)).start()
	f.write(store.Store.Create, newFunction("a", "node"))
	if got := f.Functions.Get(key("a")).Spec.RequestsPerPod; got != 1 {
		t.Errorf("requestsPerPod is %d, want 1", got)
	}
}

func TestAMirrorCatchesUpAfterItsWatchFails(t *testing.T) {
	for name, tc := range map[string]struct {
		err   error
		pause time.Duration
	}{
		"at once if the watch expired":      {apierrors.NewResourceExpired("too old"), 0},
		"after a pause for any other error": {errors.New("broken"), time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &stalledWatchStore{Store: sqlstoretest.Open(t), fail: make(chan error)}
				f := newFixture(t, s)
				for _, name := range []string{"changed", "deleted", "recreated", "same"} {
					f.writeWithoutWaiting(store.Store.Create, newFunction(name, "old"))
				}
				f.start()
				f.changes = nil

				f.writeWithoutWaiting(store.Store.Update, newFunction("changed", "new"))
				f.writeWithoutWaiting(store.Store.Delete, newFunction("deleted", ""))
				f.writeWithoutWaiting(store.Store.Delete, newFunction("recreated", ""))
				f.writeWithoutWaiting(store.Store.Create, newFunction("recreated", "new"))
				mark := f.writeWithoutWaiting(store.Store.Create, newFunction("added", "new"))
				start := time.Now()
				s.fail <- tc.err
				stoketest.Must(t, f.Await(t.Context(), mark))
				if got := time.Since(start); got != tc.pause {
					t.Errorf("caught up after %v, want %v", got, tc.pause)
				}
				f.expectChanges("nil > added:new", "changed:old > changed:new", "recreated:old > nil", "nil > recreated:new", "deleted:old > nil")

				f.write(store.Store.Delete, newFunction("same", ""))
				f.expectChanges("same:old > nil")
			})
		})
	}
}

// A failingListStore is a store in which every attempt to list functions fails.
type failingListStore struct{ store.Store }

func (s failingListStore) List(ctx context.Context, k *kind.Kind, namespace string) ([]v1.Object, string, error) {
	if k == kind.Function {
		return nil, "", errors.New("unavailable")
	}
	return s.Store.List(ctx, k, namespace)
}

func TestAnOutageIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		var log strings.Builder
		store.NewView(failingListStore{sqlstoretest.Open(t)}).Run(ctx, slog.New(slog.NewTextHandler(&log, nil)))
		if got := strings.Count(log.String(), "error=unavailable"); got != 2 {
			t.Errorf("got %d warnings in 90 seconds, want 2:\n%s", got, &log)
		}
	})
}

func TestUsingFollowsReferences(t *testing.T) {
	f := newFixture(t, sqlstoretest.Open(t)).start()
	elsewhere := newFunction("c", "node")
	elsewhere.Namespace = "two"
	for i, step := range []struct {
		method writeMethod
		fn     *v1.Function
		// users are the functions that use the environment one/node after the write.
		users []string
	}{
		{store.Store.Create, elsewhere, nil},
		{store.Store.Create, newFunction("a", "node"), []string{"a"}},
		{store.Store.Create, newFunction("b", "python"), []string{"a"}},
		{store.Store.Update, newFunction("b", "node"), []string{"a", "b"}},
		{store.Store.Update, newFunction("a", "python"), []string{"b"}},
		{store.Store.Delete, newFunction("b", ""), nil},
	} {
		f.write(step.method, step.fn)
		var users []string
		for _, user := range f.Functions.Using(kind.Environment, key("node")) {
			users = append(users, user.Name)
		}
		slices.Sort(users)
		used := f.Functions.AnyUsing(kind.Environment, key("node"))
		if !slices.Equal(users, step.users) || used != (users != nil) {
			t.Errorf("step %d: Using is %q and AnyUsing %t, want %q", i, users, used, step.users)
		}
		if f.Functions.AnyUsing(kind.Package, key("node")) {
			t.Errorf("step %d: a package was mistaken for the environment with the same name", i)
		}
	}
}

func TestAwaitWaitsForHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, sqlstoretest.Open(t))
		proceed := make(chan struct{})
		f.Functions.OnChange(func(_, _ *v1.Function) { <-proceed })
		f.start()
		mark := f.writeWithoutWaiting(store.Store.Create, newFunction("a", "node"))

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := f.Await(ctx, mark); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while a handler runs: got %v, want to wait until the deadline", err)
		}
		close(proceed)
		stoketest.Must(t, f.Await(t.Context(), mark))
	})
}
