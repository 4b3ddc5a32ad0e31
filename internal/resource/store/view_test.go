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

// A deaf store's first watch of functions yields nothing but the error it is sent.
type deaf struct {
	store.Store
	fail  chan error
	spent bool
}

func (d *deaf) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	if k != kind.Function || d.spent {
		return d.Store.Watch(ctx, k, namespace, after)
	}
	d.spent = true
	return func(yield func(store.Event, error) bool) {
		select {
		case err := <-d.fail:
			yield(store.Event{}, err)
		case <-ctx.Done():
		}
	}
}

// A fixture is a view, and what its handler of functions was told.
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
	f.Functions.OnChange(store.Either(func(fn *v1.Function) {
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

type write = func(store.Store, context.Context, v1.Object) (v1.Object, error)

// write returns once the view shows the change, and writeBehind at once.
func (f *fixture) write(w write, fn *v1.Function) {
	f.t.Helper()
	_, err := store.Write(f.t.Context(), f.View, w, fn)
	stoketest.Must(f.t, err)
}

func (f *fixture) writeBehind(w write, fn *v1.Function) store.Mark {
	f.t.Helper()
	written, err := w(f.Store(), f.t.Context(), fn)
	stoketest.Must(f.t, err)
	return store.MarkOf(written)
}

func (f *fixture) wantChanges(want ...string) {
	f.t.Helper()
	if !slices.Equal(f.changes, want) {
		f.t.Errorf("got changes %q, want %q", f.changes, want)
	}
	f.changes = nil
}

func key(name string) store.Key { return store.Key{Namespace: "one", Name: name} }

func function(name, environment string) *v1.Function {
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: name}}
	fn.Spec.Environment.Name = environment
	return fn
}

func TestHandlersSeeWhatWasThereAndThenEachChange(t *testing.T) {
	f := newFixture(t, sqlstoretest.Open(t))
	f.writeBehind(store.Store.Create, function("a", "node"))
	f.start().wantChanges("nil > a:node")
	f.write(store.Store.Create, function("b", "node"))
	f.write(store.Store.Update, function("a", "python"))
	f.write(store.Store.Delete, function("b", ""))
	f.wantChanges("nil > b:node", "a:node > a:python", "b:node > nil")

	all := slices.Collect(f.Functions.All())
	if len(all) != 1 || all[0] != f.Functions.Get(key("a")) || f.Functions.Get(key("b")) != nil {
		t.Errorf("the mirror holds %v, want a alone", all)
	}
}

func TestMirroredObjectsAreDefaulted(t *testing.T) {
	f := newFixture(t, sqlstoretest.Open(t)).start()
	f.write(store.Store.Create, function("a", "node"))
	if got := f.Functions.Get(key("a")).Spec.RequestsPerPod; got != 1 {
		t.Errorf("requestsPerPod is %d, want 1", got)
	}
}

func TestAMirrorCatchesUpAfterItsWatchFails(t *testing.T) {
	for name, tc := range map[string]struct {
		err   error
		pause time.Duration
	}{
		"at once if it expired": {apierrors.NewResourceExpired("too old"), 0},
		"after a pause if not":  {errors.New("broken"), time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &deaf{Store: sqlstoretest.Open(t), fail: make(chan error)}
				f := newFixture(t, s)
				for _, name := range []string{"changed", "deleted", "namesake", "same"} {
					f.writeBehind(store.Store.Create, function(name, "old"))
				}
				f.start().changes = nil

				f.writeBehind(store.Store.Update, function("changed", "new"))
				f.writeBehind(store.Store.Delete, function("deleted", ""))
				f.writeBehind(store.Store.Delete, function("namesake", ""))
				f.writeBehind(store.Store.Create, function("namesake", "new"))
				mark, start := f.writeBehind(store.Store.Create, function("added", "new")), time.Now()
				s.fail <- tc.err
				stoketest.Must(t, f.Await(t.Context(), mark))
				if got := time.Since(start); got != tc.pause {
					t.Errorf("caught up after %v, want %v", got, tc.pause)
				}
				f.wantChanges("nil > added:new", "changed:old > changed:new", "namesake:old > nil", "nil > namesake:new", "deleted:old > nil")

				f.write(store.Store.Delete, function("same", ""))
				f.wantChanges("same:old > nil")
			})
		})
	}
}

// An absent store fails every list of functions.
type absent struct{ store.Store }

func (a absent) List(ctx context.Context, k *kind.Kind, namespace string) ([]v1.Object, string, error) {
	if k == kind.Function {
		return nil, "", errors.New("away")
	}
	return a.Store.List(ctx, k, namespace)
}

func TestAnOutageIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		var log strings.Builder
		store.NewView(absent{sqlstoretest.Open(t)}).Run(ctx, slog.New(slog.NewTextHandler(&log, nil)))
		if got := strings.Count(log.String(), "error=away"); got != 2 {
			t.Errorf("got %d warnings in 90 seconds, want 2:\n%s", got, &log)
		}
	})
}

func TestUsingFollowsReferences(t *testing.T) {
	f := newFixture(t, sqlstoretest.Open(t)).start()
	elsewhere := function("c", "node")
	elsewhere.Namespace = "two"
	for i, step := range []struct {
		write write
		fn    *v1.Function
		users []string // of one/node
	}{
		{store.Store.Create, elsewhere, nil},
		{store.Store.Create, function("a", "node"), []string{"a"}},
		{store.Store.Create, function("b", "python"), []string{"a"}},
		{store.Store.Update, function("b", "node"), []string{"a", "b"}},
		{store.Store.Update, function("a", "python"), []string{"b"}},
		{store.Store.Delete, function("b", ""), nil},
	} {
		f.write(step.write, step.fn)
		var users []string
		for _, user := range f.Functions.Using(kind.Environment, key("node")) {
			users = append(users, user.Name)
		}
		slices.Sort(users)
		if used := f.Functions.AnyUsing(kind.Environment, key("node")); !slices.Equal(users, step.users) || used != (users != nil) {
			t.Errorf("step %d: Using is %q and AnyUsing %t, want %q", i, users, used, step.users)
		}
		if f.Functions.AnyUsing(kind.Package, key("node")) {
			t.Errorf("step %d: a package is taken for the environment of its name", i)
		}
	}
}

func TestAwaitWaitsForHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, proceed := newFixture(t, sqlstoretest.Open(t)), make(chan struct{})
		f.Functions.OnChange(func(_, _ *v1.Function) { <-proceed })
		mark := f.start().writeBehind(store.Store.Create, function("a", "node"))

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := f.Await(ctx, mark); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while a handler runs: got %v, want to wait until the deadline", err)
		}
		close(proceed)
		stoketest.Must(t, f.Await(t.Context(), mark))
	})
}
