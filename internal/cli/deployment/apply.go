package deployment

import (
	"cmp"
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
		diff, err := apply.Files(ctx, a.Session(), request)
		if err == nil && request.DryRun {
			PrintDiff(a, diff)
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

// PrintDiff prints the diff of a dry run, or that nothing would change.
func PrintDiff(a *command.App, diff string) {
	fmt.Fprint(a.Out, command.Printable(cmp.Or(diff, upToDateMessage+"\n")))
}
