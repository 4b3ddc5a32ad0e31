package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/backend/kube/admin"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/logins"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// RunConnected returns a cobra RunE function that connects to the server and then calls run.
// A command that is writing a draft does not connect.
func (a *App) RunConnected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if a.Draft.Enabled() {
			a.ResolveNamespace()
			return run(cmd.Context(), args)
		}
		if err := a.connectWithRetry(cmd.Context()); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
}

// connectWithRetry calls Connect, and retries briefly while the data directory has no running server.
// A script may have started the server in the background on its previous line.
func (a *App) connectWithRetry(ctx context.Context) error {
	const startupTimeout = time.Second
	err := a.Connect(ctx)
	start := time.Now()
	for errors.Is(err, fs.ErrNotExist) && time.Since(start) < startupTimeout {
		time.Sleep(startupTimeout / 50)
		err = a.Connect(ctx)
	}
	return err
}

// KubeContext returns the kubeconfig context that the user chose, or "" if there is none.
// STOKE_KUBE_CONTEXT is ignored if --server or --data-dir is given.
func (a *App) KubeContext() string {
	if a.Server != "" || a.DataDir != "" {
		return a.kubeContext
	}
	return cmp.Or(a.kubeContext, os.Getenv("STOKE_KUBE_CONTEXT"))
}

func (a *App) requestedNamespace() string {
	return cmp.Or(a.Namespace, os.Getenv("STOKE_NAMESPACE"), os.Getenv("FISSION_DEFAULT_NAMESPACE"))
}

// ResolveNamespace sets Namespace from the flag, the environment or the default, without connecting to a server.
func (a *App) ResolveNamespace() { a.Namespace = cmp.Or(a.requestedNamespace(), "default") }

// Connect finds the server, and sets Client, ClientConfig and Namespace.
// A port that is forwarded to a cluster stays open until ctx ends.
func (a *App) Connect(ctx context.Context) (err error) {
	a.Namespace = a.requestedNamespace()
	var config client.Config
	var remoteName string // It stays empty for a server that was found in a data directory.
	switch {
	case a.kubeContext != "" && a.Server != "":
		return Usagef("give --kube-context or --server, not both")
	case a.KubeContext() != "":
		config, err = a.forwardToCluster(ctx)
		remoteName = "kube context " + a.KubeContext()
	default:
		config, remoteName, err = a.findServer()
	}
	if err != nil {
		return err
	}
	config.Warn = func(message string) { a.Warnf("%s", message) }
	a.Namespace = cmp.Or(a.Namespace, "default")
	a.address = config.Server
	if remoteName != "" {
		config.Transport = announcingTransport{
			next:     cmp.Or(config.Transport, http.DefaultTransport),
			announce: sync.OnceFunc(func() { a.Notef("Server: %s", remoteName) }),
		}
	}
	a.ClientConfig = config
	a.Client, err = client.New(config)
	return err
}

// An announcingTransport calls announce before each request that is not a GET.
// It shows the user which remote server a command is about to change.
type announcingTransport struct {
	next     http.RoundTripper
	announce func()
}

func (t announcingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		t.announce()
	}
	return t.next.RoundTrip(req)
}

// NamedServer returns the server that a flag or else an environment variable names, or "" if none does.
// The result is a URL, the name of a saved server, or [logins.LocalName] for a data directory.
func (a *App) NamedServer() string {
	switch {
	case a.Server != "":
		return a.Server
	case a.DataDir != "":
		return logins.LocalName
	case os.Getenv("STOKE_SERVER") != "":
		return os.Getenv("STOKE_SERVER")
	case os.Getenv("STOKE_DATA_DIR") != "":
		return logins.LocalName
	}
	return ""
}

// findServer returns the configuration of the server that a flag, an environment variable or the last login names,
// in that order. Otherwise it uses the server in the data directory, for which remoteName is empty.
func (a *App) findServer() (config client.Config, remoteName string, err error) {
	token := cmp.Or(a.Token, os.Getenv("STOKE_TOKEN"))
	server := a.NamedServer()
	if server != logins.LocalName && !pack.IsURL(server) {
		saved, err := logins.Read()
		if err != nil {
			return config, "", err
		}
		if name := cmp.Or(server, saved.Current); name != "" {
			login, err := saved.Get(name)
			if err != nil {
				return config, "", err
			}
			login.Token = cmp.Or(token, login.Token)
			a.Namespace = cmp.Or(a.Namespace, login.Namespace)
			config, err = login.ClientConfig()
			return config, fmt.Sprintf("%s (%s)", name, login.URL), err
		}
	}

	local, err := client.LocalConfig(a.DataDir)
	isRemote := pack.IsURL(server) && strings.TrimRight(server, "/") != local.Server
	switch {
	case isRemote && token == "":
		return config, "", errors.New("--server needs --token or STOKE_TOKEN, unless it names a server that 'stoke login' has saved")
	case isRemote:
		return client.Config{Server: server, Token: token}, server, nil
	case errors.Is(err, fs.ErrNotExist):
		err = project.Reword(err, "no server is running in %s; start one with 'stoke serve', or reach another with 'stoke login' or --kube-context", datadir.Resolve(a.DataDir))
	}
	return client.Config{Server: local.Server, Token: cmp.Or(token, local.Token)}, "", err
}

func (a *App) forwardToCluster(ctx context.Context) (client.Config, error) {
	cluster, err := a.FindCluster(ctx)
	if err != nil {
		return client.Config{}, err
	}
	a.Namespace = cmp.Or(a.Namespace, cluster.Namespace)
	return admin.ForwardAPI(ctx, cluster, a.Installation)
}

// FindCluster connects to the chosen cluster, and sets Installation to the namespace that Stoke is installed in.
func (a *App) FindCluster(ctx context.Context) (*admin.Cluster, error) {
	cluster, err := admin.Connect(a.KubeContext())
	a.Installation = cmp.Or(a.Installation, os.Getenv("STOKE_INSTALLATION"))
	if err == nil && a.Installation == "" {
		a.Installation, err = admin.FindInstallation(ctx, cluster)
	}
	return cluster, err
}
