package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/server"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of this program and of the server", Example: "  stoke version --client-only", Args: atMost(0)}
	clientOnly := cmd.Flags().Bool("client-only", false, "do not ask the server")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		fmt.Fprintln(a.out, "client:", server.Version())
		if *clientOnly {
			return nil
		}
		var info v1.ServerInfo
		err := a.connect(cmd.Context())
		if err == nil {
			info, err = a.client.Info(cmd.Context())
		}
		if err != nil {
			a.notef("no server answered")
		} else {
			fmt.Fprintln(a.out, "server:", info.Version)
		}
		return nil
	}
	return cmd
}
