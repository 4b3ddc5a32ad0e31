package command

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/project"
)

// NewGroup returns a command that only holds subcommands. Run by itself, it prints its help.
func NewGroup(name, short string, aliases []string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		Aliases:                    aliases,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		// After a mistyped subcommand, report the subcommand and not its flags.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return Usagef(`unknown command %q; did you mean "%s"?`, args[0], strings.Join(similar, `" or "`))
			}
			return Usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// Usagef returns an error for a mistake in the command line. The user is also pointed to the command's help.
func Usagef(format string, args ...any) error { return project.Usagef(format, args...) }

// MaxArgs returns a check that rejects more than n arguments.
func MaxArgs(n int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > n {
			return Usagef("unexpected argument %q", args[n])
		}
		return nil
	}
}
