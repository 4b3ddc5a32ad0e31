package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// Annotations that Stoke sets on its pods.
const (
	// podRevisionAnnotation is a hash of a pod's spec and its fetcher's settings.
	// A new leader compares it to find the pods that differ from the pods that it would create.
	podRevisionAnnotation = "stoke/revision"
	// environmentRevisionAnnotation is a hash of the pod's environment. It shows whether an
	// outdated pod is the result of a user's change to the environment, or of an upgrade of Stoke.
	environmentRevisionAnnotation = "stoke/environment-revision"
	// portAnnotation holds the port that the runtime listens on.
	portAnnotation = "stoke/port"
	// RuntimeAnnotation holds the name of the runtime's container.
	RuntimeAnnotation = "kubectl.kubernetes.io/default-container"
	// VersionAnnotation holds the name of the version that a pod was given to load.
	VersionAnnotation = "stoke/version"
	// VersionUIDAnnotation holds the UID of the version that a pod was given to load.
	VersionUIDAnnotation = "stoke/version-uid"
	// cpuLimitAnnotation holds the runtime's CPU limit, in millicores.
	cpuLimitAnnotation = "stoke/cpu-limit"
	// evictableAnnotation allows the cluster autoscaler to remove a pod's node, although the pod has emptyDir volumes.
	evictableAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// madeForAnnotation marks a pod that was created for one version, and was never a generic warm runtime.
	madeForAnnotation = "stoke/made-for-version"
)

// uninheritedPrefixes are the prefixes of the labels and annotations that pods do not inherit from their
// environment. Stoke and deployment tools use these keys to recognize the objects that they manage.
var uninheritedPrefixes = []string{"stoke", "app.kubernetes.io", "kubectl.kubernetes.io", "argocd.argoproj.io", FunctionLabel}

// podMetadata returns the metadata of a new pod. The version is nil unless the pod is created for one version.
func (t *Template) podMetadata(name string, env *v1.Environment, version *v1.FunctionVersion) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace:       env.Namespace,
		Name:            name,
		Labels:          inheritedByPods(env.Labels),
		Annotations:     inheritedByPods(env.Annotations),
		OwnerReferences: []metav1.OwnerReference{podOwner(env, version)},
	}
	meta.Labels[InstallationLabel] = t.Installation
	meta.Annotations[evictableAnnotation] = cmp.Or(meta.Annotations[evictableAnnotation], "true")
	if !isContainerEnvironment(env) {
		meta.Labels[EnvironmentLabel] = env.Name
	}
	if version != nil {
		versionMeta := versionMetadataOf(version)
		maps.Copy(meta.Labels, versionMeta.Labels)
		maps.Copy(meta.Annotations, versionMeta.Annotations)
		meta.Annotations[madeForAnnotation] = "true"
	}
	return meta
}

// podOwner returns a pod's owner reference. The owner is the pod's environment or, for a container function, the function.
func podOwner(env *v1.Environment, version *v1.FunctionVersion) metav1.OwnerReference {
	owner := metav1.OwnerReference{APIVersion: v1.APIVersion, Controller: new(true)}
	if isContainerEnvironment(env) {
		owner.Kind = kind.Function.Name
		owner.Name = version.Spec.FunctionName
		owner.UID = version.Spec.FunctionUID
	} else {
		owner.Kind = kind.Environment.Name
		owner.Name = env.Name
		owner.UID = env.UID
	}
	return owner
}

// inheritedByPods returns a copy of an environment's labels or annotations, without the keys that pods do not inherit.
func inheritedByPods(all map[string]string) map[string]string {
	inherited := map[string]string{}
	for key, value := range all {
		prefix, _, _ := strings.Cut(key, "/")
		if !slices.Contains(uninheritedPrefixes, prefix) {
			inherited[key] = value
		}
	}
	return inherited
}

// versionMetadata holds the labels and annotations that record which version a pod was given to load.
type versionMetadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func versionMetadataOf(version *v1.FunctionVersion) versionMetadata {
	return versionMetadata{
		Labels:      map[string]string{FunctionLabel: version.Spec.FunctionName},
		Annotations: map[string]string{VersionAnnotation: version.Name, VersionUIDAnnotation: string(version.UID)},
	}
}

// setRevisions annotates a pod with a hash of its environment, and with a hash of its spec and its fetcher's settings.
func setRevisions(pod *corev1.Pod, env *v1.Environment, fetcherConfig sidecar.Config) error {
	envSpec := *env.Spec.DeepCopy()
	envSpec.Poolsize = nil // A change of the pool's size does not make existing pods outdated.
	envRevision, err := hashJSON(env.UID, envSpec)
	if err != nil {
		return err
	}
	podRevision, err := hashJSON(pod.Spec, fetcherConfig)
	if err != nil {
		return err
	}
	pod.Annotations[environmentRevisionAnnotation] = envRevision
	pod.Annotations[podRevisionAnnotation] = podRevision
	return nil
}

func hashJSON(values ...any) (string, error) {
	data, err := json.Marshal(values)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16]), nil
}
