package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/runtimes"
)

// builderLabel marks a pod as a builder pod. Its value is the name of the environment that the pod builds for.
const builderLabel = "stoke/builder-of"

const (
	builderContainer = "builder"
	// agentDir is the directory in a builder pod where the init container installs the agent.
	agentDir = "/stoke"
	// builderMemoryRequest is the memory that a builder container requests by default, unless its limit is lower.
	builderMemoryRequest = 32 << 20

	noSystemPackages = "this builder is not root, so it cannot install system packages. Give the environment a builder image that has them, " +
		"or one that runs as root, which the chart's functions.podSecurity must allow"
)

// A builderChoice is the image that runs an environment's builds, and the recipe that the agent follows in it.
type builderChoice struct {
	image string
	// recipe is the name of a built-in runtime. It is empty for a custom builder image.
	recipe string
}

// chooseBuilder returns the builder for an environment. If an environment of an interpreted
// language names no builder image, its runtime image is used, because that image has npm or pip.
func (t *Template) chooseBuilder(env *v1.Environment) (builderChoice, error) {
	namedImage := env.Spec.Builder.Image
	if container := env.Spec.Builder.Container; container != nil {
		namedImage = cmp.Or(container.Image, namedImage)
	}
	runtime := runtimes.ForImage(env.Spec.Runtime.Image)
	if namedImage != "" {
		runtime = runtimes.ForBuilderImage(namedImage)
		if runtime == nil || namedImage != runtime.BuilderImage() {
			return builderChoice{image: namedImage}, nil
		}
	}

	var image string
	switch {
	case runtime != nil && (namedImage != "" || t.isBuiltIn(env)):
		image = cmp.Or(t.RuntimeImages[runtime.BuilderImage()], t.RuntimeImages[runtime.Image()])
	case runtime != nil && !runtime.Compiled:
		image = env.Spec.Runtime.Image
	}
	if image == "" {
		return builderChoice{}, errors.New("it has no builder; give it one with 'stoke env update --builder IMAGE'")
	}
	return builderChoice{image: image, recipe: runtime.Name}, nil
}

// builderPod returns the manifest of a pod in which the agent runs an environment's builds.
// An init container copies the agent into the pod, so any image can be a builder.
// In Fission's builder images the agent runs the build command, and Fission's builder server is not started.
func (t *Template) builderPod(name string, env *v1.Environment, memoryLimit int64) (*corev1.Pod, error) {
	spec, err := t.mergeBuilderSpec(env, memoryLimit)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{ObjectMeta: t.podMetadata(name, env, nil), Spec: spec}
	delete(pod.Labels, EnvironmentLabel)
	pod.Labels[builderLabel] = env.Name
	pod.Annotations[RuntimeAnnotation] = builderContainer
	pod.Annotations[portAnnotation] = fmt.Sprint(sidecar.Port)
	t.applyCommonSettings(&pod.Spec)
	if err := t.addAgent(pod); err != nil {
		return nil, err
	}
	return pod, t.PodPolicy.check(pod, t.Installation)
}

// addAgent makes the agent the command of a builder pod's main container,
// and adds the init container that installs the agent.
func (t *Template) addAgent(pod *corev1.Pod) error {
	main := &pod.Spec.Containers[0]
	config := agent.Config{
		Work:   "/packages",
		Cache:  "/cache",
		Listen: fmt.Sprint(":", sidecar.Port),
		Key:    t.podKey(pod.Namespace, pod.Name),
		Client: t.Key.Public(),
	}
	if mustRunAsNonRoot(main) {
		config.NoSystemPackages = noSystemPackages
	}
	encodedConfig, err := json.Marshal(config)
	if err != nil {
		return err
	}
	main.Env = append(main.Env, corev1.EnvVar{Name: agent.ConfigVariable, Value: string(encodedConfig)})
	main.Command = []string{agentDir + "/" + agent.Name, "build"}
	main.Args = nil
	// Any probes in the environment's settings are meant for Fission's builder server, which does not run here.
	main.ReadinessProbe = nil
	main.LivenessProbe = nil
	main.StartupProbe = nil

	installer := t.fetcherImageContainer(agent.Name)
	installer.Command = []string{"/" + agent.Name, "install", agentDir}
	for _, dir := range []string{agentDir, config.Work, config.Cache} {
		addSharedVolume(&pod.Spec, &installer, dir[1:], corev1.StorageMediumDefault)
	}
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, installer)
	return nil
}

func mustRunAsNonRoot(container *corev1.Container) bool {
	security := container.SecurityContext
	return security != nil && security.RunAsNonRoot != nil && *security.RunAsNonRoot
}

// mergeBuilderSpec returns the default spec of a builder pod, with the environment's
// builder.container and then its builder.podspec merged in.
func (t *Template) mergeBuilderSpec(env *v1.Environment, memoryLimit int64) (corev1.PodSpec, error) {
	choice, err := t.chooseBuilder(env)
	if err != nil {
		return corev1.PodSpec{}, err
	}
	main := corev1.Container{
		Name:  builderContainer,
		Image: choice.image,
		Resources: corev1.ResourceRequirements{
			Requests: memoryResource(min(memoryLimit, builderMemoryRequest)),
			Limits:   memoryResource(memoryLimit),
		},
	}
	isBuiltInImage := t.isBuiltInImage(main.Image)
	if isBuiltInImage {
		main.ImagePullPolicy = t.PullPolicy
	}
	if isBuiltInImage || t.PodPolicy.Level == restrictedLevel {
		main.SecurityContext = restrictedSecurityContext()
		main.SecurityContext.RunAsUser = new(int64(nonRootUser))
	}
	spec := corev1.PodSpec{
		Containers:                    []corev1.Container{main},
		TerminationGracePeriodSeconds: new(int64(1)),
		ImagePullSecrets:              pullSecretsOf(env),
	}

	var layers []*corev1.PodSpec
	if env.Spec.Builder.Container != nil {
		container := *env.Spec.Builder.Container
		container.Image = "" // chooseBuilder has already resolved this image.
		layers = append(layers, containerLayer(builderContainer, container))
	}
	layers = append(layers, env.Spec.Builder.PodSpec)
	return mergeLayers(spec, layers, []string{env.Name})
}

func memoryResource(bytes int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI)}
}
