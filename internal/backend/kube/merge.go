package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/binding"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// merged lays the environment's settings over the defaults, and the version's
// over those. The runtime's container comes first in the result.
func (t *Template) merged(env *v1.Environment, version *v1.FunctionVersion) (corev1.PodSpec, error) {
	runtime := corev1.Container{Name: env.Name, Image: env.Spec.Runtime.Image, Resources: env.Spec.Resources}
	aliases := []string{env.Name}
	if version != nil {
		aliases = append(aliases, version.Spec.FunctionName)
	}
	if env.Name == "" {
		runtime.Name = containerOf(version)
	}
	if t.builtIn(env) {
		runtime.Image, runtime.ImagePullPolicy = cmp.Or(t.RuntimeImages[runtime.Image], runtime.Image), t.PullPolicy
	}
	if t.builtIn(env) || t.Privilege.Level == restricted {
		runtime.SecurityContext = confined()
	}
	spec := corev1.PodSpec{
		Containers:                    []corev1.Container{runtime},
		TerminationGracePeriodSeconds: new(int64(*env.Spec.TerminationGracePeriod)),
		ShareProcessNamespace:         new(true), // so that the fetcher can tell how busy the runtime is
	}
	if name := env.Spec.ImagePullSecret; name != "" {
		spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: name}}
	}

	forRuntime := func(c corev1.Container) *corev1.PodSpec {
		c.Name = runtime.Name
		return &corev1.PodSpec{Containers: []corev1.Container{c}}
	}
	layers := []*corev1.PodSpec{nil, env.Spec.Runtime.PodSpec}
	if c := env.Spec.Runtime.Container; c != nil {
		layers[0] = forRuntime(*c)
	}
	if version != nil {
		s := &version.Spec.Snapshot
		if env.Name == "" {
			layers = append(layers, mounted(s))
		}
		layers = append(layers, s.PodSpec, forRuntime(corev1.Container{Env: s.Env, EnvFrom: s.EnvFrom, Resources: s.Resources}))
	}
	spec, err := overlayAll(spec, layers, aliases)
	if err != nil {
		return spec, err
	}
	if spec.Containers[0].Image == "" {
		return spec, errors.New("a pod needs an image: set the environment's runtime.image, or a container function's in its podspec")
	}
	return spec, nil
}

// mounted gives a container function its Secrets and ConfigMaps before it starts, which
// its fetcher could not: as files, and as Fission does, as variables.
func mounted(s *v1.FunctionSpec) *corev1.PodSpec {
	spec := &corev1.PodSpec{Containers: []corev1.Container{{}}}
	add := func(k *kind.Kind, m v1.Mount, volume corev1.VolumeSource, from corev1.EnvFromSource) {
		c, name := &spec.Containers[0], fmt.Sprint(ownPrefix, k.Noun, len(spec.Volumes))
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: volume})
		c.VolumeMounts, c.EnvFrom = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + binding.Dir(k, m)}), append(c.EnvFrom, from)
	}
	for _, m := range s.Secrets {
		add(kind.Secret, m, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: m.Name}},
			corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: m.Name}}})
	}
	for _, m := range s.ConfigMaps {
		ref := corev1.LocalObjectReference{Name: m.Name}
		add(kind.ConfigMap, m, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: ref}},
			corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}})
	}
	return spec
}

// containerOf names the container of a container function that takes its requests.
func containerOf(version *v1.FunctionVersion) string {
	name, spec := version.Spec.FunctionName, version.Spec.Snapshot.PodSpec
	if spec == nil || len(spec.Containers) == 0 || slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == name }) {
		return name
	}
	return cmp.Or(spec.Containers[0].Name, name)
}

func overlayAll(spec corev1.PodSpec, layers []*corev1.PodSpec, aliases []string) (_ corev1.PodSpec, err error) {
	for _, layer := range layers {
		if layer == nil {
			continue
		}
		if spec, err = overlay(spec, layer, aliases); err != nil {
			return spec, fmt.Errorf("cannot merge the podspec: %w", err)
		}
	}
	return spec, nil
}

// overlay merges a layer into a spec as kubectl patch would. A container of the
// layer that has no name, or one of the aliases, is the spec's first.
func overlay(spec corev1.PodSpec, layer *corev1.PodSpec, aliases []string) (merged corev1.PodSpec, err error) {
	runtime := spec.Containers[0]
	layer = layer.DeepCopy()
	// Settings for Fission's fetcher have nothing to apply to.
	layer.Containers = slices.DeleteFunc(layer.Containers, func(c corev1.Container) bool {
		return c.Name == "fetcher" && c.Name != runtime.Name && c.Image == ""
	})
	layer.Containers = append([]corev1.Container{}, layer.Containers...) // null would delete them all
	for i := range layer.Containers {
		if c := &layer.Containers[i]; c.Name == "" || c.Name == runtime.Name || slices.Contains(aliases, c.Name) {
			c.Name, c.EnvFrom = runtime.Name, slices.Concat(runtime.EnvFrom, c.EnvFrom)
		}
	}

	base, err := json.Marshal(spec)
	if err != nil {
		return spec, err
	}
	patch, err := json.Marshal(layer)
	if err == nil {
		patch, err = strategicpatch.StrategicMergePatch(base, patch, spec)
	}
	if err == nil {
		err = json.Unmarshal(patch, &merged)
	}
	if i := slices.IndexFunc(merged.Containers, func(c corev1.Container) bool { return c.Name == runtime.Name }); i > 0 {
		merged.Containers[0], merged.Containers[i] = merged.Containers[i], merged.Containers[0]
	}
	return merged, err
}
