package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/spec"
	"github.com/stokefn/stoke/internal/store"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE|DIR|-", Short: "Create or update resources from YAML or JSON",
		Long:    "Create or update resources from YAML or JSON, in any order.\nNothing is written unless all of them are valid.",
		Example: "  stoke apply -f shop.yaml\n  stoke route list -o yaml | stoke apply -f -",
		Args:    atMost(0),
	}
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a file, a directory, or - for stdin (repeatable)")
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		if len(*paths) == 0 {
			return usagef("give a file or a directory with -f")
		}
		set := spec.Set{Namespace: a.namespace}
		var errs []error
		for _, path := range *paths {
			if path == "-" {
				errs = append(errs, set.Read("stdin", cmd.InOrStdin()))
			} else if err := set.ReadPath(path); err != nil {
				errs = append(errs, pathError(err))
			}
		}
		for _, warning := range set.Warnings {
			a.warnf("%s", warning)
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		if len(set.Objects()) == 0 {
			return errors.New("there are no resources to apply")
		}
		return a.apply(ctx, set.Objects())
	})
	return cmd
}

func (a *app) apply(ctx context.Context, objects []v1.Object) error {
	var written []v1.Object
	for i, obj := range objects {
		stored, err := a.put(ctx, obj)
		if err != nil {
			return fmt.Errorf("%s: %w\n%d of %d resources were applied; mend this one and apply again", title(obj), err, i, len(objects))
		}
		written = append(written, stored)
	}

	// A changed package, Secret or ConfigMap is in effect when its functions have rolled.
	functions := map[string][]*v1.Function{}
	for _, used := range slices.Clone(written) {
		namespace, k := used.GetNamespace(), kind.Of(used)
		if k != kind.Package && !k.IsCore() {
			continue
		}
		if _, listed := functions[namespace]; !listed {
			var err error
			if functions[namespace], err = list[*v1.Function](ctx, a, namespace); err != nil {
				return err
			}
		}
		for _, fn := range functions[namespace] {
			same := func(obj v1.Object) bool { return kind.Of(obj) == kind.Function && store.KeyOf(obj) == store.KeyOf(fn) }
			if kind.Uses(fn, k, used.GetName()) && !slices.ContainsFunc(written, same) {
				written = append(written, fn)
			}
		}
	}
	return a.settle(ctx, lenient, written...)
}
