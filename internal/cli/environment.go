package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/runtimes"
)

var environmentColumns = []column[*v1.Environment]{
	{"IMAGE", false, func(e *v1.Environment) any { return e.Spec.Runtime.Image }},
	{"POOLSIZE", false, func(e *v1.Environment) any { return *e.Spec.Poolsize }},
	{"VERSION", true, func(e *v1.Environment) any { return e.Spec.Version }},
	{"GRACEPERIOD", true, func(e *v1.Environment) any { return *e.Spec.TerminationGracePeriod }},
}

func (a *app) environmentCommands() *cobra.Command {
	return group("environment", "Manage language runtimes and their warm pools", []string{"env"},
		a.draftable(a.createEnvironment()), a.updateEnvironment(), a.environmentImpact(),
		listCommand(a, environmentColumns, nil),
		getCommand(a, "get", environmentColumns),
		deleteCommand[*v1.Environment](a, nil, nil),
		waitCommand[*v1.Environment](a),
		podsCommand[*v1.Environment](a, "List an environment's runtimes, warm and loaded",
			func(name string) client.InstanceOptions { return client.InstanceOptions{Environment: name} }))
}

func environmentSettings(cmd *cobra.Command) *settings[*v1.Environment] {
	type env = *v1.Environment
	s := newSettings[env](cmd.Flags())
	s.text("image", "the runtime's image; node-env, python-env, go-env and binary-env are built in", func(e env) *string { return &e.Spec.Runtime.Image })
	s.optional("poolsize", "warm runtimes to keep while it is in use (default 3)", func(e env) **int { return &e.Spec.Poolsize })
	s.number("version", "runtime protocol version, 1 to 3 (default 3)", func(e env) *int { return &e.Spec.Version })
	s.optional("graceperiod", "seconds that an instance gets to finish (default 90)", func(e env) **int { return &e.Spec.TerminationGracePeriod })
	s.toggle("keeparchive", "give zip archives to the runtime without unpacking them", func(e env) *bool { return &e.Spec.KeepArchive })
	s.list("runtime-env", "", "a variable for the runtime, as KEY=VALUE; KEY- removes one (repeatable)", func(e env, values []string) error {
		return mergeVariables(&ensure(&e.Spec.Runtime.Container).Env, values)
	})
	s.text("builder", "the builder's image", func(e env) *string { return &e.Spec.Builder.Image })
	s.text("buildcmd", "the builder's command", func(e env) *string { return &e.Spec.Builder.Command })
	s.list("builder-env", "", "a variable for the builder, as KEY=VALUE (repeatable)", func(e env, values []string) error {
		return mergeVariables(&ensure(&e.Spec.Builder.Container).Env, values)
	})
	s.text("imagepullsecret", "the Secret for pulling the images", func(e env) *string { return &e.Spec.ImagePullSecret })
	s.toggle("externalnetwork", "allow egress under Istio", func(e env) *bool { return &e.Spec.AllowAccessToExternalNetwork })
	s.sizing(func(e env) *corev1.ResourceRequirements { return &e.Spec.Resources })
	s.metadata()
	return s
}

func (a *app) createEnvironment() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Create an environment", Example: "  stoke env create nodejs --image node-env --poolsize 5"}
	s := environmentSettings(cmd)
	return runNamed[*v1.Environment](a, cmd, func(ctx context.Context, name string) error {
		env := &v1.Environment{ObjectMeta: a.meta(name)}
		if builtIn := runtimes.Named(name); builtIn != nil {
			env.Spec.Runtime.Image = builtIn.Image()
		}
		if err := s.apply(env); err != nil {
			return err
		}
		if env.Spec.Runtime.Image == "" {
			return usagef("give the runtime's image with --image, such as node-env or python-env")
		}
		return a.createAndSettle(ctx, env)
	})
}

func (a *app) updateEnvironment() *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change an environment, and roll its functions", Example: "  stoke env update node --runtime-env NODE_ENV=production"}
	s := environmentSettings(cmd)
	return runNamed[*v1.Environment](a, cmd, func(ctx context.Context, name string) error {
		if !s.given() {
			return errNothingToUpdate
		}
		env, err := update(ctx, a, name, s.apply)
		if err != nil {
			return err
		}
		objects := []v1.Object{env}
		if slices.ContainsFunc([]string{"builder", "buildcmd", "builder-env"}, s.flags.Changed) {
			if objects, err = a.withBuilds(ctx, env); err != nil {
				return err
			}
		}
		return a.settle(ctx, strict, objects...)
	})
}

var errNothingToUpdate = usagef("nothing to update: give a flag for what should change")

func (a *app) environmentImpact() *cobra.Command {
	cmd := &cobra.Command{Use: "impact NAME", Short: "List the functions that a change to an environment would roll", Example: "  stoke env impact node"}
	output := formatFlag(cmd)
	return runOn(a, cmd, func(ctx context.Context, env *v1.Environment) error {
		functions, err := usersOf[*v1.Function](ctx, a, env)
		if err != nil {
			return err
		}
		return printList(a.out, output, functions, withCommonColumns(functionColumns, false))
	})
}
