package function

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/trigger"
	"github.com/stokefn/stoke/internal/resource/kind"
)

const defaultContainerPort = 8888

// ensureContainer returns the container that receives a container function's requests: the container that has the
// function's name, or else the first container. It adds a container if the function has none.
func ensureContainer(fn *v1.Function) *corev1.Container {
	spec := command.Ensure(&fn.Spec.PodSpec)
	for i := range spec.Containers {
		if spec.Containers[i].Name == fn.Name {
			return &spec.Containers[i]
		}
	}
	if len(spec.Containers) == 0 {
		spec.Containers = []corev1.Container{{Name: fn.Name, Ports: []corev1.ContainerPort{{ContainerPort: defaultContainerPort}}}}
	}
	return &spec.Containers[0]
}

func addContainerSettings(cmd *cobra.Command) *command.Settings[*v1.Function] {
	type fn = *v1.Function
	s := command.NewSettings[fn](cmd.Flags())
	s.String("image", "the image, which serves HTTP", func(f fn) *string { return &ensureContainer(f).Image })
	port := s.Flags.Uint16("port", defaultContainerPort, "the port that the image listens on")
	s.On("port", func(f fn) error {
		ensureContainer(f).Ports = []corev1.ContainerPort{{ContainerPort: int32(*port)}}
		return nil
	})
	addWordsFlag := func(flag, usage string, field func(*corev1.Container) *[]string) {
		value := s.Flags.String(flag, "", usage+", split at spaces")
		s.On(flag, func(f fn) error {
			*field(ensureContainer(f)) = strings.Fields(*value)
			return nil
		})
	}
	addWordsFlag("command", "what to run in place of the image's entry point", func(c *corev1.Container) *[]string { return &c.Command })
	addWordsFlag("args", "the command's arguments", func(c *corev1.Container) *[]string { return &c.Args })
	secret := s.Flags.String("imagepullsecret", "", "the Secret with which to pull the image")
	s.On("imagepullsecret", func(f fn) error {
		command.Ensure(&f.Spec.PodSpec).ImagePullSecrets = nil
		if *secret != "" {
			f.Spec.PodSpec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: *secret}}
		}
		return nil
	})
	grace := s.Flags.Int64("graceperiod", 0, "seconds that a stopping instance gets to finish its work (default 90)")
	s.On("graceperiod", func(f fn) error {
		command.Ensure(&f.Spec.PodSpec).TerminationGracePeriodSeconds = grace
		return nil
	})
	addCommonSettings(s)
	return s
}

func newRunContainerCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run-container NAME",
		Aliases: []string{"runc"},
		Short:   "Create a function from an image that serves HTTP, on Kubernetes",
		Example: "  stoke fn run-container web --image web:1.2 --port 8080 --prefix /web --method ANY",
	}
	settings := addContainerSettings(cmd)
	routing := trigger.AddPathSettings(cmd)
	return command.RunWithName[*v1.Function](a, cmd, func(ctx context.Context, name string) error {
		if !settings.Flags.Changed("image") {
			return command.Usagef("name the image with --image")
		}
		fn := &v1.Function{ObjectMeta: a.Session().Meta(name)}
		executionStrategy(fn).ExecutorType, executionStrategy(fn).MinScale = v1.ExecutorContainer, 1
		if err := settings.Apply(fn); err != nil {
			return err
		}
		if err := checkNameIsFree(ctx, a, name); err != nil {
			return err
		}
		objects, err := appendRoute(a, routing, fn)
		if err != nil {
			return err
		}
		if err := createFunction(ctx, a, settings, fn, objects); err != nil {
			return err
		}
		if executionStrategy(fn).MinScale == 0 || a.Draft.Enabled() {
			return nil
		}
		// An instance is starting anyway, so wait for it and report a failure to start.
		return a.Session().AwaitLoaded(ctx, fn)
	})
}

func newUpdateContainerCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update-container NAME",
		Aliases: []string{"updatec"},
		Short:   "Change a container function's image or settings",
		Example: "  stoke fn update-container web --image web:1.3",
	}
	settings := addContainerSettings(cmd)
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if !kind.IsContainer(&fn.Spec) {
			return fmt.Errorf("%s is not a container function; change it with 'stoke fn update'", kind.Title(fn))
		}
		if !settings.AnyGiven() {
			return command.ErrNothingToUpdate
		}
		_, changes, err := settingsChanges(a, fn, settings)
		if err != nil {
			return err
		}
		return releaseUpdate(ctx, a, fn, changes)
	})
}

// getPackage returns a function's package. It returns an error for a container function, which has no package.
func getPackage(ctx context.Context, a *command.App, fn *v1.Function) (*v1.Package, error) {
	if kind.IsContainer(&fn.Spec) {
		return nil, fmt.Errorf("%s is a container function, and its code is in its image; change it with 'stoke fn update-container'", kind.Title(fn))
	}
	return command.Get[*v1.Package](ctx, a, fn.Spec.Package.PackageRef.Name)
}
