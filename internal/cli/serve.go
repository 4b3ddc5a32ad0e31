package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/server"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

func newServeCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the platform",
		Long:    "Run the platform on this machine, or a part of it on Kubernetes, until SIGTERM or an interrupt.\nEach flag can also be set by an environment variable, such as STOKE_API_LISTEN for --api-listen.",
		Example: "  stoke serve\n  stoke serve --listen :8080 --data-dir /var/lib/stoke",
		Args:    command.MaxArgs(0),
	}
	config := server.NewConfig(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := setFlagsFromEnvironment(cmd.LocalFlags()); err != nil {
			return err
		}
		config.Kubernetes.Context = a.KubeContext()
		config.DataDir = datadir.Resolve(a.DataDir)
		config.Log = newLogger(a, slog.LevelInfo)
		return server.Run(cmd.Context(), config, func(datadir.Endpoints) {})
	}
	return cmd
}

// setFlagsFromEnvironment sets each flag that was not given from the flag's STOKE_ environment variable.
func setFlagsFromEnvironment(flags *pflag.FlagSet) error {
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

func newLogger(a *command.App, level slog.Level) *slog.Logger {
	if a.Verbosity < 1 {
		level = slog.LevelWarn
	}
	return slog.New(slog.NewTextHandler(a.ErrOut, &slog.HandlerOptions{Level: level}))
}
