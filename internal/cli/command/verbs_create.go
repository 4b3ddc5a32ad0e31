package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// Verbs describes the standard commands of a kind whose objects are created and changed by flags alone.
type Verbs[T v1.Object] struct {
	// Settings adds the flags of create and update to a command.
	Settings func(*cobra.Command) *Settings[T]
	Columns  []Column[T]
	// RequiredFlags lists the flags that create must be given.
	RequiredFlags []string
	// RequiresName makes create fail without a name. Otherwise create generates a name.
	RequiresName bool
	// SetDefaults, if not nil, gives a new object the defaults that the command line has and the API does not.
	SetDefaults   func(T)
	CreateExample string
	UpdateExample string
}

// Commands returns the kind's create, update, list, get, delete and wait commands.
func (v Verbs[T]) Commands(a *App) []*cobra.Command {
	columns := v.Columns
	if kind.For[T]().IsTrigger() {
		columns = append(slices.Clip(columns), NewColumn("FUNCTION", func(obj T) any { return DescribeTarget(kind.Target(obj)) }))
	}
	return []*cobra.Command{
		a.WithDraftFlags(v.newCreateCommand(a)), v.newUpdateCommand(a), NewListByFunction(a, columns),
		NewGet(a, "get", columns), NewDelete[T](a, nil), NewWait[T](a),
	}
}

func (v Verbs[T]) newCreateCommand(a *App) *cobra.Command {
	noun := kind.For[T]().Noun
	cmd := &cobra.Command{Use: "create [NAME]", Short: "Create one " + noun, Example: v.CreateExample}
	if v.RequiresName {
		cmd.Use = "create NAME"
	}
	nameOf := AddNameFlag(cmd, noun)
	settings := v.Settings(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		}
		if name == "" && v.RequiresName {
			return MissingNameError(noun)
		}
		for _, flag := range v.RequiredFlags {
			if !settings.Flags.Changed(flag) {
				return Usagef("give --%s (%s)", flag, settings.Flags.Lookup(flag).Usage)
			}
		}
		obj := kind.For[T]().New().(T)
		obj.SetNamespace(a.Namespace)
		obj.SetName(cmp.Or(name, uuid.NewString()))
		if err := settings.Apply(obj); err != nil {
			return err
		}
		if v.SetDefaults != nil {
			v.SetDefaults(obj)
		}
		return a.CreateAndAwait(ctx, obj)
	})
	return cmd
}

func (v Verbs[T]) newUpdateCommand(a *App) *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change one " + kind.For[T]().Noun, Example: v.UpdateExample}
	return RunUpdate(a, cmd, v.Settings(cmd))
}

// RunUpdate makes cmd apply settings to the named object, and wait until the object is ready. It returns cmd.
func RunUpdate[T v1.Object](a *App, cmd *cobra.Command, settings *Settings[T]) *cobra.Command {
	return RunWithName[T](a, cmd, func(ctx context.Context, name string) error {
		if !settings.AnyGiven() {
			return ErrNothingToUpdate
		}
		obj, err := remote.Update(ctx, a.Session(), name, settings.Apply)
		if err != nil {
			return err
		}
		return a.Session().AwaitReady(ctx, remote.Strict, obj)
	})
}

// FilterByFunction removes the objects that do not refer to a function. If function is empty, it keeps every object.
func FilterByFunction[T v1.Object](function string, triggers []T) []T {
	return slices.DeleteFunc(triggers, func(obj T) bool { return function != "" && !kind.Uses(obj, kind.Function, function) })
}

// NewListByFunction returns a list command that has a --function flag.
func NewListByFunction[T v1.Object](a *App, columns []Column[T]) *cobra.Command {
	var function string
	cmd := NewList(a, columns, func(_ context.Context, _ string, found []T) ([]T, error) {
		return FilterByFunction(function, found), nil
	})
	cmd.Flags().StringVar(&function, "function", "", "list only objects that refer to this function")
	return cmd
}

// DescribeTarget returns what a trigger calls: a function, a version, FUNCTION:ALIAS, or functions with their weights.
func DescribeTarget(ref *v1.FunctionReference) string {
	if ref.Type != v1.ReferenceByWeights {
		return cmp.Or(ref.Version, strings.TrimSuffix(ref.Name+":"+ref.Alias, ":"))
	}
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(ref.FunctionWeights)) {
		shares = append(shares, fmt.Sprintf("%s=%d%%", name, ref.FunctionWeights[name]))
	}
	return strings.Join(shares, ",")
}
