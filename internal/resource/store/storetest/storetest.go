// Package storetest is the contract that every [store.Store] meets.
// It also has helpers with which the tests of controllers read and write a store.
package storetest

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Run tests an implementation. Each call of open returns an empty store that
// takes objects in the namespaces "one" and "two".
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for _, tc := range []struct {
		name string
		test func(subject)
	}{
		{"CreateStoresAllButTheStatus", createStoresAllButTheStatus},
		{"ErrorsAreKubernetesErrors", errorsAreKubernetesErrors},
		{"KindsAreKeptApart", kindsAreKeptApart},
		{"ListIsByNamespaceInOrderOfKey", listIsByNamespaceInOrderOfKey},
		{"UpdateCountsAGenerationOnlyForTheSpec", updateCountsAGenerationOnlyForTheSpec},
		{"UpdateStatusChangesNothingElse", updateStatusChangesNothingElse},
		{"StaleWritesConflict", staleWritesConflict},
		{"WritesWithoutPreconditionsSucceed", writesWithoutPreconditionsSucceed},
		{"OneOfManyRacingUpdatesWins", oneOfManyRacingUpdatesWins},
		{"ObjectsAreNotShared", objectsAreNotShared},
		{"WatchYieldsChangesInOrder", watchYieldsChangesInOrder},
		{"WatchFromAListMissesNoConcurrentWrite", watchFromAListMissesNoConcurrentWrite},
		{"WatchEndsWithItsContext", watchEndsWithItsContext},
	} {
		t.Run(tc.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			tc.test(subject{t, open(t), ctx})
		})
	}
}

// A subject is a store and the test that it is under.
type subject struct {
	*testing.T
	store.Store
	ctx context.Context
}

type write = func(context.Context, v1.Object) (v1.Object, error)

func environment(namespace, name string) *v1.Environment {
	env := &v1.Environment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	env.Spec.Runtime.Image = "first"
	env.Default()
	return env
}

func status(message string) v1.EnvironmentStatus {
	return v1.EnvironmentStatus{Conditions: []metav1.Condition{{
		Type: v1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1.ReasonReady,
		Message: message, LastTransitionTime: metav1.Unix(1e9, 0),
	}}}
}

// edited returns a copy with another spec and another status.
func edited(env *v1.Environment, text string) *v1.Environment {
	env = env.DeepCopy()
	env.Spec.Runtime.Image, env.Status = text, status(text)
	return env
}

func (s subject) must(w write, env *v1.Environment) *v1.Environment {
	s.Helper()
	written, err := w(s.ctx, env)
	if err != nil {
		s.Fatal(err)
	}
	return written.(*v1.Environment)
}

func (s subject) get(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.Get(ctx, kind.Of(obj), store.KeyOf(obj))
}

func (s subject) list(namespace string) (keys []string, resourceVersion string) {
	s.Helper()
	objects, resourceVersion, err := s.List(s.ctx, kind.Environment, namespace)
	if err != nil {
		s.Fatal(err)
	}
	for _, obj := range objects {
		keys = append(keys, store.KeyOf(obj).String())
	}
	return keys, resourceVersion
}

// watch returns a function that waits for the next event.
func (s subject) watch(namespace, after string) func() store.Event {
	next, stop := iter.Pull2(s.Watch(s.ctx, kind.Environment, namespace, after))
	s.Cleanup(stop)
	return func() store.Event {
		s.Helper()
		event, err, ok := next()
		if !ok || err != nil {
			s.Fatalf("the watch ended early: %v", err)
		}
		return event
	}
}

func (s subject) equal(what string, got, want any) {
	s.Helper()
	if !equality.Semantic.DeepEqual(got, want) {
		s.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (s subject) wantGrowing(history ...*v1.Environment) {
	s.Helper()
	last := int64(-1)
	for _, env := range history {
		n, err := strconv.ParseInt(env.ResourceVersion, 10, 64)
		if err != nil || n <= last {
			s.Errorf("resource version %q follows %d", env.ResourceVersion, last)
		}
		last = n
	}
}

func createStoresAllButTheStatus(s subject) {
	given := edited(environment("one", "a"), "given")
	given.Labels, given.Annotations = map[string]string{"team": "web"}, map[string]string{"note": "é"}
	created := s.must(s.Create, given)
	if created.UID == "" || created.Generation != 1 || created.CreationTimestamp.IsZero() {
		s.Errorf("got %+v, want a UID, a creation time and generation 1", created.ObjectMeta)
	}
	s.equal("content", []any{created.Spec, created.Labels, created.Annotations}, []any{given.Spec, given.Labels, given.Annotations})
	s.equal("status", created.Status, v1.EnvironmentStatus{})
	s.equal("stored", s.must(s.get, given), created)
}

func errorsAreKubernetesErrors(s subject) {
	deleted := s.must(s.Delete, s.must(s.Create, environment("one", "deleted")))
	s.must(s.Create, environment("one", "a"))
	if _, err := s.Create(s.ctx, environment("one", "a")); !apierrors.IsAlreadyExists(err) {
		s.Errorf("second Create: got %v, want AlreadyExists", err)
	}
	for name, w := range map[string]write{"Get": s.get, "Update": s.Update, "UpdateStatus": s.UpdateStatus, "Delete": s.Delete} {
		for _, missing := range []*v1.Environment{environment("two", "a"), deleted} {
			if _, err := w(s.ctx, missing); !apierrors.IsNotFound(err) {
				s.Errorf("%s of %s: got %v, want NotFound", name, store.KeyOf(missing), err)
			}
		}
	}
}

func kindsAreKeptApart(s subject) {
	_, start := s.list("")
	route := &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: "a"}}
	route.Spec.Prefix, route.Spec.FunctionReference.Name = "/a", "a"
	route.Default()
	if _, err := s.Create(s.ctx, route); err != nil {
		s.Fatal(err)
	}
	env := s.must(s.Create, environment("one", "a"))
	keys, _ := s.list("")
	s.equal("list", keys, []string{"one/a"})
	s.equal("first event", s.watch("", start)().Object.GetUID(), env.UID)
	s.must(s.Delete, env)
	if _, err := s.get(s.ctx, route); err != nil {
		s.Errorf("the route went with the environment of its name: %v", err)
	}
}

func listIsByNamespaceInOrderOfKey(s subject) {
	for _, env := range []*v1.Environment{environment("two", "a"), environment("one", "c"), environment("one", "b")} {
		s.must(s.Create, env)
	}
	for namespace, want := range map[string][]string{"": {"one/b", "one/c", "two/a"}, "one": {"one/b", "one/c"}, "none": nil} {
		keys, _ := s.list(namespace)
		s.equal("namespace "+namespace, keys, want)
	}
}

func updateCountsAGenerationOnlyForTheSpec(s subject) {
	first := s.must(s.UpdateStatus, edited(s.must(s.Create, environment("one", "a")), "kept"))
	given := first.DeepCopy()
	given.Labels, given.Annotations = map[string]string{"team": "web"}, map[string]string{"note": "x"}
	labelled := s.must(s.Update, given)
	s.equal("labelled", []any{labelled.Generation, labelled.Labels, labelled.Annotations}, []any{int64(1), given.Labels, given.Annotations})

	given = edited(labelled, "second")
	given.Labels, given.Annotations = nil, nil
	changed := s.must(s.Update, given)
	s.equal("changed", []any{changed.Generation, changed.Spec, len(changed.Labels), len(changed.Annotations)}, []any{int64(2), given.Spec, 0, 0})
	s.equal("kept", []any{changed.UID, changed.CreationTimestamp, changed.Status}, []any{first.UID, first.CreationTimestamp, status("kept")})
	s.equal("stored", s.must(s.get, given), changed)
	s.wantGrowing(first, labelled, changed)
}

func updateStatusChangesNothingElse(s subject) {
	created := s.must(s.Create, environment("one", "a"))
	given := edited(created, "second")
	given.Labels = map[string]string{"team": "web"}
	updated := s.must(s.UpdateStatus, given)
	s.equal("status", updated.Status, given.Status)
	s.equal("the rest", []any{updated.Spec, updated.Labels, updated.Generation}, []any{created.Spec, created.Labels, created.Generation})
	s.equal("stored", s.must(s.get, given), updated)
	s.wantGrowing(created, updated)
}

func staleWritesConflict(s subject) {
	namesake := s.must(s.Delete, s.must(s.Create, environment("one", "a")))
	namesake.ResourceVersion = ""
	old := s.must(s.Create, environment("one", "a"))
	current := s.must(s.Update, edited(old, "second"))
	for name, w := range map[string]write{"Update": s.Update, "UpdateStatus": s.UpdateStatus, "Delete": s.Delete} {
		for stale, env := range map[string]*v1.Environment{"UID": namesake, "resource version": old} {
			if _, err := w(s.ctx, edited(env, "third")); !apierrors.IsConflict(err) {
				s.Errorf("%s with a stale %s: got %v, want Conflict", name, stale, err)
			}
		}
	}
	s.equal("stored", s.must(s.get, current), current)
}

func writesWithoutPreconditionsSucceed(s subject) {
	bare := environment("one", "a")
	s.wantGrowing(s.must(s.Create, bare), s.must(s.Update, edited(bare, "second")), s.must(s.UpdateStatus, edited(bare, "third")), s.must(s.Delete, bare))
}

func oneOfManyRacingUpdatesWins(s subject) {
	created := s.must(s.Create, environment("one", "a"))
	errs := make([]error, 8)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { _, errs[i] = s.Update(s.ctx, edited(created, strconv.Itoa(i))) })
	}
	wg.Wait()
	s.equal("winner", s.must(s.get, created).Spec.Runtime.Image, strconv.Itoa(slices.Index(errs, nil)))
	s.equal("results other than Conflict", slices.DeleteFunc(errs, apierrors.IsConflict), []error{nil})
}

func objectsAreNotShared(s subject) {
	_, start := s.list("")
	for i, w := range []write{s.Create, s.Update, s.UpdateStatus} {
		given := edited(environment("one", "a"), strconv.Itoa(i))
		before := given.DeepCopy()
		written := s.must(w, given)
		s.equal("argument after a write", given, before)
		*given.Spec.Poolsize, *written.Spec.Poolsize = 99, 99
	}
	for name, read := range map[string]func() v1.Object{
		"Get":   func() v1.Object { return s.must(s.get, environment("one", "a")) },
		"List":  func() v1.Object { all, _, _ := s.List(s.ctx, kind.Environment, ""); return all[0] },
		"Watch": func() v1.Object { return s.watch("", start)().Object },
	} {
		*read().(*v1.Environment).Spec.Poolsize = 99
		s.equal("pool size from "+name, *read().(*v1.Environment).Spec.Poolsize, 3)
	}
}

func watchYieldsChangesInOrder(s subject) {
	s.must(s.Create, environment("one", "earlier"))
	_, start := s.list("")
	all, one := s.watch("", start), s.watch("one", start)
	expect := func(next func() store.Event, event string, env *v1.Environment) {
		s.Helper()
		got := next()
		s.equal("event", []any{string(got.Type), got.Object.GetUID(), got.Object.GetResourceVersion(), got.Object.(*v1.Environment).Spec},
			[]any{event, env.UID, env.ResourceVersion, env.Spec})
	}

	expect(all, "ADDED", s.must(s.Create, environment("two", "a")))
	created := s.must(s.Create, environment("one", "a"))
	updated := s.must(s.Update, edited(created, "second"))
	reported := s.must(s.UpdateStatus, edited(updated, "third"))
	deleted := s.must(s.Delete, reported)
	s.wantGrowing(created, updated, reported, deleted)
	for _, next := range []func() store.Event{all, one} {
		expect(next, "ADDED", created)
		expect(next, "MODIFIED", updated)
		expect(next, "MODIFIED", reported)
		expect(next, "DELETED", deleted)
	}
	expect(s.watch("", updated.ResourceVersion), "MODIFIED", reported)
}

func watchFromAListMissesNoConcurrentWrite(s subject) {
	const writes = 20
	var wg sync.WaitGroup
	defer wg.Wait()
	for i := range writes {
		wg.Go(func() {
			if _, err := s.Create(s.ctx, environment("one", fmt.Sprint("e", i))); err != nil {
				s.Error(err)
			}
		})
	}
	lists := map[string][]string{}
	for keys := []string(nil); len(keys) < writes && !s.Failed(); {
		var resourceVersion string
		keys, resourceVersion = s.list("")
		lists[resourceVersion] = keys
	}
	want, _ := s.list("")
	for resourceVersion, keys := range lists {
		for next := s.watch("", resourceVersion); len(keys) < writes; {
			keys = append(keys, store.KeyOf(next().Object).String())
		}
		s.equal("listed and watched", slices.Sorted(slices.Values(keys)), want)
	}
}

func watchEndsWithItsContext(s subject) {
	_, start := s.list("")
	s.must(s.Create, environment("one", "a"))
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for _, err := range s.Watch(ctx, kind.Environment, "", start) {
			if err != nil && ctx.Err() == nil {
				s.Error(err)
			}
			go cancel()
		}
	}()
	select {
	case <-ended:
	case <-s.ctx.Done():
		s.Error("the watch outlived its context")
	}
}
