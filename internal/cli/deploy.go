package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

const (
	// noRouteAnnotation keeps a later deploy from making a private function public.
	noRouteAnnotation = "stoke/no-route"
	// noBuildAnnotation does the same for --no-build.
	noBuildAnnotation = "stoke/no-build"
)

// A deployment is the flags of deploy and dev.
type deployment struct {
	name, cron      string
	noRoute, canary bool
	pkg             *settings[*v1.Package]
	function, steps *settings[*v1.Function]
	route           *settings[route]
	// dotenv, if set, is a file that stands for --env-file whenever it exists.
	dotenv string
	// local is set if the server is on this machine, where the project's own node_modules will do.
	local bool
}

func deploymentFlags(cmd *cobra.Command) *deployment {
	d := &deployment{function: functionSettings(cmd), route: pathSettings(cmd), pkg: newSettings[*v1.Package](cmd.Flags())}
	flags := cmd.Flags()
	flags.StringVar(&d.name, "name", "", "the function's name (default: that of PATH)")
	flags.BoolVar(&d.noRoute, "no-route", false, "give the function no URL")
	flags.StringVar(&d.cron, "cron", "", cronUsage+`; "" removes the timer`)
	noBuild := flags.Bool("no-build", false, "run the code as it is, with the dependencies that it holds")
	d.function.on("no-build", func(fn *v1.Function) error {
		if metav1.SetMetaDataAnnotation(&fn.ObjectMeta, noBuildAnnotation, "true"); !*noBuild {
			delete(fn.Annotations, noBuildAnnotation)
		}
		return nil
	})
	d.pkg.text("buildcmd", "a command or a script that builds the code, in place of the builder's own", func(pkg *v1.Package) *string { return &pkg.Spec.BuildCommand })
	flags.Lookup("url").Usage = "the path to answer at and below, or a template with {variables} (default /NAME)"
	flags.Lookup("method").Usage = "an HTTP method to take (repeatable; default all)"
	d.route.on("url", func(t route) error {
		if !flags.Changed("prefix") && !strings.Contains(t.Spec.RelativeURL, "{") {
			t.Spec.Prefix, t.Spec.RelativeURL = t.Spec.RelativeURL, ""
		}
		return nil
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usagef("give the path of a file or a directory")
		} else if d.noRoute && d.route.given() {
			return usagef("--no-route cannot be combined with flags that describe a route")
		}
		return atMost(1)(cmd, args)
	}
	return d
}

func (a *app) deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "deploy PATH", Short: "Create or update a function from a file or a directory, and print its URL",
		Long: "Create or update a function from a file or a directory, and print its URL.\n" +
			"It is built first if it is Go, or has a package.json, requirements.txt,\npyproject.toml or build.sh. Files that .stokeignore names are left out.\n" +
			"Settings that are not mentioned stay as they were. If the code does not build or load,\n" +
			"the command fails, and the version before goes on serving.",
		Example: "  stoke deploy hello.py\n  stoke deploy ./shop --url /api --entrypoint server.handle\n  stoke deploy report.py --cron @daily --no-route\n  stoke deploy ./shop --canary --increment-interval 30s",
	}
	d := deploymentFlags(cmd)
	d.canaryFlags(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		url, err := a.deploy(ctx, d, args[0])
		if err == nil && url != "" {
			fmt.Fprintln(a.out, url)
		}
		return err
	})
	return cmd
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// nameFor returns the name of the function at a path.
func (d *deployment) nameFor(path string) (string, error) {
	if d.name != "" {
		return d.name, nil
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	base := strings.ToLower(filepath.Base(absolute))
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		base = strings.TrimSuffix(base, filepath.Ext(base))
	}
	if name := strings.Trim(notInNames.ReplaceAllString(base, "-"), "-"); name != "" {
		return name, nil
	}
	return "", usagef("cannot make a function's name of %q; give one with --name", path)
}

// deploy releases the code at a path, and returns its URL if it has one.
func (a *app) deploy(ctx context.Context, d *deployment, path string) (string, error) {
	name, err := d.nameFor(path)
	if err != nil {
		return "", err
	}
	before, err := find[*v1.Function](ctx, a, name)
	if err != nil {
		return "", err
	}
	p, err := openProject(path)
	if err == nil {
		before, err = a.clearFailure(ctx, before)
	}
	if err != nil {
		return "", err
	}
	fn := cmp.Or(before.DeepCopy(), &v1.Function{ObjectMeta: a.meta(name)})
	env, err := a.planFunction(ctx, d, fn, p)
	if err != nil {
		return "", err
	}
	pkg, c, err := a.planPackage(ctx, d, fn, env, p)
	defer c.discard()
	if err != nil {
		return "", err
	}
	t, err := a.planRoute(ctx, d, fn)
	if err != nil {
		return "", err
	}
	schedule, err := a.planTimer(ctx, d, fn)
	if err != nil {
		return "", err
	}

	// Each change of code gets a package of its own, so that one write of the
	// function changes its code and its settings together.
	quiet := a.quietly()
	if err := quiet.putPackage(ctx, pkg, c); err != nil {
		return "", err
	}
	if err := a.putVariables(ctx, d, name); err != nil {
		return "", err
	}
	stored, err := a.put(ctx, fn)
	if err != nil {
		return "", err
	}
	// The package that serves stays until the new one does. Any other goes now, and its build with it.
	serving, err := a.servingPackage(ctx, before)
	if err == nil && before != nil && before.Spec.Package.PackageRef.Name != serving {
		err = quiet.deletePackageOf(ctx, fn, before.Spec.Package.PackageRef.Name)
	}
	if err != nil {
		return "", err
	}
	if err := a.settleRelease(ctx, stored.(*v1.Function), true); err != nil {
		if entry := fn.Spec.Package.FunctionName; entry != "" && !d.function.flags.Changed("entrypoint") && isLoadFailure(err) {
			err = fmt.Errorf("%w\nThe entry point is %s, from an earlier deploy; --entrypoint '' clears it", err, entry)
		}
		return "", err
	}
	if err := a.followRelease(ctx, name); err != nil {
		return "", err
	}
	if err := quiet.deletePackageOf(ctx, fn, serving); err != nil {
		return "", err
	}
	if err := a.deployTimer(ctx, d, name, schedule); err != nil {
		return "", err
	}
	return a.deployRoute(ctx, name, t)
}

// servingPackage names the package that a function's serving version came from, if it has one.
func (a *app) servingPackage(ctx context.Context, fn *v1.Function) (string, error) {
	if fn == nil || fn.Status.Version == "" {
		return "", nil
	} else if condition.Ready(fn).IsTrue() && fn.Status.Canary == nil {
		return fn.Spec.Package.PackageRef.Name, nil
	}
	version, err := find[*v1.FunctionVersion](ctx, a, fn.Status.Version)
	if version == nil {
		return "", err
	}
	return version.Spec.Snapshot.Package.PackageRef.Name, nil
}

func (a *app) putVariables(ctx context.Context, d *deployment, function string) error {
	if d.dotenv == "" {
		return a.putEnvFiles(ctx, d.function, function)
	}
	if info, err := os.Stat(d.dotenv); err != nil || info.IsDir() { // a virtual environment may have that name
		return a.putEnvSecret(ctx, function, nil)
	}
	return a.putEnvSecret(ctx, function, []string{d.dotenv})
}

func (a *app) putPackage(ctx context.Context, pkg *v1.Package, c code) error {
	before, err := find[*v1.Package](ctx, a, pkg.Name)
	if err == nil && !holds(before, c) {
		err = a.deliver(ctx, pkg.Namespace, c)
	}
	if err != nil {
		return err
	}
	stored, err := a.put(ctx, pkg)
	if err != nil {
		return err
	}
	return a.retryBuild(ctx, stored)
}

func (a *app) deployRoute(ctx context.Context, function string, t route) (string, error) {
	if t == nil {
		return "", deleteIfDeployed[route](ctx, a, function, function)
	}
	stored, err := a.put(ctx, t)
	if err != nil {
		return "", err
	}
	if err := a.settle(ctx, strict, stored); err != nil {
		return "", err
	}
	info, err := a.client.Info(ctx)
	return routeURL(info, t), err
}
