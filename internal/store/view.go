package store

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/kind"
)

// A View is the mirrors that one process shares. Each follows its own watch, so
// a change to one kind may show before an earlier change to another.
type View struct {
	Environments *Mirror[*v1.Environment]
	Packages     *Mirror[*v1.Package]
	Functions    *Mirror[*v1.Function]
	Versions     *Mirror[*v1.FunctionVersion]
	Routes       *Mirror[*v1.HTTPTrigger]

	store   Store
	mirrors map[string]follower
}

type follower interface {
	run(context.Context, Store, *slog.Logger)
	await(context.Context, int64) error
}

// NewView returns a view of s that is empty until it runs.
func NewView(s Store) *View {
	v := &View{store: s, mirrors: map[string]follower{}}
	v.Environments = addMirror[*v1.Environment](v)
	v.Packages = addMirror[*v1.Package](v)
	v.Functions = addMirror[*v1.Function](v)
	v.Versions = addMirror[*v1.FunctionVersion](v)
	v.Routes = addMirror[*v1.HTTPTrigger](v)
	return v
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
		wg.Go(func() { m.run(ctx, v.store, log) })
	}
	wg.Wait()
}

// AwaitSynced returns once every mirror has listed its kind.
func (v *View) AwaitSynced(ctx context.Context) error {
	for _, m := range v.mirrors {
		if err := m.await(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// Await returns once the view and its handlers have reached a mark.
func (v *View) Await(ctx context.Context, mark Mark) error {
	resourceVersion, err := strconv.ParseInt(mark.ResourceVersion, 10, 64)
	if err != nil {
		return fmt.Errorf("resource version of %s: %w", mark.Kind, err)
	}
	return v.mirrors[mark.Kind].await(ctx, resourceVersion)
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
