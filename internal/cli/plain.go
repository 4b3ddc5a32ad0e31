package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A plainKind is one whose objects are made and changed by flags alone.
type plainKind[T v1.Object] struct {
	settings func(*cobra.Command) *settings[T]
	columns  []column[T]
	// required are the flags that create needs. It makes up a name unless named is set.
	required []string
	named    bool
	// prepare, if set, gives a new object what only the command line has defaults for.
	prepare        func(T)
	create, update string // examples
}

func (k plainKind[T]) commands(a *app) []*cobra.Command {
	columns := k.columns
	if slices.Contains(kind.Triggers, kind.For[T]()) {
		columns = append(slices.Clip(columns), column[T]{"FUNCTION", false, func(t T) any { return describeTarget(kind.Target(t)) }})
	}
	return []*cobra.Command{
		a.draftable(k.createCommand(a)), k.updateCommand(a), listByFunction(a, columns),
		getCommand(a, "get", columns), deleteCommand[T](a, nil, nil), waitCommand[T](a),
	}
}

func (k plainKind[T]) createCommand(a *app) *cobra.Command {
	noun := kind.For[T]().Noun
	cmd := &cobra.Command{Use: "create [NAME]", Short: "Create one " + noun, Example: k.create}
	if k.named {
		cmd.Use = "create NAME"
	}
	nameOf, s := nameFlag(cmd, noun), k.settings(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		} else if name == "" && k.named {
			return errNoName(noun)
		}
		for _, flag := range k.required {
			if !s.flags.Changed(flag) {
				return usagef("give --%s (%s)", flag, s.flags.Lookup(flag).Usage)
			}
		}
		t := kind.For[T]().New().(T)
		t.SetNamespace(a.namespace)
		t.SetName(cmp.Or(name, uuid.NewString()))
		if err := s.apply(t); err != nil {
			return err
		} else if k.prepare != nil {
			k.prepare(t)
		}
		return a.createAndSettle(ctx, t)
	})
	return cmd
}

func (k plainKind[T]) updateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change one " + kind.For[T]().Noun, Example: k.update}
	return updateByFlags(a, cmd, k.settings(cmd))
}

func updateByFlags[T v1.Object](a *app, cmd *cobra.Command, s *settings[T]) *cobra.Command {
	return runNamed[T](a, cmd, func(ctx context.Context, name string) error {
		if !s.given() {
			return errNothingToUpdate
		}
		t, err := update(ctx, a, name, s.apply)
		if err != nil {
			return err
		}
		return a.settle(ctx, strict, t)
	})
}

// calling keeps the objects that refer to a function, or with no name all.
func calling[T v1.Object](function string, triggers []T) []T {
	return slices.DeleteFunc(triggers, func(t T) bool { return function != "" && !kind.Uses(t, kind.Function, function) })
}

func listByFunction[T v1.Object](a *app, columns []column[T]) *cobra.Command {
	var function string
	cmd := listCommand(a, columns, func(_ context.Context, _ string, found []T) ([]T, error) { return calling(function, found), nil })
	cmd.Flags().StringVar(&function, "function", "", "list only those of this function")
	return cmd
}
