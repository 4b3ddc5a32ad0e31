// Package cli is the stoke command. Results go to stdout, and all else to stderr.
package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/server"
)

// An app is one run of the command: its global flags, and its connection.
type app struct {
	out, errOut io.Writer

	namespace, server, token, dataDir string
	kubeContext, installation         string
	timeout                           time.Duration
	verbosity                         int
	flags                             *pflag.FlagSet // the above
	// quiet is set for a step whose notes would only be noise.
	quiet bool

	draft draft

	client  *client.Client
	address string        // the API's, once connected
	config  client.Config // the client's
}

// Main runs the command line, and returns the exit status.
func Main() int {
	server.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal does not wait

	a := &app{out: os.Stdout, errOut: os.Stderr}
	cmd, err := a.root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("interrupted")
	}
	if errors.As(err, new(usageError)) {
		err = fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
	}
	a.fail(err)
	return 1
}

// flagAliases are Fission's other spellings of flags.
var flagAliases = map[string]string{
	"source": "sourcearchive", "src": "sourcearchive", "deploy": "deployarchive",
	"entry": "entrypoint", "pkg": "pkgname", "ft": "fntimeout", "st": "specializationtimeout",
	"con": "concurrency", "rpp": "requestsperpod", "yolo": "onceonly", "route": "httptrigger",
	"content-type": "contenttype",
}

func (a *app) root() *cobra.Command {
	root := group("stoke", "Run functions: from a source file to a URL, out of a warm pool", nil,
		a.serveCommand(), a.devCommand(), a.deployCommand(), a.applyCommand(), a.specCommands(), a.dumpCommand(), a.restoreCommand(),
		a.versionCommand(), a.checkCommand(), a.consoleCommand(), a.hookCommands(),
		a.environmentCommands(), a.packageCommands(), a.functionCommands(), a.routeCommands(), a.archiveCommands(),
		a.timerCommands(), a.queueTriggerCommands(), a.topicCommands(), a.watchCommands(), a.aliasCommands(), a.canaryCommands(),
		valuesCommands[*v1.Secret](a), valuesCommands[*v1.ConfigMap](a), a.tokenCommands(), a.loginCommand(), a.logoutCommand())
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(flagAliases[name], name))
	})

	flags := root.PersistentFlags()
	a.flags = flags
	flags.StringVarP(&a.namespace, "namespace", "n", "", `namespace to work in (default $STOKE_NAMESPACE, $FISSION_DEFAULT_NAMESPACE, the kube context's or "default")`)
	flags.StringVar(&a.server, "server", "", "the URL of a server's API, or its name from 'stoke login' (default $STOKE_SERVER, the last login, or the one in the data directory)")
	flags.StringVar(&a.token, "token", "", "token for the API (default $STOKE_TOKEN, or the one in the data directory)")
	flags.StringVar(&a.dataDir, "data-dir", "", "the server's data directory (default $STOKE_DATA_DIR, or ~/.local/share/stoke)")
	flags.StringVar(&a.kubeContext, "kube-context", "", "reach Stoke on Kubernetes, by this context of the kubeconfig (default $STOKE_KUBE_CONTEXT)")
	flags.StringVar(&a.installation, "installation", "", "the namespace that Stoke is installed in, if it cannot be found (default $STOKE_INSTALLATION)")
	flags.DurationVar(&a.timeout, "timeout", 3*time.Minute, "how long to wait for changes to take effect; builds count only if this is given")
	flags.IntVarP(&a.verbosity, "verbosity", "v", 1, "0 prints only results, warnings and errors")
	allowDays(root)
	addCobraCommands(root)
	return root
}

// group returns a command that only holds others.
func group(name, short string, aliases []string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Aliases: aliases,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		FParseErrWhitelist:         cobra.FParseErrWhitelist{UnknownFlags: true}, // the unknown command is the error to show
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return usagef("unknown command %q; did you mean %q?", args[0], similar[0])
			}
			return usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// A usageError is a mistake in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// atMost refuses surplus arguments.
func atMost(n int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > n {
			return usagef("unexpected argument %q", args[n])
		}
		return nil
	}
}

// quietly returns an app that makes no notes.
func (a *app) quietly() *app {
	quiet := *a
	quiet.quiet = true
	return &quiet
}

func (a *app) notef(format string, args ...any) {
	if a.verbosity > 0 && !a.quiet {
		fmt.Fprintf(a.errOut, format+"\n", args...)
	}
}

func (a *app) warnf(format string, args ...any) {
	fmt.Fprintf(a.errOut, "Warning: "+format+"\n", args...)
}

func (a *app) fail(err error) {
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" && a.address != "" && a.chosenContext() == "" {
		err = fmt.Errorf("cannot reach the server at %s: %w\nStart it with 'stoke serve', or name another with --server", a.address, dial.Err)
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		err = fmt.Errorf("%w\nIf a private authority signed it, name that with 'stoke login URL --ca-file FILE'", err)
	}
	fmt.Fprintln(a.errOut, "Error:", err)
}
