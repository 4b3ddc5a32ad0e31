package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/server"
)

func newVersionCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of this program and of the server",
		Example: "  stoke version --client-only",
		Args:    command.MaxArgs(0),
	}
	clientOnly := cmd.Flags().Bool("client-only", false, "print only this program's version")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		fmt.Fprintln(a.Out, "client:", server.Version())
		if *clientOnly {
			return nil
		}
		var info v1.ServerInfo
		err := a.Connect(cmd.Context())
		if err == nil {
			info, err = a.Client.Info(cmd.Context())
		}
		if err != nil {
			a.Notef("no server answered")
		} else {
			fmt.Fprintln(a.Out, "server:", info.Version)
		}
		return nil
	}
	return cmd
}
