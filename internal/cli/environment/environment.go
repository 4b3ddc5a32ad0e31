// Package environment implements the environment commands.
package environment

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/function"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/runtimes"
)

var columns = []command.Column[*v1.Environment]{
	command.NewColumn("IMAGE", func(e *v1.Environment) any { return e.Spec.Runtime.Image }),
	command.NewColumn("POOLSIZE", func(e *v1.Environment) any { return *e.Spec.Poolsize }),
	command.NewWideColumn("VERSION", func(e *v1.Environment) any { return e.Spec.Version }),
	command.NewWideColumn("GRACEPERIOD", func(e *v1.Environment) any { return *e.Spec.TerminationGracePeriod }),
}

// NewCommand returns the environment group.
func NewCommand(a *command.App) *cobra.Command {
	return command.NewGroup("environment", "Manage language runtimes and their warm pools", []string{"env"},
		a.WithDraftFlags(newCreateCommand(a)),
		newUpdateCommand(a),
		newImpactCommand(a),
		command.NewList(a, columns, nil),
		command.NewGet(a, "get", columns),
		command.NewDelete[*v1.Environment](a, nil),
		command.NewWait[*v1.Environment](a),
		command.NewPods[*v1.Environment](a, "List an environment's runtimes, warm and loaded",
			func(name string) client.InstanceOptions { return client.InstanceOptions{Environment: name} }))
}

func addSettings(cmd *cobra.Command) *command.Settings[*v1.Environment] {
	type env = *v1.Environment
	s := command.NewSettings[env](cmd.Flags())
	s.String("image", "the runtime's image; node-env, python-env, go-env and binary-env are built in", func(e env) *string { return &e.Spec.Runtime.Image })
	s.OptionalInt("poolsize", "how many warm runtimes to keep while the environment is in use (default 3)", func(e env) **int { return &e.Spec.Poolsize })
	s.Int("version", "runtime protocol version, 1 to 3 (default 3)", func(e env) *int { return &e.Spec.Version })
	s.OptionalInt("graceperiod", "seconds that a stopping instance gets to finish its work (default 90)",
		func(e env) **int { return &e.Spec.TerminationGracePeriod })
	s.Bool("keeparchive", "give zip archives to the runtime without unpacking them", func(e env) *bool { return &e.Spec.KeepArchive })
	s.List("runtime-env", "", "a variable for the runtime, as KEY=VALUE; KEY- removes one (repeatable)", func(e env, values []string) error {
		return command.MergeVariables(&command.Ensure(&e.Spec.Runtime.Container).Env, values)
	})
	s.String("builder", "the builder's image", func(e env) *string { return &e.Spec.Builder.Image })
	s.String("buildcmd", "the builder's command", func(e env) *string { return &e.Spec.Builder.Command })
	s.List("builder-env", "", "a variable for the builder, as KEY=VALUE (repeatable)", func(e env, values []string) error {
		return command.MergeVariables(&command.Ensure(&e.Spec.Builder.Container).Env, values)
	})
	s.String("imagepullsecret", "the Secret for pulling the images", func(e env) *string { return &e.Spec.ImagePullSecret })
	s.Bool("externalnetwork", "allow egress under Istio", func(e env) *bool { return &e.Spec.AllowAccessToExternalNetwork })
	s.AddResourceFlags(func(e env) *corev1.ResourceRequirements { return &e.Spec.Resources })
	s.AddMetadataFlags()
	return s
}

func newCreateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create an environment",
		Example: "  stoke env create nodejs --image node-env --poolsize 5",
	}
	settings := addSettings(cmd)
	return command.RunWithName[*v1.Environment](a, cmd, func(ctx context.Context, name string) error {
		env := &v1.Environment{ObjectMeta: a.Session().Meta(name)}
		if builtIn := runtimes.Named(name); builtIn != nil {
			env.Spec.Runtime.Image = builtIn.Image()
		}
		if err := settings.Apply(env); err != nil {
			return err
		}
		if env.Spec.Runtime.Image == "" {
			return command.Usagef("give the runtime's image with --image, such as node-env or python-env")
		}
		return a.CreateAndAwait(ctx, env)
	})
}

func newUpdateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change an environment, and release new versions of its functions",
		Example: "  stoke env update node --runtime-env NODE_ENV=production",
	}
	settings := addSettings(cmd)
	return command.RunWithName[*v1.Environment](a, cmd, func(ctx context.Context, name string) error {
		if !settings.AnyGiven() {
			return command.ErrNothingToUpdate
		}
		env, err := remote.Update(ctx, a.Session(), name, settings.Apply)
		if err != nil {
			return err
		}
		objects := []v1.Object{env}
		if slices.ContainsFunc([]string{"builder", "buildcmd", "builder-env"}, settings.Flags.Changed) {
			objects, err = a.Session().WithPackagesBuiltBy(ctx, env)
			if err != nil {
				return err
			}
		}
		return a.Session().AwaitReady(ctx, remote.Strict, objects...)
	})
}

func newImpactCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "impact NAME",
		Short:   "List the functions that a change to an environment would affect",
		Example: "  stoke env impact node",
	}
	output := command.AddFormatFlag(cmd)
	return command.RunWithObject(a, cmd, func(ctx context.Context, env *v1.Environment) error {
		functions, err := remote.UsersOf[*v1.Function](ctx, a.Session(), env)
		if err != nil {
			return err
		}
		return command.PrintList(a.Out, output, functions, command.WithCommonColumns(function.Columns, false))
	})
}
