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
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/secrets"
)

// fissionFetcherContainer is the name that Fission gives to the fetcher's container.
const fissionFetcherContainer = "fetcher"

// mergeRuntimeSpec returns the default spec of a runtime pod, with the environment's settings and then the
// version's settings merged in. The version may be nil. The runtime's container is the first in the result.
func (t *Template) mergeRuntimeSpec(env *v1.Environment, version *v1.FunctionVersion) (corev1.PodSpec, error) {
	runtime := t.defaultRuntimeContainer(env, version)
	spec := corev1.PodSpec{
		Containers:                    []corev1.Container{runtime},
		TerminationGracePeriodSeconds: new(int64(*env.Spec.TerminationGracePeriod)),
		ShareProcessNamespace:         new(true), // This lets the fetcher read the runtime's CPU time.
		ImagePullSecrets:              pullSecretsOf(env),
	}

	// A podspec may refer to the runtime's container by any of these names.
	aliases := []string{env.Name}
	var layers []*corev1.PodSpec
	if env.Spec.Runtime.Container != nil {
		layers = append(layers, containerLayer(runtime.Name, *env.Spec.Runtime.Container))
	}
	layers = append(layers, env.Spec.Runtime.PodSpec)
	if version != nil {
		fn := &version.Spec.Snapshot
		aliases = append(aliases, version.Spec.FunctionName)
		if isContainerEnvironment(env) {
			layers = append(layers, mountsLayer(fn))
		}
		settings := corev1.Container{Env: fn.Env, EnvFrom: fn.EnvFrom, Resources: fn.Resources}
		layers = append(layers, fn.PodSpec, containerLayer(runtime.Name, settings))
	}

	spec, err := mergeLayers(spec, layers, aliases)
	if err != nil {
		return spec, err
	}
	if spec.Containers[0].Image == "" {
		return spec, errors.New("a pod needs an image: set the environment's runtime.image, or a container function's in its podspec")
	}
	return spec, nil
}

// defaultRuntimeContainer returns the runtime's container as it is before any podspec is merged in.
func (t *Template) defaultRuntimeContainer(env *v1.Environment, version *v1.FunctionVersion) corev1.Container {
	runtime := corev1.Container{Name: env.Name, Image: env.Spec.Runtime.Image, Resources: env.Spec.Resources}
	if isContainerEnvironment(env) {
		runtime.Name = servingContainerName(version)
	}
	if t.isBuiltIn(env) {
		runtime.Image = cmp.Or(t.RuntimeImages[runtime.Image], runtime.Image)
		runtime.ImagePullPolicy = t.PullPolicy
	}
	if t.isBuiltIn(env) || t.PodPolicy.Level == restrictedLevel {
		runtime.SecurityContext = restrictedSecurityContext()
	}
	return runtime
}

func pullSecretsOf(env *v1.Environment) []corev1.LocalObjectReference {
	if env.Spec.ImagePullSecret == "" {
		return nil
	}
	return []corev1.LocalObjectReference{{Name: env.Spec.ImagePullSecret}}
}

// servingContainerName returns the name of the container that serves a container function's requests.
// It is the container that is named after the function, or else the first container in the function's podspec.
func servingContainerName(version *v1.FunctionVersion) string {
	functionName := version.Spec.FunctionName
	spec := version.Spec.Snapshot.PodSpec
	if spec == nil || len(spec.Containers) == 0 || indexOfContainer(spec, functionName) >= 0 {
		return functionName
	}
	return cmp.Or(spec.Containers[0].Name, functionName)
}

func indexOfContainer(spec *corev1.PodSpec, name string) int {
	return slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == name })
}

// containerLayer returns a partial pod spec that applies settings to the named container.
func containerLayer(name string, settings corev1.Container) *corev1.PodSpec {
	settings.Name = name
	return &corev1.PodSpec{Containers: []corev1.Container{settings}}
}

// mountsLayer returns a partial pod spec that gives a container function its Secrets and ConfigMaps. They
// appear as files and, as in Fission, as environment variables. The kubelet has to provide them,
// because the container needs them when it starts, which is before the fetcher could deliver them.
func mountsLayer(fn *v1.FunctionSpec) *corev1.PodSpec {
	spec := &corev1.PodSpec{Containers: []corev1.Container{{}}}
	container := &spec.Containers[0]
	add := func(k *kind.Kind, mount v1.Mount, volume corev1.VolumeSource, variables corev1.EnvFromSource) {
		name := fmt.Sprint(reservedPrefix, k.Noun, len(spec.Volumes))
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: volume})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + secrets.Dir(k, mount)})
		container.EnvFrom = append(container.EnvFrom, variables)
	}
	for _, mount := range fn.Secrets {
		ref := corev1.LocalObjectReference{Name: mount.Name}
		volume := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: mount.Name}}
		variables := corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref}}
		add(kind.Secret, mount, volume, variables)
	}
	for _, mount := range fn.ConfigMaps {
		ref := corev1.LocalObjectReference{Name: mount.Name}
		volume := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: ref}}
		variables := corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}}
		add(kind.ConfigMap, mount, volume, variables)
	}
	return spec
}

// mergeLayers merges partial pod specs into a spec, in order. It skips nil layers.
func mergeLayers(spec corev1.PodSpec, layers []*corev1.PodSpec, aliases []string) (corev1.PodSpec, error) {
	for _, layer := range layers {
		if layer == nil {
			continue
		}
		merged, err := mergeLayer(spec, layer, aliases)
		if err != nil {
			return spec, fmt.Errorf("cannot merge the podspec: %w", err)
		}
		spec = merged
	}
	return spec, nil
}

// mergeLayer merges a partial pod spec into a spec with a strategic merge patch, as `kubectl patch` does.
// The spec's first container is its main container, and stays first. A container in the layer
// applies to the main container if its name is empty, or is one of the aliases.
func mergeLayer(spec corev1.PodSpec, layer *corev1.PodSpec, aliases []string) (corev1.PodSpec, error) {
	main := spec.Containers[0]
	original, err := json.Marshal(spec)
	if err != nil {
		return spec, err
	}
	patch, err := json.Marshal(normalizeLayer(layer, main, aliases))
	if err != nil {
		return spec, err
	}
	patched, err := strategicpatch.StrategicMergePatch(original, patch, spec)
	if err != nil {
		return spec, err
	}
	var merged corev1.PodSpec
	if err := json.Unmarshal(patched, &merged); err != nil {
		return spec, err
	}
	if i := indexOfContainer(&merged, main.Name); i > 0 {
		merged.Containers[0], merged.Containers[i] = merged.Containers[i], merged.Containers[0]
	}
	return merged, nil
}

// normalizeLayer returns a copy of a layer that is ready to be used as a patch.
// Each container that refers to the main container gets the main container's real name.
func normalizeLayer(layer *corev1.PodSpec, main corev1.Container, aliases []string) *corev1.PodSpec {
	layer = layer.DeepCopy()
	// A podspec written for Fission may have settings for Fission's fetcher container, which does not exist here.
	layer.Containers = slices.DeleteFunc(layer.Containers, func(c corev1.Container) bool {
		return c.Name == fissionFetcherContainer && c.Name != main.Name && c.Image == ""
	})
	if layer.Containers == nil {
		// A nil slice is encoded as null, and a patch with null would delete every container.
		layer.Containers = []corev1.Container{}
	}
	for i := range layer.Containers {
		container := &layer.Containers[i]
		if container.Name == "" || container.Name == main.Name || slices.Contains(aliases, container.Name) {
			container.Name = main.Name
			// A patch replaces envFrom as a whole, so it must repeat the existing entries.
			container.EnvFrom = slices.Concat(main.EnvFrom, container.EnvFrom)
		}
	}
	return layer
}
