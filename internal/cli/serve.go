package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/datadir"
	"github.com/stokefn/stoke/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the platform on this machine",
		Long:    "Run the platform on this machine, until SIGTERM or an interrupt.\nEvery flag can be set by a variable: --api-listen by STOKE_API_LISTEN.",
		Example: "  stoke serve\n  stoke serve --listen :8080 --data-dir /var/lib/stoke",
		Args:    atMost(0),
	}
	config := server.Defaults()
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", config.Listen, "the router's address; port 0 picks a free one")
	flags.StringVar(&config.APIListen, "api-listen", config.APIListen, "the API's address")
	flags.StringVar(&config.InternalListen, "internal-listen", config.InternalListen, "the address at which functions call each other")
	flags.DurationVar(&config.DialTimeout, "dial-timeout", config.DialTimeout, "how long a connection to an instance may take")
	flags.DurationVar(&config.KeepAlive, "keep-alive", config.KeepAlive, "how long an unused connection to an instance stays open; 0 closes each after its request")
	flags.IntVar(&config.Retries, "retries", config.Retries, "how many more instances a request that reached none may try")
	flags.DurationVar(&config.DrainTimeout, "drain-timeout", config.DrainTimeout, "how long requests in flight get when the server stops")
	flags.IntVar(&config.MaxInstances, "max-instances", config.MaxInstances, "with this many instances in all, a function gets no more than its first, or its MinScale")
	flags.DurationVar(&config.PoolShrinkAfter, "pool-shrink-after", config.PoolShrinkAfter, "how long after a burst a pool returns to its size")
	for _, l := range config.Limits.All() {
		flags.Var(l, l.Flag, "the limit on "+l.Name)
	}
	backend := flags.String("backend", "local", "where functions run")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := readVariables(cmd.LocalFlags()); err != nil {
			return err
		}
		switch {
		case *backend != "local":
			return usagef("--backend: this build of Stoke has only local, not %q", *backend)
		case config.DialTimeout <= 0 || config.KeepAlive < 0 || config.Retries < 0 || config.MaxInstances < 0:
			return usagef("--dial-timeout must be positive, and --keep-alive, --retries and --max-instances must not be negative")
		}
		config.DataDir = datadir.Resolve(a.dataDir)
		config.Log = a.logger(slog.LevelInfo)
		return server.Run(cmd.Context(), config, func(datadir.Contact) {})
	}
	return cmd
}

// readVariables sets each flag that was not given from its STOKE_ variable.
func readVariables(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "STOKE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed {
			if err := f.Value.Set(value); err != nil {
				errs = append(errs, fmt.Errorf("%s=%s: %w", name, value, err))
			}
		}
	})
	return errors.Join(errs...)
}

func (a *app) logger(level slog.Level) *slog.Logger {
	if a.verbosity < 1 {
		level = slog.LevelWarn
	}
	return slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: level}))
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of this program and of the server", Example: "  stoke version --client-only", Args: atMost(0)}
	clientOnly := cmd.Flags().Bool("client-only", false, "do not ask the server")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		fmt.Fprintln(a.out, "client:", server.Version())
		if *clientOnly {
			return nil
		}
		err := a.run(func(ctx context.Context, _ []string) error {
			info, err := a.client.Info(ctx)
			if err == nil {
				fmt.Fprintln(a.out, "server:", info.Version)
			}
			return err
		})(cmd, args)
		if err != nil {
			a.notef("no server answered")
		}
		return nil
	}
	return cmd
}
