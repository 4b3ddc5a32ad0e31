package store

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"sync"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A View is a copy of the store in memory, which the parts of one process share. It has a [Mirror] for each kind.
// Each mirror has its own watch, so a change to one kind may appear before an earlier change to another kind.
type View struct {
	// NewView fills in every exported field, so a new kind needs only a line here.
	Environments         *Mirror[*v1.Environment]
	Packages             *Mirror[*v1.Package]
	Functions            *Mirror[*v1.Function]
	Versions             *Mirror[*v1.FunctionVersion]
	Aliases              *Mirror[*v1.FunctionAlias]
	Canaries             *Mirror[*v1.CanaryConfig]
	Routes               *Mirror[*v1.HTTPTrigger]
	Timers               *Mirror[*v1.TimeTrigger]
	MessageQueueTriggers *Mirror[*v1.MessageQueueTrigger]
	Watches              *Mirror[*v1.KubernetesWatchTrigger]
	Workflows            *Mirror[*v1.Workflow]
	WorkflowRuns         *Mirror[*v1.WorkflowRun]
	Releases             *Mirror[*v1.Release]
	Secrets              *Mirror[*v1.Secret]
	ConfigMaps           *Mirror[*v1.ConfigMap]

	store  Store
	scopes []string
	// mirrors holds the mirrors that the view keeps up to date, by the name of their kind.
	mirrors map[string]anyMirror
}

// anyMirror is what a view needs from a [Mirror] of any kind.
type anyMirror interface {
	initialize() *kind.Kind
	run(ctx context.Context, s Store, scope string, log *slog.Logger)
	await(ctx context.Context, scope string, resourceVersion int64) error
	list() []v1.Object
	lookup(key Key) v1.Object
	indexed(by indexKey) []v1.Object
	pins(version Key) bool
	onAnyChange(handler func(old, current v1.Object))
}

// NewView returns a view of some namespaces, or of every namespace if none is given. The view is empty until it runs.
func NewView(s Store, namespaces ...string) *View {
	v := &View{store: s, scopes: Scopes(namespaces), mirrors: map[string]anyMirror{}}
	for field, value := range reflect.ValueOf(v).Elem().Fields() {
		if field.IsExported() {
			value.Set(reflect.New(field.Type.Elem()))
			mirror := value.Interface().(anyMirror)
			v.mirrors[mirror.initialize().Name] = mirror
		}
	}
	for _, k := range kind.All {
		if v.mirrors[k.Name] == nil {
			panic("store: View has no field for " + k.Name)
		}
	}
	return v
}

// Scopes returns the namespace arguments for listing and watching some namespaces.
// With no namespaces it returns the single scope "", which stands for every namespace.
func Scopes(namespaces []string) []string {
	if len(namespaces) == 0 {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

// LimitToRouting makes the view watch only the kinds that routers read. The other mirrors stay empty. Call it before Run.
func (v *View) LimitToRouting() {
	for _, k := range kind.All {
		if !k.ReadByRouters {
			delete(v.mirrors, k.Name)
		}
	}
}

// Covers reports whether the view includes a namespace.
func (v *View) Covers(namespace string) bool {
	return v.coversAll() || slices.Contains(v.scopes, namespace)
}

func (v *View) coversAll() bool { return v.scopes[0] == "" }

// Store returns the store behind the view, for a read that must not be stale.
func (v *View) Store() Store { return v.store }

// Objects returns every object of a kind that is known only at run time, in no particular order.
func (v *View) Objects(k *kind.Kind) []v1.Object {
	if mirror := v.mirrors[k.Name]; mirror != nil {
		return mirror.list()
	}
	return nil
}

// Get returns an object of a kind that is known only at run time, or nil.
func (v *View) Get(k *kind.Kind, key Key) v1.Object { return v.mirrors[k.Name].lookup(key) }

// UsersOf returns the objects of every kind that refer to the object with a kind and a key.
func (v *View) UsersOf(k *kind.Kind, key Key) []v1.Object {
	return v.indexed(indexKey{kind: k, key: key})
}

// OwnedBy returns the objects whose [kind.Owner] is a function.
func (v *View) OwnedBy(function Key) []v1.Object {
	return v.indexed(indexKey{kind: kind.Function, key: function, relation: ownedBy})
}

// MarkedBy returns the objects whose [kind.MarkingRelease] is the release with a UID.
func (v *View) MarkedBy(releaseUID string) []v1.Object {
	return v.indexed(indexKey{kind: kind.Release, key: Key{Name: releaseUID}, relation: markedBy})
}

// InProject returns the objects that have a project's [kind.ProjectLabel].
func (v *View) InProject(project Key) []v1.Object {
	return v.indexed(indexKey{kind: kind.Release, key: project, relation: declaredBy})
}

// ReleasesOf returns the releases of a subject, in the order of their numbers.
func (v *View) ReleasesOf(subject Key) []*v1.Release {
	var releases []*v1.Release
	for _, obj := range v.Releases.indexed(indexKey{kind: kind.Release, key: subject, relation: releaseOf}) {
		releases = append(releases, obj.(*v1.Release))
	}
	slices.SortStableFunc(releases, func(a, b *v1.Release) int { return a.Spec.Number - b.Spec.Number })
	return releases
}

// indexed returns the objects that any mirror's index has under a key, in the order of [kind.All].
func (v *View) indexed(by indexKey) []v1.Object {
	var objects []v1.Object
	for _, k := range kind.All {
		objects = append(objects, v.mirrors[k.Name].indexed(by)...)
	}
	return objects
}

// OnChange is [Mirror.OnChange] for a kind that is known only at run time.
func (v *View) OnChange(k *kind.Kind, handler func(old, current v1.Object)) {
	if mirror := v.mirrors[k.Name]; mirror != nil {
		mirror.onAnyChange(handler)
	}
}

// OnValuesChange registers a handler for changes to Secrets and ConfigMaps. The rules of [Mirror.OnChange] apply.
func (v *View) OnValuesChange(changed func(k *kind.Kind, key Key)) {
	v.Secrets.OnChange(OnLatest(func(secret *v1.Secret) { changed(kind.Secret, KeyOf(secret)) }))
	v.ConfigMaps.OnChange(OnLatest(func(config *v1.ConfigMap) { changed(kind.ConfigMap, KeyOf(config)) }))
}

// Pinned reports whether any object has a version among its [kind.PinnedVersions].
func (v *View) Pinned(version Key) bool {
	for _, mirror := range v.mirrors {
		if mirror.pins(version) {
			return true
		}
	}
	return false
}

// OnUnpinned registers a handler that is called when the last object of some kind stops pinning a version.
// An object of another kind may still pin the version. The rules of [Mirror.OnChange] apply.
func (v *View) OnUnpinned(unpinned func(version Key)) {
	for _, mirror := range v.mirrors {
		mirror.onAnyChange(func(old, _ v1.Object) {
			if old == nil {
				return
			}
			for _, name := range kind.PinnedVersions(old) {
				if version := SameNamespace(old, name); !mirror.pins(version) {
					unpinned(version)
				}
			}
		})
	}
}

// Run keeps the view up to date until ctx ends.
func (v *View) Run(ctx context.Context, log *slog.Logger) {
	var wg sync.WaitGroup
	for _, mirror := range v.mirrors {
		for _, scope := range v.scopes {
			wg.Go(func() { mirror.run(ctx, v.store, scope, log) })
		}
	}
	wg.Wait()
}

// AwaitSynced waits until every mirror has loaded its first list of objects.
func (v *View) AwaitSynced(ctx context.Context) error {
	for _, mirror := range v.mirrors {
		for _, scope := range v.scopes {
			if err := mirror.await(ctx, scope, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// Await waits until the view includes a write, and the handlers have been called for it.
// It returns at once if the view does not watch the write's kind or namespace.
func (v *View) Await(ctx context.Context, mark Mark) error {
	mirror := v.mirrors[mark.Kind]
	if mirror == nil || !v.Covers(mark.Namespace) {
		return nil
	}
	resourceVersion, err := strconv.ParseInt(mark.ResourceVersion, 10, 64)
	if err != nil {
		return fmt.Errorf("resource version of %s: %w", mark.Kind, err)
	}
	scope := mark.Namespace
	if v.coversAll() {
		scope = ""
	}
	return mirror.await(ctx, scope, resourceVersion)
}

// CatchUp lists some kinds from the store, and waits until the view includes every object in those lists.
func (v *View) CatchUp(ctx context.Context, kinds ...*kind.Kind) error {
	for _, k := range kinds {
		for _, scope := range v.scopes {
			objects, _, err := v.store.List(ctx, k, scope)
			if err != nil {
				return err
			}
			for _, obj := range objects {
				if err := v.Await(ctx, MarkOf(obj)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Write calls one of the store's writing methods, such as Store.Update, and waits until the view includes the write.
// The caller's next read of the view is therefore not stale.
func Write[T v1.Object](ctx context.Context, v *View, write func(Store, context.Context, v1.Object) (v1.Object, error), obj T) (T, error) {
	written, err := write(v.store, ctx, obj)
	if err != nil {
		var zero T
		return zero, err
	}
	return written.(T), v.Await(ctx, MarkOf(written))
}
