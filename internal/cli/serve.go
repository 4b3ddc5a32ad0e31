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
	"github.com/stokefn/stoke/internal/server/reload"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

func newServeCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the platform",
		Long:    "Run the platform on this machine, or a part of it on Kubernetes, until SIGTERM or an interrupt.\nOn SIGHUP, the server replaces itself with the program that is now at its path, and refuses no connection meanwhile.\nEach flag can also be set by an environment variable, such as STOKE_API_LISTEN for --api-listen.",
		Example: "  stoke serve\n  stoke serve --listen :8080 --data-dir /var/lib/stoke",
		Args:    command.MaxArgs(0),
	}
	config := server.NewConfig(cmd.Flags())
	onlyCheck := cmd.Flags().Bool(reload.CheckFlag, false, "check the flags and the certificate files, and exit without serving")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := setFlagsFromEnvironment(cmd.LocalFlags()); err != nil {
			return err
		}
		config.Kubernetes.Context = a.KubeContext()
		config.DataDir = datadir.Resolve(a.DataDir)
		config.Log = newLogger(a, slog.LevelInfo)
		if !*onlyCheck {
			return server.RunProcess(cmd.Context(), config)
		}
		if err := config.Check(); err != nil {
			return err
		}
		_, err := fmt.Fprintln(a.Out, reload.CheckPassed)
		return err
	}
	return cmd
}

// setFlagsFromEnvironment sets each flag that was not given from the flag's STOKE_ environment variable.
func setFlagsFromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "STOKE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed {
			f.Changed = true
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
