package cli

import (
	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/backend/kube/admin"
)

// hookCommands are the chart's, and are not for users.
func (a *app) hookCommands() *cobra.Command {
	var namespaces []string
	hook := func(name, short string, do func(*cobra.Command, *admin.Cluster) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Example: "  stoke hook " + name, Args: atMost(0), RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := admin.Connect(a.chosenContext())
			if err != nil {
				return err
			}
			return do(cmd, cluster)
		}}
	}
	cmd := group("hook", "Do the work of the Helm chart's hooks", nil,
		hook("install", "Install or update the CRDs, and make the keys", func(cmd *cobra.Command, c *admin.Cluster) error {
			return admin.Install(cmd.Context(), c)
		}),
		hook("uninstall", "Delete the pods and other objects that the installation made", func(cmd *cobra.Command, c *admin.Cluster) error {
			return admin.Uninstall(cmd.Context(), c, namespaces)
		}))
	cmd.PersistentFlags().StringSliceVar(&namespaces, "namespaces", nil, "the namespaces that were served (default all)")
	cmd.Hidden = true
	return cmd
}
