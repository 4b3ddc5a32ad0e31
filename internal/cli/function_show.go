package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

func (a *app) getFunctionCode() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Print a function's code", Example: "  stoke fn get hello > hello.js\n  stoke fn get hello --version 3"}
	version := cmd.Flags().String("version", "", "print what a version runs, which for a built function is the result of its build")
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if *version != "" {
			return a.printVersionCode(ctx, fn, *version)
		}
		pkg, err := a.packageOf(ctx, fn)
		if err != nil {
			return err
		}
		content, err := a.openCode(ctx, pkg, kind.CodeOf(pkg))
		if err != nil {
			return err
		}
		return a.save(content, "")
	})
}

func (a *app) describeFunction() *cobra.Command {
	cmd := &cobra.Command{Use: "describe NAME", Short: "Show a function's settings, status, triggers and instances", Example: "  stoke fn describe hello"}
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		routes, err := a.describeRoutes(ctx, fn)
		if err != nil {
			return err
		}
		triggers, err := a.describeTriggers(ctx, fn)
		if err != nil {
			return err
		}
		instances, err := a.client.Instances(ctx, a.namespace, client.InstanceOptions{Function: fn.Name})
		if err != nil {
			return err
		}
		var live []string
		for _, in := range instances {
			live = append(live, fmt.Sprintf("%s (%s, %s, %s)", in.Name, in.Version, in.State, age(in.Started)))
		}
		var allowed []string
		for _, service := range fn.Spec.AllowLocal {
			allowed = append(allowed, string(service))
		}
		variables, sources := describeValues(fn)
		var latest, health, image string
		if kind.IsContainer(&fn.Spec) {
			image = containerOf(fn).Image
		}
		if fn.Status.LatestVersion != fn.Status.Version && fn.Status.Canary == nil {
			latest = fn.Status.LatestVersion
		}
		if healthy := condition.Of(fn, v1.ConditionHealthy); healthy.IsFalse() {
			health = describeState(healthy)
		}
		return printFields(a.out,
			[2]string{"Name", fn.Name},
			[2]string{"Namespace", fn.Namespace},
			[2]string{"Labels", pairs(fn.Labels)},
			[2]string{"Status", describeState(condition.Ready(fn))},
			[2]string{"Unhealthy", health},
			[2]string{"Serving", cmp.Or(fn.Status.Version, "nothing")},
			[2]string{"Not serving", latest},
			[2]string{"Canary", describeCanary(fn.Status.Canary)},
			[2]string{"Image", image},
			[2]string{"Environment", fn.Spec.Environment.Name},
			[2]string{"Package", fn.Spec.Package.PackageRef.Name},
			[2]string{"Entry point", fn.Spec.Package.FunctionName},
			[2]string{"Variables", variables},
			[2]string{"Reads", sources},
			[2]string{"Local services", strings.Join(allowed, ", ")},
			[2]string{"Scaling", describeScaling(fn)},
			[2]string{"Timeouts", fmt.Sprintf("%ds to answer, %ds to load, %ds idle", fn.Spec.FunctionTimeout, execution(fn).SpecializationTimeout, *fn.Spec.IdleTimeout)},
			[2]string{"Routes", cmp.Or(strings.Join(routes, "\n"), "none")},
			[2]string{"Triggers", strings.Join(triggers, "\n")},
			[2]string{"Async calls", describeInvocation(fn.Spec.Invocation)},
			[2]string{"Instances", cmp.Or(strings.Join(live, "\n"), "none")},
		)
	})
}

func describeScaling(fn *v1.Function) string {
	e := execution(fn)
	text := fmt.Sprintf("%d to %d instances, requestsPerPod %d", e.MinScale, min(fn.Spec.Concurrency, cmp.Or(e.MaxScale, fn.Spec.Concurrency)), fn.Spec.RequestsPerPod)
	if fn.Spec.RetainPods > 0 {
		text += fmt.Sprintf(", retainPods %d", fn.Spec.RetainPods)
	}
	if p := fn.Spec.ProvisionedConcurrency; p != nil && p.Target > 0 {
		text += fmt.Sprintf(", provisionedConcurrency %d", p.Target)
	}
	if fn.Spec.OnceOnly {
		text += ", onceOnly"
	}
	return text
}

func (a *app) describeRoutes(ctx context.Context, fn *v1.Function) ([]string, error) {
	info, err := a.client.Info(ctx)
	if err != nil {
		return nil, err
	}
	routes, err := usersOf[route](ctx, a, fn)
	var lines []string
	for _, t := range routes {
		lines = append(lines, fmt.Sprintf("%s %s (%s, %s)", routeMethods(t), routeURL(info, t), t.Name, standing(t).Reason))
	}
	return lines, err
}
