package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/auth"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/deployment"
	"github.com/stokefn/stoke/internal/cli/environment"
	"github.com/stokefn/stoke/internal/cli/function"
	"github.com/stokefn/stoke/internal/cli/packages"
	"github.com/stokefn/stoke/internal/cli/secrets"
	"github.com/stokefn/stoke/internal/cli/trigger"
	"github.com/stokefn/stoke/internal/cli/volume"
	"github.com/stokefn/stoke/internal/cli/workflow"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/server"
)

// Main runs the command line, and returns the exit status.
func Main() int {
	server.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // After the first signal, a second signal kills the process.

	a := &command.App{Out: os.Stdout, ErrOut: os.Stderr}
	cmd, err := newRoot(a).ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("interrupted")
	}
	if errors.As(err, new(project.UsageError)) {
		err = fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
	}
	a.PrintError(err)
	return 1
}

// flagAliases maps Fission's alternative spellings of flags to the flags' names.
var flagAliases = map[string]string{
	"source": "sourcearchive", "src": "sourcearchive", "deploy": "deployarchive",
	"entry": "entrypoint", "pkg": "pkgname", "ft": "fntimeout", "st": "specializationtimeout",
	"con": "concurrency", "rpp": "requestsperpod", "yolo": "onceonly", "route": "httptrigger",
	"content-type": "contenttype",
}

// newRoot returns the stoke command with all of its subcommands.
func newRoot(a *command.App) *cobra.Command {
	root := command.NewGroup("stoke", "Deploy and run serverless functions, on one machine or on Kubernetes", nil,
		newServeCommand(a),
		newDevCommand(a),
		deployment.NewInitCommand(a),
		deployment.NewDeployCommand(a),
		deployment.NewReleasesCommand(a),
		deployment.NewRollbackCommand(a),
		deployment.NewApplyCommand(a),
		deployment.NewSpecCommand(a),
		newDumpCommand(a),
		newRestoreCommand(a),
		newVersionCommand(a),
		newCheckCommand(a),
		newConsoleCommand(a),
		newHookCommand(a),
		environment.NewCommand(a),
		packages.NewCommand(a),
		function.NewCommand(a),
		trigger.NewRouteCommand(a),
		packages.NewArchiveCommand(a),
		volume.NewCommand(a),
		trigger.NewTimerCommand(a),
		trigger.NewMessageQueueCommand(a),
		trigger.NewTopicCommand(a),
		trigger.NewWatchCommand(a),
		workflow.NewCommand(a),
		function.NewAliasCommand(a),
		function.NewCanaryCommand(a),
		secrets.NewCommand[*v1.Secret](a),
		secrets.NewCommand[*v1.ConfigMap](a),
		auth.NewTokenCommand(a),
		auth.NewLoginCommand(a),
		auth.NewLogoutCommand(a))
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return command.Usagef("%w", err) })
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(flagAliases[name], name))
	})

	a.AddGlobalFlags(root.PersistentFlags())
	command.AllowDays(root)
	addHelpAndCompletion(root)
	return root
}
