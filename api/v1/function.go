package v1

import (
	"cmp"
	"io/fs"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Function is an entry point in a package, and how to run it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=fn
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environment.name`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Function struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   FunctionSpec   `json:"spec"`
	Status FunctionStatus `json:"status,omitzero"`
}

// FunctionSpec describes a function. The scaling settings (Concurrency,
// RequestsPerPod, RetainPods, IdleTimeout, ProvisionedConcurrency and the bounds in
// InvokeStrategy), Invocation, Versioning and AllowLocal apply at once; any other change makes a new [FunctionVersion].
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionSpec struct {
	Environment    Reference       `json:"environment,omitzero"`
	Package        FunctionPackage `json:"package,omitzero"`
	InvokeStrategy InvokeStrategy  `json:"InvokeStrategy,omitzero"`

	// FunctionTimeout bounds, in seconds, the wait for the response's headers,
	// and then the silence between its bytes. The default is 60.
	// +kubebuilder:default=60
	FunctionTimeout int `json:"functionTimeout,omitempty"`
	// IdleTimeout is how many seconds an unused instance lives. The default is 120.
	IdleTimeout *int `json:"idletimeout,omitempty"`
	// Concurrency is the most instances that a version may have. The default is 500.
	// +kubebuilder:default=500
	Concurrency int `json:"concurrency,omitempty"`
	// RequestsPerPod is how many requests an instance takes at once. The default is 1.
	// +kubebuilder:default=1
	RequestsPerPod int `json:"requestsPerPod,omitempty"`
	// RetainPods is how many instances are kept however long they are idle.
	RetainPods int `json:"retainPods,omitempty"`
	// OnceOnly gives every request an instance of its own.
	OnceOnly bool `json:"onceOnly,omitempty"`
	// Streaming replaces FunctionTimeout with limits that suit long responses.
	Streaming *Streaming `json:"streaming,omitempty"`

	Invocation             *InvocationConfig       `json:"invocation,omitempty"`
	ProvisionedConcurrency *ProvisionedConcurrency `json:"provisionedConcurrency,omitempty"`
	Versioning             *Versioning             `json:"versioning,omitempty"`
	// AllowLocal lists the services on the server's own machine that the function may connect to.
	// Only a token with no limit can add one. It has no effect on Kubernetes.
	AllowLocal []LocalService `json:"allowLocal,omitempty"`

	Env        []corev1.EnvVar             `json:"env,omitempty"`
	EnvFrom    []corev1.EnvFromSource      `json:"envFrom,omitempty"`
	Secrets    []Mount                     `json:"secrets,omitempty"`
	ConfigMaps []Mount                     `json:"configmaps,omitempty"`
	Resources  corev1.ResourceRequirements `json:"resources,omitzero"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// FunctionPackage is a function's code.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionPackage struct {
	PackageRef PackageRef `json:"packageref"`
	// FunctionName is the entry point, in the form that the runtime takes.
	FunctionName string `json:"functionName,omitempty"`
}

// PackageRef names a package. A function follows the package's current
// contents, whatever ResourceVersion says.
//
// +kubebuilder:pruning:PreserveUnknownFields
type PackageRef struct {
	Reference       `json:",inline"`
	ResourceVersion string `json:"resourceversion,omitempty"`
}

// Mount names a Secret or ConfigMap whose keys a function reads as files.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Mount struct {
	Reference `json:",inline"`
	// MountPath is where they are, below /secrets or /configs. The default is NAMESPACE/NAME.
	MountPath string `json:"mountPath,omitempty"`
}

// InvokeStrategy holds a function's executor and its bounds.
//
// +kubebuilder:pruning:PreserveUnknownFields
type InvokeStrategy struct {
	StrategyType      string            `json:"StrategyType,omitempty"`
	ExecutionStrategy ExecutionStrategy `json:"ExecutionStrategy,omitzero"`
}

// Executor types.
const (
	ExecutorPoolManager   = "poolmgr"
	ExecutorNewDeployment = "newdeploy"
	ExecutorContainer     = "container"
)

// ExecutionStrategy bounds a function's instances.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ExecutionStrategy struct {
	// ExecutorType is poolmgr (the default), newdeploy or container.
	// +kubebuilder:default=poolmgr
	ExecutorType string `json:"ExecutorType,omitempty"`
	// MinScale is how many instances are kept loaded, used or not.
	MinScale int `json:"MinScale,omitempty"`
	// MaxScale, if set, bounds the instances as Concurrency does.
	MaxScale int `json:"MaxScale,omitempty"`
	// SpecializationTimeout bounds, in seconds, a load and a request's wait for
	// an instance. The default is 120.
	// +kubebuilder:default=120
	SpecializationTimeout int `json:"SpecializationTimeout,omitempty"`

	TargetCPUPercent int `json:"TargetCPUPercent,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Metrics []autoscalingv2.MetricSpec `json:"hpaMetrics,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"hpaBehavior,omitempty"`
}

// Streaming limits a long response. Every response is streamed, with or without it.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Streaming struct {
	// Protocol is auto (the default), sse, chunked or websocket.
	Protocol string `json:"protocol,omitempty"`
	// IdleTimeoutSeconds bounds the silence between bytes. The default is 60.
	IdleTimeoutSeconds int `json:"idleTimeoutSeconds,omitempty"`
	// MaxDurationSeconds, if set, bounds the whole response.
	MaxDurationSeconds int `json:"maxDurationSeconds,omitempty"`
}

// FunctionStatus says which version of a function serves, and why.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionStatus struct {
	// Version names the FunctionVersion that serves.
	Version string `json:"version,omitempty"`
	// LatestVersion names the version that the spec asks for. It differs from
	// Version during a trial load or a canary, and after one that failed.
	LatestVersion string `json:"latestVersion,omitempty"`
	// Canary is set while a new version takes some of the calls, and after it was rolled back.
	Canary *VersionCanaryStatus `json:"canary,omitempty"`
	// The generations of the package and the environment that the Ready
	// condition takes into account.
	ObservedPackageGeneration     int64 `json:"observedPackageGeneration,omitempty"`
	ObservedEnvironmentGeneration int64 `json:"observedEnvironmentGeneration,omitempty"`
	// ObservedPackageDigest is that package's contentHash, which a build changes within a generation.
	ObservedPackageDigest string `json:"observedPackageDigest,omitempty"`
	// ObservedValues are the resource versions of the Secrets and ConfigMaps that the
	// condition takes into account, by KIND/NAME.
	ObservedValues map[string]string `json:"observedValues,omitempty"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (f *Function) GetConditions() []metav1.Condition { return f.Status.Conditions }

// Default implements [Object].
func (f *Function) Default() { f.Spec.setDefaults(f.Namespace) }

func (s *FunctionSpec) setDefaults(namespace string) {
	execution := &s.InvokeStrategy.ExecutionStrategy
	fill(&s.InvokeStrategy.StrategyType, "execution")
	fill(&execution.ExecutorType, ExecutorPoolManager)
	fill(&execution.SpecializationTimeout, 120)
	fill(&s.FunctionTimeout, 60)
	fill(&s.Concurrency, 500)
	fill(&s.RequestsPerPod, 1)
	if execution.ExecutorType == ExecutorContainer {
		fill(&s.IdleTimeout, new(60))
	} else {
		fill(&s.IdleTimeout, new(120))
		fill(&s.Environment.Namespace, namespace)
		fill(&s.Package.PackageRef.Namespace, namespace)
	}
	for i := range s.Secrets {
		fill(&s.Secrets[i].Namespace, namespace)
	}
	for i := range s.ConfigMaps {
		fill(&s.ConfigMaps[i].Namespace, namespace)
	}
	if s.Invocation != nil {
		s.Invocation.Default()
	}
	if s.Versioning != nil {
		s.Versioning.Default()
	}
	if s.Streaming != nil {
		fill(&s.Streaming.Protocol, "auto")
		fill(&s.Streaming.IdleTimeoutSeconds, 60)
	}
}

// Validate implements [Object].
func (f *Function) Validate() field.ErrorList {
	p := checkMeta(&f.ObjectMeta, shortName)
	p.functionSpec(specPath, &f.Spec, f.Namespace)
	return field.ErrorList(p)
}

func (p *problems) functionSpec(path *field.Path, s *FunctionSpec, namespace string) {
	if s.InvokeStrategy.ExecutionStrategy.ExecutorType != ExecutorContainer {
		p.reference(path.Child("environment"), s.Environment, namespace)
		p.reference(path.Child("package", "packageref"), s.Package.PackageRef.Reference, namespace)
	} else if s.PodSpec == nil {
		*p = append(*p, field.Required(path.Child("podspec"), "a container function names its image here"))
	}
	p.scaling(path, s)
	p.seconds(path.Child("functionTimeout"), s.FunctionTimeout)
	p.mounts(path.Child("secrets"), s.Secrets, namespace)
	p.mounts(path.Child("configmaps"), s.ConfigMaps, namespace)
	p.variables(path, s)
	for i, service := range s.AllowLocal {
		if _, _, err := service.Split(); err != nil {
			p.invalid(path.Child("allowLocal").Index(i), service, err.Error())
		}
	}
	if s.Invocation != nil {
		p.invocation(path.Child("invocation"), s.Invocation)
	}
	if s.Versioning != nil {
		p.versioning(path.Child("versioning"), s.Versioning)
	}
	if s.Streaming != nil {
		p.oneOf(path.Child("streaming", "protocol"), s.Streaming.Protocol, "auto", "sse", "chunked", "websocket")
		p.seconds(path.Child("streaming", "idleTimeoutSeconds"), s.Streaming.IdleTimeoutSeconds)
		p.seconds(path.Child("streaming", "maxDurationSeconds"), s.Streaming.MaxDurationSeconds)
	}
}

func (p *problems) mounts(path *field.Path, mounts []Mount, namespace string) {
	for i, m := range mounts {
		p.reference(path.Index(i), m.Reference, namespace)
		if m.MountPath != "" && !fs.ValidPath(strings.Trim(m.MountPath, "/")) {
			p.invalid(path.Index(i).Child("mountPath"), m.MountPath, "must be a path below /secrets or /configs, without '..'")
		}
	}
}

func (p *problems) variables(path *field.Path, s *FunctionSpec) {
	for i, v := range s.Env {
		if v.Name == "" || strings.ContainsAny(v.Name, "=\x00") || strings.ContainsRune(v.Value, 0) {
			p.invalid(path.Child("env").Index(i), v.Name, "a variable needs a name without '=', and cannot hold a NUL")
		}
	}
	for i, from := range s.EnvFrom {
		if (from.SecretRef == nil) == (from.ConfigMapRef == nil) || strings.ContainsAny(from.Prefix, "=\x00") {
			p.invalid(path.Child("envFrom").Index(i), from.Prefix, "needs either a secretRef or a configMapRef, and a prefix without '='")
		}
	}
}

func (p *problems) scaling(path *field.Path, s *FunctionSpec) {
	p.notNegative(path.Child("concurrency"), s.Concurrency)
	p.notNegative(path.Child("requestsPerPod"), s.RequestsPerPod)
	p.notNegative(path.Child("retainPods"), s.RetainPods)
	if s.IdleTimeout != nil {
		p.seconds(path.Child("idletimeout"), *s.IdleTimeout)
	}

	if s.ProvisionedConcurrency != nil {
		most := min(s.Concurrency, cmp.Or(s.InvokeStrategy.ExecutionStrategy.MaxScale, s.Concurrency))
		p.between(path.Child("provisionedConcurrency", "target"), s.ProvisionedConcurrency.Target, 0, most)
	}

	p.oneOf(path.Child("InvokeStrategy", "StrategyType"), s.InvokeStrategy.StrategyType, "execution")
	e, path := &s.InvokeStrategy.ExecutionStrategy, path.Child("InvokeStrategy", "ExecutionStrategy")
	p.oneOf(path.Child("ExecutorType"), e.ExecutorType, ExecutorPoolManager, ExecutorNewDeployment, ExecutorContainer)
	p.notNegative(path.Child("MinScale"), e.MinScale)
	p.notNegative(path.Child("MaxScale"), e.MaxScale)
	p.seconds(path.Child("SpecializationTimeout"), e.SpecializationTimeout)
	if e.MaxScale > 0 && e.MinScale > e.MaxScale {
		p.invalid(path.Child("MinScale"), e.MinScale, "must not exceed MaxScale")
	}
	if s.Concurrency > 0 && e.MinScale > s.Concurrency {
		p.invalid(path.Child("MinScale"), e.MinScale, "must not exceed concurrency")
	}
}
