package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/server"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the platform",
		Long:    "Run the platform on this machine, or a part of it on Kubernetes, until SIGTERM or an interrupt.\nEvery flag can be set by a variable: --api-listen by STOKE_API_LISTEN.",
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
	flags.IntVar(&config.MaxInstances, "max-instances", config.MaxInstances, "the instances that all functions share; a function still gets its first, or its --minscale")
	flags.DurationVar(&config.PoolShrinkAfter, "pool-shrink-after", config.PoolShrinkAfter, "how long after a burst a pool returns to its size")
	for _, l := range config.Limits.All() {
		flags.Var(l, l.Flag, "the limit on "+l.Name)
	}
	flags.Lookup(config.Limits.Memory.Flag).DefValue = "3/4 of the machine's" // so that help is the same everywhere
	flags.DurationVar(&config.ArchiveGrace, "archive-grace", config.ArchiveGrace, "how long an archive that nothing refers to is kept; 0 keeps it for ever")
	flags.StringVar(&config.PublicURL, "public-url", "", "the router's URL as users reach it, which commands print")
	flags.StringVar(&config.Backend, "backend", config.Backend, "where functions run: local or kubernetes")
	flags.StringSliceVar(&config.Roles, "roles", config.Roles, "the roles that this process plays; on Kubernetes they can run apart")
	flags.StringVar(&config.CacheDir, "cache-dir", "", "where builds keep what they download and compile (default: in the data directory)")
	buildFlags(flags, &config)
	eventFlags(flags, &config.Events)
	telemetryFlags(flags, &config.Telemetry)
	logFlags(flags, &config.Logs)
	securityFlags(flags, &config)
	kubernetesFlags(flags, &config.Kubernetes)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := readVariables(cmd.LocalFlags()); err != nil {
			return err
		}
		if config.DialTimeout <= 0 || config.BuildTimeout <= 0 || config.KeepAlive < 0 || config.Retries < 0 || config.MaxInstances < 0 || config.ArchiveGrace < 0 {
			return usagef("--dial-timeout and --build-timeout must be positive, and --keep-alive, --retries, --max-instances and --archive-grace must not be negative")
		}
		config.Kubernetes.Context = a.chosenContext()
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
