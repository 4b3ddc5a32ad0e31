// Package storetest has the conformance tests that every implementation of [store.Store] must pass.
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

// Run runs the conformance tests against an implementation of [store.Store].
// Each call of open must return an empty store that accepts objects in the namespaces "one" and "two".
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for _, tc := range []struct {
		name string
		test func(storeTest)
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
			tc.test(storeTest{T: t, Store: open(t), ctx: ctx})
		})
	}
}

// A storeTest is one running test, together with the store that it tests.
type storeTest struct {
	*testing.T
	store.Store
	ctx context.Context
}

// A writeMethod is one of a store's methods that write an object. [storeTest.get] has the same signature.
type writeMethod = func(context.Context, v1.Object) (v1.Object, error)

func newEnvironment(namespace, name string) *v1.Environment {
	env := &v1.Environment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	env.Spec.Runtime.Image = "first"
	env.Default()
	return env
}

func statusWithMessage(message string) v1.EnvironmentStatus {
	return v1.EnvironmentStatus{Conditions: []metav1.Condition{{
		Type:               v1.ConditionReady,
		Status:             metav1.ConditionTrue,
		Reason:             v1.ReasonReady,
		Message:            message,
		LastTransitionTime: metav1.Unix(1e9, 0),
	}}}
}

// withSpecAndStatus returns a copy of env in which both the spec's image and the status's message are text.
func withSpecAndStatus(env *v1.Environment, text string) *v1.Environment {
	env = env.DeepCopy()
	env.Spec.Runtime.Image = text
	env.Status = statusWithMessage(text)
	return env
}

// mustCall calls a store's method and returns its result. An error ends the test.
func (s storeTest) mustCall(method writeMethod, env *v1.Environment) *v1.Environment {
	s.Helper()
	written, err := method(s.ctx, env)
	if err != nil {
		s.Fatal(err)
	}
	return written.(*v1.Environment)
}

// get returns the stored object that has the same kind and key as obj.
func (s storeTest) get(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.Get(ctx, kind.Of(obj), store.KeyOf(obj))
}

// listKeys returns the keys of a namespace's environments, and the resource version of the list.
func (s storeTest) listKeys(namespace string) (keys []string, resourceVersion string) {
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

// startWatch watches the environments after a resource version. It returns a function that waits for the next event and returns it.
func (s storeTest) startWatch(namespace, after string) func() store.Event {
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

func (s storeTest) expectEqual(what string, got, want any) {
	s.Helper()
	if !equality.Semantic.DeepEqual(got, want) {
		s.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// expectIncreasingVersions checks that each object in history has a higher resource version than the object before it.
func (s storeTest) expectIncreasingVersions(history ...*v1.Environment) {
	s.Helper()
	previous := int64(-1)
	for _, env := range history {
		version, err := strconv.ParseInt(env.ResourceVersion, 10, 64)
		if err != nil || version <= previous {
			s.Errorf("resource version %q follows %d", env.ResourceVersion, previous)
		}
		previous = version
	}
}

func createStoresAllButTheStatus(s storeTest) {
	given := withSpecAndStatus(newEnvironment("one", "a"), "given")
	given.Labels = map[string]string{"team": "web"}
	given.Annotations = map[string]string{"note": "é"}
	created := s.mustCall(s.Create, given)
	if created.UID == "" || created.Generation != 1 || created.CreationTimestamp.IsZero() {
		s.Errorf("got %+v, want a UID, a creation time and generation 1", created.ObjectMeta)
	}
	s.expectEqual("spec", created.Spec, given.Spec)
	s.expectEqual("labels", created.Labels, given.Labels)
	s.expectEqual("annotations", created.Annotations, given.Annotations)
	s.expectEqual("status", created.Status, v1.EnvironmentStatus{})
	s.expectEqual("stored", s.mustCall(s.get, given), created)
}

func errorsAreKubernetesErrors(s storeTest) {
	deleted := s.mustCall(s.Delete, s.mustCall(s.Create, newEnvironment("one", "deleted")))
	s.mustCall(s.Create, newEnvironment("one", "a"))
	if _, err := s.Create(s.ctx, newEnvironment("one", "a")); !apierrors.IsAlreadyExists(err) {
		s.Errorf("second Create: got %v, want AlreadyExists", err)
	}
	for name, method := range map[string]writeMethod{"Get": s.get, "Update": s.Update, "UpdateStatus": s.UpdateStatus, "Delete": s.Delete} {
		for _, missing := range []*v1.Environment{newEnvironment("two", "a"), deleted} {
			if _, err := method(s.ctx, missing); !apierrors.IsNotFound(err) {
				s.Errorf("%s of %s: got %v, want NotFound", name, store.KeyOf(missing), err)
			}
		}
	}
}

func kindsAreKeptApart(s storeTest) {
	_, start := s.listKeys("")
	route := &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: "a"}}
	route.Spec.Prefix = "/a"
	route.Spec.FunctionReference.Name = "a"
	route.Default()
	if _, err := s.Create(s.ctx, route); err != nil {
		s.Fatal(err)
	}
	env := s.mustCall(s.Create, newEnvironment("one", "a"))
	keys, _ := s.listKeys("")
	s.expectEqual("list", keys, []string{"one/a"})
	nextEvent := s.startWatch("", start)
	s.expectEqual("first event", nextEvent().Object.GetUID(), env.UID)
	s.mustCall(s.Delete, env)
	if _, err := s.get(s.ctx, route); err != nil {
		s.Errorf("deleting an environment also deleted the route with the same name: %v", err)
	}
}

func listIsByNamespaceInOrderOfKey(s storeTest) {
	for _, env := range []*v1.Environment{newEnvironment("two", "a"), newEnvironment("one", "c"), newEnvironment("one", "b")} {
		s.mustCall(s.Create, env)
	}
	for namespace, want := range map[string][]string{"": {"one/b", "one/c", "two/a"}, "one": {"one/b", "one/c"}, "none": nil} {
		keys, _ := s.listKeys(namespace)
		s.expectEqual("namespace "+namespace, keys, want)
	}
}

func updateCountsAGenerationOnlyForTheSpec(s storeTest) {
	created := s.mustCall(s.Create, newEnvironment("one", "a"))
	first := s.mustCall(s.UpdateStatus, withSpecAndStatus(created, "kept"))
	given := first.DeepCopy()
	given.Labels = map[string]string{"team": "web"}
	given.Annotations = map[string]string{"note": "x"}
	labelled := s.mustCall(s.Update, given)
	s.expectEqual("generation after a change of metadata", labelled.Generation, int64(1))
	s.expectEqual("labels", labelled.Labels, given.Labels)
	s.expectEqual("annotations", labelled.Annotations, given.Annotations)

	given = withSpecAndStatus(labelled, "second")
	given.Labels = nil
	given.Annotations = nil
	changed := s.mustCall(s.Update, given)
	s.expectEqual("generation after a change of the spec", changed.Generation, int64(2))
	s.expectEqual("spec", changed.Spec, given.Spec)
	s.expectEqual("number of labels", len(changed.Labels), 0)
	s.expectEqual("number of annotations", len(changed.Annotations), 0)
	s.expectEqual("UID", changed.UID, first.UID)
	s.expectEqual("creation time", changed.CreationTimestamp, first.CreationTimestamp)
	s.expectEqual("status", changed.Status, statusWithMessage("kept"))
	s.expectEqual("stored", s.mustCall(s.get, given), changed)
	s.expectIncreasingVersions(first, labelled, changed)
}

func updateStatusChangesNothingElse(s storeTest) {
	created := s.mustCall(s.Create, newEnvironment("one", "a"))
	given := withSpecAndStatus(created, "second")
	given.Labels = map[string]string{"team": "web"}
	updated := s.mustCall(s.UpdateStatus, given)
	s.expectEqual("status", updated.Status, given.Status)
	s.expectEqual("spec", updated.Spec, created.Spec)
	s.expectEqual("labels", updated.Labels, created.Labels)
	s.expectEqual("generation", updated.Generation, created.Generation)
	s.expectEqual("stored", s.mustCall(s.get, given), updated)
	s.expectIncreasingVersions(created, updated)
}

func staleWritesConflict(s storeTest) {
	deleted := s.mustCall(s.Delete, s.mustCall(s.Create, newEnvironment("one", "a")))
	deleted.ResourceVersion = "" // With no resource version, only the old UID can cause a conflict.
	old := s.mustCall(s.Create, newEnvironment("one", "a"))
	current := s.mustCall(s.Update, withSpecAndStatus(old, "second"))
	for name, method := range map[string]writeMethod{"Update": s.Update, "UpdateStatus": s.UpdateStatus, "Delete": s.Delete} {
		for staleField, env := range map[string]*v1.Environment{"UID": deleted, "resource version": old} {
			if _, err := method(s.ctx, withSpecAndStatus(env, "third")); !apierrors.IsConflict(err) {
				s.Errorf("%s with a stale %s: got %v, want Conflict", name, staleField, err)
			}
		}
	}
	s.expectEqual("stored", s.mustCall(s.get, current), current)
}

func writesWithoutPreconditionsSucceed(s storeTest) {
	env := newEnvironment("one", "a")
	created := s.mustCall(s.Create, env)
	updated := s.mustCall(s.Update, withSpecAndStatus(env, "second"))
	reported := s.mustCall(s.UpdateStatus, withSpecAndStatus(env, "third"))
	deleted := s.mustCall(s.Delete, env)
	s.expectIncreasingVersions(created, updated, reported, deleted)
}

func oneOfManyRacingUpdatesWins(s storeTest) {
	created := s.mustCall(s.Create, newEnvironment("one", "a"))
	errs := make([]error, 8)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { _, errs[i] = s.Update(s.ctx, withSpecAndStatus(created, strconv.Itoa(i))) })
	}
	wg.Wait()
	winner := slices.Index(errs, nil)
	s.expectEqual("the stored image", s.mustCall(s.get, created).Spec.Runtime.Image, strconv.Itoa(winner))
	s.expectEqual("results other than Conflict", slices.DeleteFunc(errs, apierrors.IsConflict), []error{nil})
}

func objectsAreNotShared(s storeTest) {
	_, start := s.listKeys("")
	for i, method := range []writeMethod{s.Create, s.Update, s.UpdateStatus} {
		given := withSpecAndStatus(newEnvironment("one", "a"), strconv.Itoa(i))
		before := given.DeepCopy()
		written := s.mustCall(method, given)
		s.expectEqual("argument after a write", given, before)
		// If the store shared memory with either object, the reads below would see these changes.
		*given.Spec.Poolsize = 99
		*written.Spec.Poolsize = 99
	}
	for name, read := range map[string]func() v1.Object{
		"Get": func() v1.Object { return s.mustCall(s.get, newEnvironment("one", "a")) },
		"List": func() v1.Object {
			objects, _, _ := s.List(s.ctx, kind.Environment, "")
			return objects[0]
		},
		"Watch": func() v1.Object { return s.startWatch("", start)().Object },
	} {
		first := read().(*v1.Environment)
		*first.Spec.Poolsize = 99
		second := read().(*v1.Environment)
		s.expectEqual("pool size from "+name, *second.Spec.Poolsize, 3)
	}
}

func watchYieldsChangesInOrder(s storeTest) {
	s.mustCall(s.Create, newEnvironment("one", "earlier"))
	_, start := s.listKeys("")
	nextInAll := s.startWatch("", start)
	nextInOne := s.startWatch("one", start)
	expect := func(next func() store.Event, eventType string, env *v1.Environment) {
		s.Helper()
		got := next()
		s.expectEqual("event type", string(got.Type), eventType)
		s.expectEqual("UID in the event", got.Object.GetUID(), env.UID)
		s.expectEqual("resource version in the event", got.Object.GetResourceVersion(), env.ResourceVersion)
		s.expectEqual("spec in the event", got.Object.(*v1.Environment).Spec, env.Spec)
	}

	expect(nextInAll, "ADDED", s.mustCall(s.Create, newEnvironment("two", "a")))
	created := s.mustCall(s.Create, newEnvironment("one", "a"))
	updated := s.mustCall(s.Update, withSpecAndStatus(created, "second"))
	reported := s.mustCall(s.UpdateStatus, withSpecAndStatus(updated, "third"))
	deleted := s.mustCall(s.Delete, reported)
	s.expectIncreasingVersions(created, updated, reported, deleted)
	for _, next := range []func() store.Event{nextInAll, nextInOne} {
		expect(next, "ADDED", created)
		expect(next, "MODIFIED", updated)
		expect(next, "MODIFIED", reported)
		expect(next, "DELETED", deleted)
	}
	expect(s.startWatch("", updated.ResourceVersion), "MODIFIED", reported)
}

func watchFromAListMissesNoConcurrentWrite(s storeTest) {
	const writes = 20
	var wg sync.WaitGroup
	defer wg.Wait()
	for i := range writes {
		wg.Go(func() {
			if _, err := s.Create(s.ctx, newEnvironment("one", fmt.Sprint("e", i))); err != nil {
				s.Error(err)
			}
		})
	}
	// List repeatedly while the writes happen. A watch from each list must yield exactly the objects that the list lacks.
	keysByVersion := map[string][]string{}
	for !s.Failed() {
		keys, resourceVersion := s.listKeys("")
		keysByVersion[resourceVersion] = keys
		if len(keys) >= writes {
			break
		}
	}
	want, _ := s.listKeys("")
	for resourceVersion, keys := range keysByVersion {
		next := s.startWatch("", resourceVersion)
		for len(keys) < writes {
			keys = append(keys, store.KeyOf(next().Object).String())
		}
		s.expectEqual("listed and watched", slices.Sorted(slices.Values(keys)), want)
	}
}

func watchEndsWithItsContext(s storeTest) {
	_, start := s.listKeys("")
	s.mustCall(s.Create, newEnvironment("one", "a"))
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
