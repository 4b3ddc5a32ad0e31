package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

const defaultContainerPort = 8888

// containerOf returns the container that takes a container function's requests,
// adding it if need be.
func containerOf(fn *v1.Function) *corev1.Container {
	spec := ensure(&fn.Spec.PodSpec)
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

func containerSettings(cmd *cobra.Command) *settings[*v1.Function] {
	type fn = *v1.Function
	s := newSettings[fn](cmd.Flags())
	s.text("image", "the image, which serves HTTP", func(f fn) *string { return &containerOf(f).Image })
	port := s.flags.Uint16("port", defaultContainerPort, "the port that the image listens on")
	s.on("port", func(f fn) error {
		containerOf(f).Ports = []corev1.ContainerPort{{ContainerPort: int32(*port)}}
		return nil
	})
	words := func(flag, usage string, field func(*corev1.Container) *[]string) {
		value := s.flags.String(flag, "", usage+", split at spaces")
		s.on(flag, func(f fn) error {
			*field(containerOf(f)) = strings.Fields(*value)
			return nil
		})
	}
	words("command", "what to run in place of the image's entry point", func(c *corev1.Container) *[]string { return &c.Command })
	words("args", "the command's arguments", func(c *corev1.Container) *[]string { return &c.Args })
	secret := s.flags.String("imagepullsecret", "", "the Secret with which to pull the image")
	s.on("imagepullsecret", func(f fn) error {
		if ensure(&f.Spec.PodSpec).ImagePullSecrets = nil; *secret != "" {
			f.Spec.PodSpec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: *secret}}
		}
		return nil
	})
	grace := s.flags.Int64("graceperiod", 0, "seconds that an instance gets to finish (default 90)")
	s.on("graceperiod", func(f fn) error {
		ensure(&f.Spec.PodSpec).TerminationGracePeriodSeconds = grace
		return nil
	})
	runningSettings(s)
	return s
}

func (a *app) runContainer() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run-container NAME", Aliases: []string{"runc"}, Short: "Create a function from an image that serves HTTP, on Kubernetes",
		Example: "  stoke fn run-container web --image web:1.2 --port 8080 --prefix /web --method ANY",
	}
	s, routing := containerSettings(cmd), pathSettings(cmd)
	return runNamed[*v1.Function](a, cmd, func(ctx context.Context, name string) error {
		if !s.flags.Changed("image") {
			return usagef("name the image with --image")
		}
		fn := &v1.Function{ObjectMeta: a.meta(name)}
		execution(fn).ExecutorType, execution(fn).MinScale = v1.ExecutorContainer, 1
		if err := s.apply(fn); err != nil {
			return err
		}
		if err := a.checkUnused(ctx, name); err != nil {
			return err
		}
		objects, err := a.withRoute(routing, fn)
		if err == nil {
			err = check(objects...)
		}
		if err == nil {
			err = a.putEnvFiles(ctx, s, name)
		}
		if err != nil {
			return err
		}
		if err := a.createAndSettle(ctx, objects...); err != nil || execution(fn).MinScale == 0 || a.draft.on() {
			return err
		}
		return a.settleRelease(ctx, fn, true) // an instance is starting anyway, so say if it cannot
	})
}

func (a *app) updateContainer() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update-container NAME", Aliases: []string{"updatec"}, Short: "Change a container function's image or settings",
		Example: "  stoke fn update-container web --image web:1.3",
	}
	s := containerSettings(cmd)
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if !kind.IsContainer(&fn.Spec) {
			return fmt.Errorf("%s is not a container function; change it with 'stoke fn update'", title(fn))
		} else if !s.given() {
			return errNothingToUpdate
		}
		if err := a.putEnvFiles(ctx, s, fn.Name); err != nil {
			return err
		}
		fn, err := update(ctx, a, fn.Name, s.apply)
		if err != nil {
			return err
		}
		return a.settleRelease(ctx, fn, false)
	})
}

// packageOf returns a function's package, or says that it has none.
func (a *app) packageOf(ctx context.Context, fn *v1.Function) (*v1.Package, error) {
	if kind.IsContainer(&fn.Spec) {
		return nil, fmt.Errorf("%s is a container function, and its code is in its image; change it with 'stoke fn update-container'", title(fn))
	}
	return get[*v1.Package](ctx, a, fn.Spec.Package.PackageRef.Name)
}
