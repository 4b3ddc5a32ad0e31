package cli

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
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// run adapts a command that needs the server.
func (a *app) run(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if a.draft.on() {
			a.chooseNamespace()
			return do(cmd.Context(), args)
		}
		// A server that the line before started in the background takes a moment to be there.
		const startUp = time.Second
		err := a.connect(cmd.Context())
		for began := time.Now(); errors.Is(err, fs.ErrNotExist) && time.Since(began) < startUp; err = a.connect(cmd.Context()) {
			time.Sleep(startUp / 50)
		}
		if err != nil {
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

func (a *app) askedNamespace() string {
	return cmp.Or(a.namespace, os.Getenv("STOKE_NAMESPACE"), os.Getenv("FISSION_DEFAULT_NAMESPACE"))
}

// chooseNamespace is for a command that works without a server.
func (a *app) chooseNamespace() { a.namespace = cmp.Or(a.askedNamespace(), "default") }

// connect finds the server. A connection through a cluster lasts as long as ctx.
func (a *app) connect(ctx context.Context) (err error) {
	a.namespace = a.askedNamespace()
	var config client.Config
	var remote string // what to call a server that was not found in a data directory
	switch {
	case a.kubeContext != "" && a.server != "":
		return usagef("give --kube-context or --server, not both")
	case a.chosenContext() != "":
		config, err = a.throughCluster(ctx)
		remote = "kube context " + a.chosenContext()
	default:
		config, remote, err = a.direct()
	}
	if err != nil {
		return err
	}
	config.Warn = func(message string) { a.warnf("%s", message) }
	a.namespace, a.address = cmp.Or(a.namespace, "default"), config.Server
	if remote != "" {
		config.Transport = announcer{cmp.Or(config.Transport, http.DefaultTransport), sync.OnceFunc(func() { a.notef("Server: %s", remote) })}
	}
	a.config = config
	a.client, err = client.New(config)
	return err
}

// An announcer says which server a command reaches, before its first write.
type announcer struct {
	next     http.RoundTripper
	announce func()
}

func (t announcer) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		t.announce()
	}
	return t.next.RoundTrip(req)
}

// direct finds a server by a flag, a variable or the last login, in that order, or else
// in the data directory.
func (a *app) direct() (config client.Config, remote string, err error) {
	server, token := a.server, cmp.Or(a.token, os.Getenv("STOKE_TOKEN"))
	if a.dataDir == "" {
		server = cmp.Or(server, os.Getenv("STOKE_SERVER"))
	}
	if !isURL(server) && server != localName && (server != "" || cmp.Or(a.dataDir, os.Getenv("STOKE_DATA_DIR")) == "") {
		saved, err := readLogins()
		if err != nil {
			return config, "", err
		}
		if name := cmp.Or(server, saved.Current); name != "" {
			l, err := saved.named(name)
			if err != nil {
				return config, "", err
			}
			l.Token, a.namespace = cmp.Or(token, l.Token), cmp.Or(a.namespace, l.Namespace)
			config, err = l.config()
			return config, fmt.Sprintf("%s (%s)", name, l.URL), err
		}
	}

	local, err := client.LocalConfig(a.dataDir)
	switch elsewhere := isURL(server) && strings.TrimRight(server, "/") != local.Server; {
	case elsewhere && token == "":
		return config, "", errors.New("--server needs --token or STOKE_TOKEN, unless it names a server that 'stoke login' has saved")
	case elsewhere:
		return client.Config{Server: server, Token: token}, server, nil
	case errors.Is(err, fs.ErrNotExist):
		err = reworded{err, fmt.Sprintf("no server is running in %s; start one with 'stoke serve', or reach another with 'stoke login' or --kube-context", datadir.Resolve(a.dataDir))}
	}
	return client.Config{Server: local.Server, Token: cmp.Or(token, local.Token)}, "", err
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
