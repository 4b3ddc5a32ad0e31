// Package deployment implements the commands that send local files to a server: deploy, apply and spec.
package deployment

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/function"
	"github.com/stokefn/stoke/internal/cli/trigger"
	"github.com/stokefn/stoke/internal/project/deploy"
)

// Flags holds the flags that the deploy and dev commands share.
type Flags struct {
	flags                    *pflag.FlagSet
	name, cron               string
	noRoute, noBuild, canary bool
	pkg                      *command.Settings[*v1.Package]
	function                 *command.Settings[*v1.Function]
	route                    *command.Settings[*v1.HTTPTrigger]
	// canarySteps is nil for dev, which has no canaries.
	canarySteps *command.Settings[*v1.Function]
}

// AddFlags adds the shared flags to a command, and makes the command require one path as its argument.
func AddFlags(cmd *cobra.Command) *Flags {
	flags := cmd.Flags()
	f := &Flags{
		flags:    flags,
		function: function.AddSettings(cmd),
		route:    trigger.AddPathSettings(cmd),
		pkg:      command.NewSettings[*v1.Package](flags),
	}
	flags.StringVar(&f.name, "name", "", "the function's name (default: derived from PATH)")
	flags.BoolVar(&f.noRoute, "no-route", false, "do not give the function a route")
	flags.StringVar(&f.cron, "cron", "", trigger.CronUsage+`; "" removes the timer`)
	flags.BoolVar(&f.noBuild, "no-build", false, "skip the build, and run the code with the dependencies that it already contains")
	f.pkg.String("buildcmd", "a command or a script that builds the code, in place of the builder's default command",
		func(pkg *v1.Package) *string { return &pkg.Spec.BuildCommand })
	flags.Lookup("url").Usage = "the path prefix to serve, or a path template with {variables} (default /NAME)"
	flags.Lookup("method").Usage = "an HTTP method to accept (repeatable; default all)"
	// Unlike in "route create", a --url with no variables is a prefix.
	f.route.On("url", func(t *v1.HTTPTrigger) error {
		if !flags.Changed("prefix") && !strings.Contains(t.Spec.RelativeURL, "{") {
			t.Spec.Prefix = t.Spec.RelativeURL
			t.Spec.RelativeURL = ""
		}
		return nil
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return command.Usagef("give the path of a file or a directory")
		case f.noRoute && f.route.AnyGiven():
			return command.Usagef("--no-route cannot be combined with flags that describe a route")
		case !f.canary && f.canarySteps != nil && f.canarySteps.AnyGiven():
			return command.Usagef("the flags that describe a canary need --canary")
		}
		return command.MaxArgs(1)(cmd, args)
	}
	return f
}

func (f *Flags) addCanaryFlags() {
	f.flags.BoolVar(&f.canary, "canary", false, "move calls to the new version in steps, and roll back if too many calls fail")
	f.canarySteps = command.NewSettings[*v1.Function](f.flags)
	function.AddCanaryStepSettings(f.canarySteps, func(fn *v1.Function) *v1.CanarySteps { return &fn.Spec.Versioning.Canary.CanarySteps })
}

// Request returns the deployment that the flags describe. It leaves unset each option whose flag was not given.
func (f *Flags) Request(path string) *deploy.Request {
	request := &deploy.Request{
		Path:           path,
		Name:           f.name,
		EditFunction:   f.function.Apply,
		EditPackage:    f.pkg.Apply,
		EditRoute:      f.route.Apply,
		EnvFiles:       function.EnvFiles(f.function),
		SetsEntryPoint: f.flags.Changed("entrypoint"),
	}
	if f.flags.Changed("no-route") || f.route.AnyGiven() {
		request.HasRoute = new(!f.noRoute)
	}
	if f.flags.Changed("no-build") {
		request.Build = new(!f.noBuild)
	}
	if f.flags.Changed("cron") {
		request.Cron = &f.cron
	}
	if f.canary {
		request.Canary = true
		request.EditCanary = f.canarySteps.Apply
	}
	return request
}

// NewDeployCommand returns the deploy command.
func NewDeployCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy PATH",
		Short: "Create or update a function from a file or a directory, and print its URL",
		Long: "Create or update a function from a file or a directory, and print its URL.\n" +
			"The code is built first if it is Go, or has a package.json, requirements.txt,\npyproject.toml or build.sh. Files that .stokeignore names are left out.\n" +
			"Settings that you do not give keep their values. If the code does not build or load,\n" +
			"the command fails, and the previous version keeps serving.",
		Example: "  stoke deploy hello.py\n  stoke deploy ./shop --url /api --entrypoint server.handle\n  stoke deploy report.py --cron @daily --no-route\n  stoke deploy ./shop --canary --increment-interval 30s",
	}
	f := AddFlags(cmd)
	f.addCanaryFlags()
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		url, err := deploy.Run(ctx, a.Session(), f.Request(args[0]))
		if err == nil && url != "" {
			fmt.Fprintln(a.Out, url)
		}
		return err
	})
	return cmd
}
