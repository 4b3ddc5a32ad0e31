package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

var functionColumns = []column[*v1.Function]{
	{"ENV", false, func(f *v1.Function) any { return f.Spec.Environment.Name }},
	{"VERSION", false, func(f *v1.Function) any { return f.Status.Version }},
	{"PACKAGE", true, func(f *v1.Function) any { return f.Spec.Package.PackageRef.Name }},
	{"ENTRYPOINT", true, func(f *v1.Function) any { return f.Spec.Package.FunctionName }},
	{"EXECUTOR", true, func(f *v1.Function) any { return execution(f).ExecutorType }},
}

func execution(fn *v1.Function) *v1.ExecutionStrategy {
	return &fn.Spec.InvokeStrategy.ExecutionStrategy
}

func (a *app) functionCommands() *cobra.Command {
	return group("function", "Manage and call functions", []string{"fn"},
		a.draftable(a.createFunction()), a.updateFunction(), a.editFunction(), a.testFunction(), a.functionLog(), a.letterCommands(),
		a.getFunctionCode(), a.describeFunction(), a.functionVersions(), a.rollbackFunction(), a.publishFunction(), a.collectVersions(), a.functionStats(),
		a.draftable(a.runContainer()), a.updateContainer(),
		listCommand(a, functionColumns, nil),
		getCommand(a, "getmeta", functionColumns),
		deleteCommand(a, nil, a.deleteFunction),
		waitCommand[*v1.Function](a),
		podsCommand[*v1.Function](a, "List a function's live instances",
			func(name string) client.InstanceOptions { return client.InstanceOptions{Function: name} }))
}

func functionSettings(cmd *cobra.Command) *settings[*v1.Function] {
	type fn = *v1.Function
	s := newSettings[fn](cmd.Flags())
	s.text("env", "the environment (default: a built-in one, by file extension)", func(f fn) *string { return &f.Spec.Environment.Name })
	s.text("entrypoint", "the function in the package: FILE.EXPORT, or MODULE.FUNCTION (also --entry)", func(f fn) *string { return &f.Spec.Package.FunctionName })
	executor := s.flags.String("executortype", "", "poolmgr (the default), or newdeploy, which keeps one instance unless --minscale says otherwise")
	s.on("executortype", func(f fn) error {
		if e := execution(f); *executor == v1.ExecutorNewDeployment && e.ExecutorType != *executor {
			e.MinScale = max(e.MinScale, 1)
		}
		execution(f).ExecutorType = *executor
		return nil
	})
	s.list("allow-local", "", "a `PORT` or HOST:PORT on the server's own machine that the function may connect to (repeatable; '' allows none)", func(f fn, values []string) error {
		f.Spec.AllowLocal = nil
		for _, service := range splitCommas(values) {
			f.Spec.AllowLocal = append(f.Spec.AllowLocal, v1.LocalService(strings.TrimSpace(service)))
		}
		return nil
	})
	runningSettings(s)
	return s
}

// runningSettings are the flags for a function of any executor.
func runningSettings(s *settings[*v1.Function]) {
	type fn = *v1.Function
	valueFlags(s)
	s.number("fntimeout", "seconds to wait for a response, and between its bytes (default 60; also --ft)", func(f fn) *int { return &f.Spec.FunctionTimeout })
	s.optional("idletimeout", "seconds that an unused instance lives (default 120)", func(f fn) **int { return &f.Spec.IdleTimeout })
	s.number("specializationtimeout", "seconds that a load, or a wait for an instance, may take (default 120; also --st)",
		func(f fn) *int { return &execution(f).SpecializationTimeout })
	s.number("concurrency", "the most instances (default 500; also --con)", func(f fn) *int { return &f.Spec.Concurrency })
	s.number("requestsperpod", "requests that an instance takes at once (also --rpp)", func(f fn) *int { return &f.Spec.RequestsPerPod })
	s.number("retainpods", "instances to keep however long they are idle", func(f fn) *int { return &f.Spec.RetainPods })
	s.toggle("onceonly", "give each request an instance of its own (also --yolo)", func(f fn) *bool { return &f.Spec.OnceOnly })
	s.number("minscale", "instances to keep loaded", func(f fn) *int { return &execution(f).MinScale })
	s.number("provisioned-concurrency", "instances to keep loaded, like --minscale", func(f fn) *int { return &ensure(&f.Spec.ProvisionedConcurrency).Target })
	s.number("maxscale", "the most instances, like --concurrency", func(f fn) *int { return &execution(f).MaxScale })
	s.number("targetcpu", "the CPU percentage for Fission's autoscaler", func(f fn) *int { return &execution(f).TargetCPUPercent })

	streaming := s.flags.Bool("streaming", false, "use the limits in spec.streaming in place of --fntimeout")
	s.on("streaming", func(f fn) error {
		if ensure(&f.Spec.Streaming); !*streaming {
			f.Spec.Streaming = nil
		}
		return nil
	})
	asyncSettings(s)
	s.text("versioning", "auto (the default) keeps the newest versions, and manual the newest that were published", func(f fn) *string { return &ensure(&f.Spec.Versioning).Mode })
	s.number("retain-versions", "how many versions to keep (default 10)", func(f fn) *int { return &ensure(&f.Spec.Versioning).Retain })
	s.sizing(func(f fn) *corev1.ResourceRequirements { return &f.Spec.Resources })
	s.metadata()
}

func packageFlag(s *settings[*v1.Function], usage string) {
	s.text("pkgname", usage+" (also --pkg)", func(f *v1.Function) *string { return &f.Spec.Package.PackageRef.Name })
}

func (a *app) createFunction() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Create a function, and with --url or --prefix a route to it",
		Example: "  stoke fn create hello --code hello.js --url /hello --method GET\n  stoke fn create cart --pkg shop --entrypoint cart.add",
	}
	s, codeFlags, routing := functionSettings(cmd), newCodeFlags(cmd.Flags()), pathSettings(cmd)
	packageFlag(s, "an existing package to use, or the name for the new one")
	return runNamed[*v1.Function](a, cmd, func(ctx context.Context, name string) error {
		fn := &v1.Function{ObjectMeta: a.meta(name)}
		if err := s.apply(fn); err != nil {
			return err
		}
		if err := a.checkUnused(ctx, name); err != nil {
			return err
		}
		objects, err := a.packageFor(ctx, fn, codeFlags)
		if err != nil {
			return err
		}
		if err := check(fn); err != nil {
			return err
		}
		if objects, err = a.withRoute(routing, append(objects, fn)...); err != nil {
			return err
		}
		if err := check(objects...); err != nil {
			return err
		}
		if err := a.putEnvFiles(ctx, s, name); err != nil {
			return err
		}
		return a.createAndSettle(ctx, objects...)
	})
}

// checkUnused refuses a name that a function has, before anything is uploaded for another.
func (a *app) checkUnused(ctx context.Context, name string) error {
	if existing, err := find[*v1.Function](ctx, a, name); existing == nil || a.draft.on() {
		return err
	}
	return explain(apierrors.NewAlreadyExists(kind.Function.Resource(), name), kind.Function, a.namespace, name)
}

// withRoute adds a route to the last of some objects, a function, if flags ask for one.
func (a *app) withRoute(routing *settings[route], objects ...v1.Object) ([]v1.Object, error) {
	if !routing.given() {
		return objects, nil
	}
	t, err := a.newRoute("", routing, v1.FunctionReference{Name: objects[len(objects)-1].GetName()})
	return append(objects, t), err
}

// packageFor points a new function at its package, and returns that if it is new too.
func (a *app) packageFor(ctx context.Context, fn *v1.Function, codeFlags *codeFlags) ([]v1.Object, error) {
	ref, env := &fn.Spec.Package.PackageRef, &fn.Spec.Environment
	if !codeFlags.hasCode() {
		if ref.Name == "" {
			return nil, usagef("give the code with --code, --sourcearchive or --deployarchive, or name a package with --pkgname")
		}
		if a.draft.on() && env.Name != "" {
			return nil, nil
		}
		pkg, err := get[*v1.Package](ctx, a, ref.Name)
		if err == nil && env.Name == "" {
			env.Name = pkg.Spec.Environment.Name
		}
		return nil, err
	}

	if ref.Name == "" {
		ref.Name = packageNameFor(fn)
	}
	change, err := codeFlags.send(ctx, a)
	if err != nil {
		return nil, err
	}
	pkg, err := change.newPackage(a, ref.Name, env.Name)
	if err != nil {
		return nil, err
	}
	env.Name = pkg.Spec.Environment.Name
	return []v1.Object{pkg}, nil
}
