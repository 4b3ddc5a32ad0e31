package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/resource/binding"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// Annotations of pods.
const (
	// revisionAnnotation tells a pod that is as it would be made now from one that is
	// not, and environmentAnnotation whether that is its owner's doing or an upgrade's.
	revisionAnnotation    = "stoke/revision"
	environmentAnnotation = "stoke/environment-revision"
	// portAnnotation is the runtime's port, and RuntimeAnnotation names its container.
	portAnnotation    = "stoke/port"
	RuntimeAnnotation = "kubectl.kubernetes.io/default-container"
	// VersionAnnotation and VersionUIDAnnotation name the version that a pod was given.
	VersionAnnotation    = "stoke/version"
	VersionUIDAnnotation = "stoke/version-uid"
	// cpuLimitAnnotation is the runtime's CPU limit, in millicores.
	cpuLimitAnnotation = "stoke/cpu-limit"
	// evictableAnnotation keeps a pod with an emptyDir from pinning its node.
	evictableAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// madeForAnnotation marks a pod that never was generic.
	madeForAnnotation = "stoke/made-for-version"
)

const (
	fetcherName = "stoke-fetcher"
	codeVolume  = "userfunc"
	runtimePort = 8888
	// nobody is the user of Stoke's own images.
	nobody = 65532
)

// A Template makes the pods of runtimes.
type Template struct {
	// Installation is the namespace that Stoke runs in.
	Installation string
	FetcherImage string
	// RuntimeImages maps the name that stands for a built-in runtime's or builder's image to the image.
	RuntimeImages map[string]string
	PullPolicy    corev1.PullPolicy
	// PullSecrets are added to every pod, for Stoke's own images.
	PullSecrets      []string
	FetcherResources corev1.ResourceRequirements
	// Variables returns the platform's variables for a namespace's functions.
	Variables func(namespace string) map[string]string
	Key       peer.Key
	Privilege Privilege
}

// builtIn reports whether an environment runs one of Stoke's own runtimes.
func (t *Template) builtIn(env *v1.Environment) bool {
	r := &env.Spec.Runtime
	if r.Container != nil && (len(r.Container.Command) > 0 || r.Container.Image != "") {
		return false
	}
	return t.RuntimeImages[r.Image] != "" || slices.Contains(t.ownImages(), r.Image)
}

func (t *Template) ownImages() []string { return slices.Collect(maps.Values(t.RuntimeImages)) }

// fits reports whether a generic pod of env will do for a version.
func (t *Template) fits(env *v1.Environment, version *v1.FunctionVersion) bool {
	s := &version.Spec.Snapshot
	own := kind.IsContainer(s) || s.PodSpec != nil || len(s.Resources.Limits)+len(s.Resources.Requests) > 0
	return !own && !kind.HasPodValues(s.Env) && (len(s.Env)+len(s.EnvFrom) == 0 || t.builtIn(env))
}

// keyOf returns the key of a pod's fetcher.
func (t *Template) keyOf(namespace, name string) peer.Key {
	return t.Key.Derive("pod " + namespace + "/" + name)
}

// pod returns a generic pod of env, or with a version one that is made for it. The
// error says what is wrong with their settings, or which the operator does not allow.
func (t *Template) pod(name string, env *v1.Environment, version *v1.FunctionVersion) (*corev1.Pod, error) {
	spec, err := t.merged(env, version)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{ObjectMeta: t.metadata(name, env, version), Spec: spec}
	config := t.complete(pod, env)
	if err := t.Privilege.check(pod, t.Installation); err != nil {
		return nil, err
	}

	revision := *env.Spec.DeepCopy()
	revision.Poolsize = nil
	for annotation, parts := range map[string][]any{environmentAnnotation: {env.UID, revision}, revisionAnnotation: {pod.Spec, config}} {
		all, err := json.Marshal(parts)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(all)
		pod.Annotations[annotation] = hex.EncodeToString(sum[:16])
	}

	config.Key = t.keyOf(pod.Namespace, name)
	setting, err := json.Marshal(config)
	pod.Spec.Containers[len(pod.Spec.Containers)-1].Env = []corev1.EnvVar{{Name: sidecar.Variable, Value: string(setting)}}
	return pod, err
}

func (t *Template) metadata(name string, env *v1.Environment, version *v1.FunctionVersion) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: env.Namespace, Name: name, Labels: passedOn(env.Labels), Annotations: passedOn(env.Annotations)}
	meta.Labels[InstallationLabel] = t.Installation
	meta.Annotations[evictableAnnotation] = cmp.Or(meta.Annotations[evictableAnnotation], "true")
	owner := metav1.OwnerReference{APIVersion: v1.APIVersion, Kind: kind.Environment.Name, Name: env.Name, UID: env.UID, Controller: new(true)}
	if env.Name != "" {
		meta.Labels[EnvironmentLabel] = env.Name
	} else {
		owner.Kind, owner.Name, owner.UID = kind.Function.Name, version.Spec.FunctionName, version.Spec.FunctionUID
	}
	meta.OwnerReferences = []metav1.OwnerReference{owner}
	if version != nil {
		record := recordOf(version)
		maps.Copy(meta.Labels, record.Labels)
		maps.Copy(meta.Annotations, record.Annotations)
		meta.Annotations[madeForAnnotation] = "true"
	}
	return meta
}

// passedOn returns those of an environment's labels or annotations that its pods
// get: all but those by which Stoke and deployment tools know their own objects.
func passedOn(all map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range all {
		prefix, _, _ := strings.Cut(key, "/")
		if !slices.Contains([]string{"stoke", "app.kubernetes.io", "kubectl.kubernetes.io", "argocd.argoproj.io", FunctionLabel}, prefix) {
			kept[key] = value
		}
	}
	return kept
}

// A record is the metadata that says which version a pod was given.
type record struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func recordOf(version *v1.FunctionVersion) record {
	return record{
		Labels:      map[string]string{FunctionLabel: version.Spec.FunctionName},
		Annotations: map[string]string{VersionAnnotation: version.Name, VersionUIDAnnotation: string(version.UID)},
	}
}

// complete adds what no setting may change, the fetcher last of all, and returns
// that one's configuration.
func (t *Template) complete(pod *corev1.Pod, env *v1.Environment) sidecar.Config {
	spec, runtime := &pod.Spec, &pod.Spec.Containers[0]
	t.restrain(spec)
	runtime.Lifecycle = cmp.Or(runtime.Lifecycle, &corev1.Lifecycle{})
	if runtime.Lifecycle.PreStop == nil && *spec.TerminationGracePeriodSeconds > 0 {
		// Routers hear of an eviction in this time, and send no more.
		runtime.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 1}}
	}
	variables := pool.PathVariables(func(dir string) string { return "/" + dir })
	maps.Copy(variables, t.Variables(pod.Namespace))
	runtime.Env = slices.DeleteFunc(runtime.Env, func(v corev1.EnvVar) bool { return variables[v.Name] != "" })
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		runtime.Env = append(runtime.Env, corev1.EnvVar{Name: name, Value: variables[name]})
	}
	if t.builtIn(env) {
		tellMemoryLimit(runtime, runtimes.ForImage(env.Spec.Runtime.Image))
	}

	fetcher := t.ownContainer(fetcherName)
	config, port := sidecar.Config{Pool: t.Key.Public(), BuiltIn: t.builtIn(env)}, runtimePort
	if env.Name != "" {
		share(spec, &fetcher, codeVolume, corev1.StorageMediumDefault)
		share(spec, &fetcher, binding.SecretsDir, corev1.StorageMediumMemory)
		share(spec, &fetcher, binding.ConfigsDir, corev1.StorageMediumDefault)
		if config.BuiltIn {
			protectCode(runtime)
		} else {
			config.Events = "127.0.0.1:8000"
		}
	} else if len(runtime.Ports) > 0 {
		port = int(runtime.Ports[0].ContainerPort)
	}
	config.Runtime = "127.0.0.1:" + strconv.Itoa(port)
	pod.Annotations[portAnnotation], pod.Annotations[RuntimeAnnotation] = strconv.Itoa(port), runtime.Name
	if limit := runtime.Resources.Limits.Cpu(); !limit.IsZero() {
		pod.Annotations[cpuLimitAnnotation] = strconv.FormatInt(limit.MilliValue(), 10)
	}
	spec.Containers = append(spec.Containers, fetcher)
	return config
}

// tellMemoryLimit gives a built-in runtime's container the variable that states its memory limit, if it needs one.
func tellMemoryLimit(container *corev1.Container, builtIn *runtimes.Runtime) {
	limit := container.Resources.Limits.Memory().Value()
	if builtIn == nil || builtIn.Memory == nil || limit == 0 {
		return
	}
	name, variables := builtIn.Memory.Variable, kind.Literals(container.Env)
	builtIn.Memory.Apply(variables, limit)
	switch i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); {
	case i < 0:
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: variables[name]})
	case container.Env[i].ValueFrom == nil:
		container.Env[i].Value = variables[name]
	}
}

// restrain sets what runtimes' pods and builders' have in common.
func (t *Template) restrain(spec *corev1.PodSpec) {
	runtime := &spec.Containers[0]
	// A runtime that started again would have lost its code, and kept its address.
	spec.RestartPolicy, runtime.RestartPolicy, runtime.RestartPolicyRules = corev1.RestartPolicyNever, nil, nil
	if accountOf(spec) == defaultAccount && spec.AutomountServiceAccountToken == nil {
		spec.AutomountServiceAccountToken = new(false)
	}
	runtime.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	for _, name := range t.PullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(spec.ImagePullSecrets, secret) {
			spec.ImagePullSecrets = append(spec.ImagePullSecrets, secret)
		}
	}
}

// ownContainer returns one of the fetcher's image.
func (t *Template) ownContainer(name string) corev1.Container {
	c := corev1.Container{
		Name: name, Image: t.FetcherImage, ImagePullPolicy: t.PullPolicy, SecurityContext: confined(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		Resources:                t.FetcherResources,
	}
	c.SecurityContext.RunAsUser, c.SecurityContext.ReadOnlyRootFilesystem = new(int64(nobody)), new(true)
	return c
}

// share gives the fetcher a directory at the root, and the runtime too, unless its
// podspec has put something else there.
func share(spec *corev1.PodSpec, fetcher *corev1.Container, dir string, medium corev1.StorageMedium) {
	mount, runtime := corev1.VolumeMount{Name: dir, MountPath: "/" + dir}, &spec.Containers[0]
	if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == dir }) {
		mount.Name = ownPrefix + dir
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}})
	fetcher.VolumeMounts = append(fetcher.VolumeMounts, mount)
	if !slices.ContainsFunc(runtime.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath }) {
		runtime.VolumeMounts = append(runtime.VolumeMounts, mount)
	}
}

// protectCode makes a runtime's code read-only, as on one machine. What a function wrote there would seem to last, and go with the pod.
func protectCode(runtime *corev1.Container) {
	for i, mount := range runtime.VolumeMounts {
		if mount.MountPath == "/"+codeVolume {
			runtime.VolumeMounts[i].ReadOnly = true
		}
	}
}

// confined is what the restricted Pod Security level asks of a container.
func confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}
