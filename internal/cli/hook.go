package cli

import (
	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/backend/kube/admin"
	"github.com/stokefn/stoke/internal/cli/command"
)

// newHookCommand returns the hidden commands that the Helm chart's hooks run.
func newHookCommand(a *command.App) *cobra.Command {
	var namespaces []string
	hook := func(name, short string, do func(*cobra.Command, *admin.Cluster) error) *cobra.Command {
		cmd := &cobra.Command{Use: name, Short: short, Example: "  stoke hook " + name, Args: command.MaxArgs(0)}
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			cluster, err := admin.Connect(a.KubeContext())
			if err != nil {
				return err
			}
			return do(cmd, cluster)
		}
		return cmd
	}
	cmd := command.NewGroup("hook", "Run the Helm chart's hooks", nil,
		hook("install", "Install or update the CRDs, and generate the keys", func(cmd *cobra.Command, c *admin.Cluster) error {
			return admin.Install(cmd.Context(), c)
		}),
		hook("uninstall", "Delete the pods and other objects that the installation created", func(cmd *cobra.Command, c *admin.Cluster) error {
			return admin.Uninstall(cmd.Context(), c, namespaces)
		}))
	cmd.PersistentFlags().StringSliceVar(&namespaces, "namespaces", nil, "the namespaces that were served (default all)")
	cmd.Hidden = true
	return cmd
}
