package deployment

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/function"
	"github.com/stokefn/stoke/internal/cli/trigger"
	"github.com/stokefn/stoke/internal/project/deploy"
	"github.com/stokefn/stoke/internal/project/projectfile"
)

// Flags holds the flags that the deploy and dev commands share.
type Flags struct {
	flags                    *pflag.FlagSet
	name, cron, topic        string
	noRoute, noBuild, canary bool
	pkg                      *command.Settings[*v1.Package]
	function                 *command.Settings[*v1.Function]
	route                    *command.Settings[*v1.HTTPTrigger]
	// canarySteps is nil for dev, which has no canaries.
	canarySteps *command.Settings[*v1.Function]
	// hasServerBuildEnv is set for dev, whose --build-env is its server's flag, and so applies to every build.
	hasServerBuildEnv bool
	// Stage is the value of --stage.
	Stage string
}

// AddFlags adds the shared flags to a command, and lets the command take one path as its argument.
func AddFlags(cmd *cobra.Command) *Flags {
	f := addFunctionFlags(cmd)
	addStageFlag(cmd, &f.Stage)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := f.check(); err != nil {
			return err
		}
		return command.MaxArgs(1)(cmd, args)
	}
	return f
}

func addStageFlag(cmd *cobra.Command, stage *string) {
	cmd.Flags().StringVar(stage, "stage", "", "the stage of the project, from its stoke.yaml")
}

// addFunctionFlags adds the flags that describe one function. They are also the keys of a function in stoke.yaml.
func addFunctionFlags(cmd *cobra.Command) *Flags {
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
	flags.StringVar(&f.topic, "topic", "", `a built-in topic whose messages the function handles; "" removes the trigger`)
	flags.BoolVar(&f.noBuild, "no-build", false, "skip the build, and run the code with the dependencies that it already contains")
	f.pkg.String("buildcmd", "a command or a script that builds the code, in place of the builder's default command",
		func(pkg *v1.Package) *string { return &pkg.Spec.BuildCommand })
	f.hasServerBuildEnv = flags.Lookup("build-env") != nil
	if !f.hasServerBuildEnv {
		f.pkg.List("build-env", "", "a variable for the build, as KEY=VALUE, stored as plain text; KEY- removes one (repeatable)",
			func(pkg *v1.Package, values []string) error {
				return command.MergeVariables(&pkg.Spec.BuildEnv, values)
			})
	}
	f.pkg.List("build-env-from", "", `a variable for the build for each key of secret/NAME or configmap/NAME (repeatable; "" for none)`,
		func(pkg *v1.Package, sources []string) (err error) {
			pkg.Spec.BuildEnvFrom, err = function.ParseEnvSources(sources)
			return err
		})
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
	return f
}

func (f *Flags) addCanaryFlags() {
	f.flags.BoolVar(&f.canary, "canary", false, "move calls to the new version in steps, and roll back if too many calls fail")
	f.canarySteps = command.NewSettings[*v1.Function](f.flags)
	function.AddCanaryStepSettings(f.canarySteps, func(fn *v1.Function) *v1.CanarySteps { return &fn.Spec.Versioning.Canary.CanarySteps })
}

// check returns an error for flags that contradict each other.
func (f *Flags) check() error {
	if f.noRoute && f.route.AnyGiven() {
		return command.Usagef("--no-route cannot be combined with flags that describe a route")
	}
	if !f.canary && f.canarySteps != nil && f.canarySteps.AnyGiven() {
		return command.Usagef("the flags that describe a canary need --canary")
	}
	return nil
}

// FindProject returns the path of the project's file that a command's arguments select, or "" if they name one function's code.
// No argument selects the project in the working directory.
func (f *Flags) FindProject(args []string) (string, error) {
	path, err := findProjectFile(args)
	switch {
	case err != nil:
		return "", err
	case path == "" && len(args) == 0:
		return "", command.Usagef("give the path of a file or a directory, or start a project here with 'stoke init'")
	case path == "" && f.flags.Changed("stage"):
		return "", command.Usagef("--stage needs a project, and %s is not a directory with a stoke.yaml", args[0])
	case path == "":
		return "", nil
	}
	// An empty value, such as from an unset shell variable, must not deploy somewhere else.
	if f.flags.Changed("stage") && f.Stage == "" {
		return "", command.Usagef("--stage is empty")
	}
	var refusal error
	newFunctionFlags().flags.VisitAll(func(flag *pflag.Flag) {
		isServerFlag := flag.Name == "build-env" && f.hasServerBuildEnv
		if f.flags.Changed(flag.Name) && !isServerFlag {
			refusal = command.Usagef("--%s describes one function, and %s describes a project; put the setting in that file", flag.Name, path)
		}
	})
	return path, refusal
}

func findProjectFile(args []string) (string, error) {
	if len(args) == 0 {
		return projectfile.Find(".")
	}
	if slices.Contains(projectfile.Names, filepath.Base(args[0])) {
		return args[0], nil
	}
	if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
		return projectfile.Find(args[0])
	}
	return "", nil
}

// Request returns the deployment that the flags describe. It leaves unset each option whose flag was not given.
func (f *Flags) Request(path string) *deploy.Request {
	request := &deploy.Request{
		Path:          path,
		Name:          f.name,
		EditFunction:  f.function.Apply,
		EditPackage:   f.pkg.Apply,
		EditRoute:     f.route.Apply,
		EnvFiles:      function.EnvFiles(f.function),
		SaysWhatToRun: slices.ContainsFunc([]string{"entrypoint", "command", "static"}, f.flags.Changed),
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
	if f.flags.Changed("topic") {
		request.Topic = &f.topic
	}
	if f.canary {
		request.Canary = true
		request.EditCanary = f.canarySteps.Apply
	}
	return request
}
