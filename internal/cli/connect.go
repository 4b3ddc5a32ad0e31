package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/datadir"
	"github.com/stokefn/stoke/internal/kube/admin"
)

// run adapts a command that needs the server.
func (a *app) run(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.connect(cmd.Context()); err != nil {
			return err
		}
		return do(cmd.Context(), args)
	}
}

// chosenContext returns the kube context that is to be used, if any. A flag that
// names a server wins over the variable.
func (a *app) chosenContext() string {
	if a.server != "" || a.dataDir != "" {
		return a.kubeContext
	}
	return cmp.Or(a.kubeContext, os.Getenv("STOKE_KUBE_CONTEXT"))
}

// connect finds the server. A connection through a cluster lasts as long as ctx.
func (a *app) connect(ctx context.Context) (err error) {
	a.namespace = cmp.Or(a.namespace, os.Getenv("STOKE_NAMESPACE"), os.Getenv("FISSION_DEFAULT_NAMESPACE"))
	var config client.Config
	switch {
	case a.kubeContext != "" && a.server != "":
		return usagef("give --kube-context or --server, not both")
	case a.chosenContext() != "":
		config, err = a.throughCluster(ctx)
	default:
		config, err = a.direct()
	}
	if err != nil {
		return err
	}
	config.Warn = func(message string) { a.warnf("%s", message) }
	a.namespace, a.address = cmp.Or(a.namespace, "default"), config.Server
	a.client, err = client.New(config)
	return err
}

func (a *app) direct() (client.Config, error) {
	config := client.Config{Server: cmp.Or(a.server, os.Getenv("STOKE_SERVER")), Token: cmp.Or(a.token, os.Getenv("STOKE_TOKEN"))}
	if config.Server != "" && config.Token != "" {
		return config, nil
	}
	local, err := client.LocalConfig(a.dataDir)
	switch {
	case config.Server != "" && strings.TrimRight(config.Server, "/") != local.Server:
		err = errors.New("--server needs --token or STOKE_TOKEN; the token is in server.json in the server's data directory")
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("no server is running in %s; start one with 'stoke serve', or name one with --server and --token, or with --kube-context", datadir.Resolve(a.dataDir))
	}
	return client.Config{Server: local.Server, Token: cmp.Or(config.Token, local.Token)}, err
}

func (a *app) throughCluster(ctx context.Context) (client.Config, error) {
	cluster, err := a.locate(ctx)
	if err != nil {
		return client.Config{}, err
	}
	a.namespace = cmp.Or(a.namespace, cluster.Namespace)
	return admin.Reach(ctx, cluster, a.installation)
}

// locate returns the chosen cluster, having found Stoke's namespace in it.
func (a *app) locate(ctx context.Context) (*admin.Cluster, error) {
	cluster, err := admin.Connect(a.chosenContext())
	if a.installation = cmp.Or(a.installation, os.Getenv("STOKE_INSTALLATION")); err == nil && a.installation == "" {
		a.installation, err = admin.Locate(ctx, cluster)
	}
	return cluster, err
}
