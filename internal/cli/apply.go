package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/project/spec"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE|DIR|-", Short: "Create or update resources from YAML or JSON",
		Long:    "Create or update resources from YAML or JSON, in any order.\nNothing is written unless all of them are valid.",
		Example: "  stoke apply -f shop.yaml\n  stoke route list -o yaml | stoke apply -f -",
		Args:    atMost(0),
	}
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a file, a directory, or - for stdin (repeatable)")
	dryRun := dryRunFlag(cmd)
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
		steps, err := a.plan(ctx, set.Objects(), set.Place)
		if err != nil {
			return err
		} else if *dryRun {
			return a.printDiffs(steps)
		}
		written, err := a.carryOut(ctx, steps)
		if err != nil {
			return err
		}
		return a.settle(ctx, lenient, written...)
	})
	return cmd
}
