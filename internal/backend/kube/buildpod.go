package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/runtimes"
)

// builderLabel names the environment whose builder a pod is.
const builderLabel = "stoke/builder-of"

const (
	builderName = "builder"
	agentDir    = "/stoke"

	noSystemPackages = "this builder is not root, so it cannot install system packages. Give the environment a builder image that has them, " +
		"or one that runs as root, which the chart's functions.podSecurity must allow"
)

// builderOf returns the image that builds for an environment, and its recipe if it is built in. With
// no builder of its own, an interpreted language's runtime image will do: it has npm or pip.
func (t *Template) builderOf(env *v1.Environment) (image, recipe string, err error) {
	own := env.Spec.Builder.Image
	if c := env.Spec.Builder.Container; c != nil {
		own = cmp.Or(c.Image, own)
	}
	rt := runtimes.ForImage(env.Spec.Runtime.Image)
	if own != "" {
		if rt = runtimes.ForBuilderImage(own); rt == nil || own != rt.BuilderImage() {
			return own, "", nil
		}
	}
	switch {
	case rt != nil && (own != "" || t.builtIn(env)):
		image = cmp.Or(t.RuntimeImages[rt.BuilderImage()], t.RuntimeImages[rt.Image()])
	case rt != nil && rt != runtimes.Go:
		image = env.Spec.Runtime.Image
	}
	if image == "" {
		return "", "", errors.New("it has no builder; give it one with 'stoke env update --builder IMAGE'")
	}
	return image, rt.Name, nil
}

// builderPod returns a pod in which the agent takes jobs. An init container brings the
// agent, so any image will do, and Fission's run their commands without its server.
func (t *Template) builderPod(name string, env *v1.Environment, memory int64) (*corev1.Pod, error) {
	spec, err := t.mergedBuilder(env, memory)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{ObjectMeta: t.metadata(name, env, nil), Spec: spec}
	delete(pod.Labels, EnvironmentLabel)
	pod.Labels[builderLabel], pod.Annotations[RuntimeAnnotation], pod.Annotations[portAnnotation] = env.Name, builderName, fmt.Sprint(sidecar.Port)
	t.restrain(&pod.Spec)

	main := &pod.Spec.Containers[0]
	config := agent.Config{Work: "/packages", Cache: "/cache", Listen: fmt.Sprint(":", sidecar.Port), Key: t.keyOf(env.Namespace, name), Client: t.Key.Public()}
	if s := main.SecurityContext; s != nil && s.RunAsNonRoot != nil && *s.RunAsNonRoot {
		config.NoSystemPackages = noSystemPackages
	}
	setting, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	main.Env = append(main.Env, corev1.EnvVar{Name: agent.Variable, Value: string(setting)})
	main.Command, main.Args = []string{agentDir + "/" + agent.Name, "build"}, nil
	main.ReadinessProbe, main.LivenessProbe, main.StartupProbe = nil, nil, nil // they would be for Fission's server

	installer := t.ownContainer(agent.Name)
	installer.Command = []string{"/" + agent.Name, "install", agentDir}
	for _, dir := range []string{agentDir, config.Work, config.Cache} {
		share(&pod.Spec, &installer, dir[1:], corev1.StorageMediumDefault)
	}
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, installer)
	return pod, t.Privilege.check(pod, t.Installation)
}

func (t *Template) mergedBuilder(env *v1.Environment, memory int64) (spec corev1.PodSpec, err error) {
	main := corev1.Container{Name: builderName, Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(min(memory, 32<<20), resource.BinarySI)},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI)},
	}}
	if main.Image, _, err = t.builderOf(env); err != nil {
		return spec, err
	}
	ours := slices.Contains(t.ownImages(), main.Image)
	if ours {
		main.ImagePullPolicy = t.PullPolicy
	}
	if ours || t.Privilege.Level == restricted {
		main.SecurityContext = confined()
		main.SecurityContext.RunAsUser = new(int64(nobody))
	}
	spec = corev1.PodSpec{Containers: []corev1.Container{main}, TerminationGracePeriodSeconds: new(int64(1))}
	if name := env.Spec.ImagePullSecret; name != "" {
		spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: name}}
	}
	layers := []*corev1.PodSpec{nil, env.Spec.Builder.PodSpec}
	if c := env.Spec.Builder.Container.DeepCopy(); c != nil {
		c.Name, c.Image = builderName, ""
		layers[0] = &corev1.PodSpec{Containers: []corev1.Container{*c}}
	}
	return overlayAll(spec, layers, []string{env.Name})
}
