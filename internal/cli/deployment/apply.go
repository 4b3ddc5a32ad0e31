package deployment

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/apply"
)

// NewApplyCommand returns the apply command.
func NewApplyCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "apply -f FILE|DIR|-",
		Short:   "Create or update resources from YAML or JSON",
		Long:    "Create or update resources from YAML or JSON, in any order.\nNothing is written unless all of them are valid.",
		Example: "  stoke apply -f shop.yaml\n  stoke route list -o yaml | stoke apply -f -",
		Args:    command.MaxArgs(0),
	}
	var request apply.FilesRequest
	cmd.Flags().StringArrayVarP(&request.Paths, "filename", "f", nil, "a file, a directory, or - for stdin (repeatable)")
	AddDryRunFlag(cmd, &request.DryRun)
	cmd.RunE = a.RunConnected(func(ctx context.Context, _ []string) error {
		if len(request.Paths) == 0 {
			return command.Usagef("give a file or a directory with -f")
		}
		request.Stdin = cmd.InOrStdin()
		plan, err := apply.Files(ctx, a.Session(), request)
		if err == nil && request.DryRun {
			return PrintDiff(a, plan)
		}
		return err
	})
	return cmd
}

const upToDateMessage = "Everything up to date."

// AddDryRunFlag adds --dry-run to a command.
func AddDryRunFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "dry-run", false, "print what would change as a diff, and write nothing")
}

// PrintDiff prints the changes that a plan would make, or that there are none.
func PrintDiff(a *command.App, plan apply.Plan) error {
	if !plan.HasChanges() {
		fmt.Fprintln(a.Out, upToDateMessage)
		return nil
	}
	diff, err := plan.Diff()
	fmt.Fprint(a.Out, command.Printable(diff))
	return err
}
