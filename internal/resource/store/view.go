package store

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A View is the mirrors that one process shares. Each follows its own watch, so
// a change to one kind may show before an earlier change to another.
type View struct {
	Environments *Mirror[*v1.Environment]
	Packages     *Mirror[*v1.Package]
	Functions    *Mirror[*v1.Function]
	Versions     *Mirror[*v1.FunctionVersion]
	Aliases      *Mirror[*v1.FunctionAlias]
	Canaries     *Mirror[*v1.CanaryConfig]
	Routes       *Mirror[*v1.HTTPTrigger]
	Timers       *Mirror[*v1.TimeTrigger]
	Consumers    *Mirror[*v1.MessageQueueTrigger]
	Watches      *Mirror[*v1.KubernetesWatchTrigger]
	Secrets      *Mirror[*v1.Secret]
	ConfigMaps   *Mirror[*v1.ConfigMap]

	store   Store
	scopes  []string
	mirrors map[string]follower
}

type follower interface {
	run(ctx context.Context, s Store, scope string, log *slog.Logger)
	await(ctx context.Context, scope string, resourceVersion int64) error
	AnyUsing(k *kind.Kind, key Key) bool
	onRelease(k *kind.Kind, released func(Key))
}

// NewView returns a view of some namespaces of s, or with none of all. It is
// empty until it runs.
func NewView(s Store, namespaces ...string) *View {
	v := &View{store: s, scopes: Scopes(namespaces), mirrors: map[string]follower{}}
	v.Environments = addMirror[*v1.Environment](v)
	v.Packages = addMirror[*v1.Package](v)
	v.Functions = addMirror[*v1.Function](v)
	v.Versions = addMirror[*v1.FunctionVersion](v)
	v.Aliases = addMirror[*v1.FunctionAlias](v)
	v.Canaries = addMirror[*v1.CanaryConfig](v)
	v.Routes = addMirror[*v1.HTTPTrigger](v)
	v.Timers = addMirror[*v1.TimeTrigger](v)
	v.Consumers = addMirror[*v1.MessageQueueTrigger](v)
	v.Watches = addMirror[*v1.KubernetesWatchTrigger](v)
	v.Secrets = addMirror[*v1.Secret](v)
	v.ConfigMaps = addMirror[*v1.ConfigMap](v)
	return v
}

// OnValues registers a handler for changes to Secrets and ConfigMaps, as [Mirror.OnChange] does.
func (v *View) OnValues(changed func(k *kind.Kind, key Key)) {
	v.Secrets.OnChange(Either(func(s *v1.Secret) { changed(kind.Secret, KeyOf(s)) }))
	v.ConfigMaps.OnChange(Either(func(c *v1.ConfigMap) { changed(kind.ConfigMap, KeyOf(c)) }))
}

// Pinned reports whether a trigger, an alias or a canary names a version.
func (v *View) Pinned(version Key) bool {
	for _, m := range v.pinners() {
		if m.AnyUsing(kind.FunctionVersion, version) {
			return true
		}
	}
	return false
}

// OnUnpinned registers a handler, as [Mirror.OnChange] does, for versions that [View.Pinned] may no longer be true of.
func (v *View) OnUnpinned(released func(version Key)) {
	for _, m := range v.pinners() {
		m.onRelease(kind.FunctionVersion, released)
	}
}

func (v *View) pinners() []follower {
	return []follower{v.Routes, v.Timers, v.Consumers, v.Watches, v.Aliases, v.Canaries}
}

// Omit keeps a view that has not yet run from following some kinds.
func (v *View) Omit(kinds ...*kind.Kind) {
	for _, k := range kinds {
		delete(v.mirrors, k.Name)
	}
}

// Scopes returns what to list and watch for some namespaces, or with none for all.
func Scopes(namespaces []string) []string {
	if len(namespaces) == 0 {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

// Covers reports whether the view follows a namespace.
func (v *View) Covers(namespace string) bool {
	return v.scopes[0] == "" || slices.Contains(v.scopes, namespace)
}

func addMirror[T v1.Object](v *View) *Mirror[T] {
	m := newMirror[T]()
	v.mirrors[kind.For[T]().Name] = m
	return m
}

// Run follows the store until ctx ends.
func (v *View) Run(ctx context.Context, log *slog.Logger) {
	var wg sync.WaitGroup
	for _, m := range v.mirrors {
		for _, scope := range v.scopes {
			wg.Go(func() { m.run(ctx, v.store, scope, log) })
		}
	}
	wg.Wait()
}

// AwaitSynced returns once every mirror has listed its kind.
func (v *View) AwaitSynced(ctx context.Context) error {
	for _, m := range v.mirrors {
		for _, scope := range v.scopes {
			if err := m.await(ctx, scope, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// Await returns once the view and its handlers have reached a mark.
func (v *View) Await(ctx context.Context, mark Mark) error {
	resourceVersion, err := strconv.ParseInt(mark.ResourceVersion, 10, 64)
	m := v.mirrors[mark.Kind]
	switch {
	case m == nil || !v.Covers(mark.Namespace):
		return nil // there is nothing here to be behind in
	case err != nil:
		return fmt.Errorf("resource version of %s: %w", mark.Kind, err)
	case v.scopes[0] == "":
		return m.await(ctx, "", resourceVersion)
	}
	return m.await(ctx, mark.Namespace, resourceVersion)
}

// CatchUp returns once the view has every object of some kinds at least as it is now.
func (v *View) CatchUp(ctx context.Context, kinds ...*kind.Kind) error {
	for _, k := range kinds {
		for _, scope := range v.scopes {
			objects, _, err := v.store.List(ctx, k, scope)
			for i := 0; err == nil && i < len(objects); i++ {
				err = v.Await(ctx, MarkOf(objects[i]))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Write applies one of the store's writing methods to obj, and returns the
// result once it shows in the view, so that the writer's next read is not stale.
func Write[T v1.Object](ctx context.Context, v *View, write func(Store, context.Context, v1.Object) (v1.Object, error), obj T) (T, error) {
	written, err := write(v.store, ctx, obj)
	if err != nil {
		var none T
		return none, err
	}
	return written.(T), v.Await(ctx, MarkOf(written))
}

// Store returns the store behind the view, for a read that must not be stale.
func (v *View) Store() Store { return v.store }
