package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The API group and version of every resource in this package except [Secret] and [ConfigMap].
const (
	Group      = "fission.io"
	APIVersion = Group + "/v1"
)

// Object is a resource of any kind.
//
// +kubebuilder:object:generate=false
type Object interface {
	metav1.Object
	runtime.Object

	// Default sets each unset field to its default value. The object's namespace must be set before Default is called.
	Default()
	// Validate returns an error for each invalid field. Default must be called before Validate.
	Validate() field.ErrorList
	// GetConditions returns the conditions in the object's status.
	GetConditions() []metav1.Condition
}

// Reference names another object in the same namespace.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Reference struct {
	// Namespace must be the namespace of the object that holds this reference, which is the default.
	Namespace string `json:"namespace,omitempty"`
	// Name is the name of the object that is referred to.
	Name string `json:"name"`
}

// Condition types.
const (
	// ConditionReady is True when the object's spec, as of the condition's observedGeneration, is in effect on every
	// router. It is Unknown while the server is still working on the object. It is False when the object cannot become
	// ready until something changes.
	ConditionReady = "Ready"
	// ConditionHealthy is set on functions. It is False if the serving version's latest instance failed to load, ended
	// unexpectedly, or is slow to start.
	ConditionHealthy = "Healthy"
	// ConditionDeadLetterRoom is set on a function, as False, while its failed events stay queued for lack of room for dead letters.
	ConditionDeadLetterRoom = "DeadLetterRoom"
	// ConditionAdmitted is set on routes. It is True if the route does not conflict with an older route.
	ConditionAdmitted = "Admitted"
	// ConditionCertificate is set on routes that have a host, if the server has TLS. It is True if the host has a valid certificate.
	ConditionCertificate = "Certificate"
	// ConditionExposed is set on routes. It is True if the route's Kubernetes Ingress or HTTPRoute is up to date.
	ConditionExposed = "Exposed"
	// ConditionValidated is set on workflows. It is True if the spec is valid.
	ConditionValidated = "Validated"
	// ConditionAccepted is set on workflow runs. It is True once the run has started.
	ConditionAccepted = "Accepted"
)

// The values of a condition's Reason field.
const (
	ReasonReady       = "Ready"
	ReasonProgressing = "Progressing"
	// ReasonCanary means that a function is ready, and that a canary is moving its calls to a new version.
	ReasonCanary      = "Canary"
	ReasonInvalid     = "Invalid"
	ReasonUnsupported = "Unsupported"

	ReasonEnvironmentNotFound = "EnvironmentNotFound"
	ReasonEnvironmentNotReady = "EnvironmentNotReady"
	ReasonPackageNotFound     = "PackageNotFound"
	ReasonPackageNotReady     = "PackageNotReady"
	ReasonFunctionNotFound    = "FunctionNotFound"
	ReasonFunctionNotReady    = "FunctionNotReady"
	ReasonVersionNotFound     = "VersionNotFound"
	ReasonRouteNotFound       = "RouteNotFound"
	ReasonWorkflowNotFound    = "WorkflowNotFound"
	// ReasonHistoryNotFound means that a workflow run was started by another server, and that its history is not here.
	ReasonHistoryNotFound = "HistoryNotFound"
	// ReasonValueNotFound means that a Secret, a ConfigMap or one of their keys is missing or cannot be used.
	ReasonValueNotFound = "ValueNotFound"

	ReasonRuntimeFailed  = "RuntimeFailed"
	ReasonFetchFailed    = "FetchFailed"
	ReasonBuildFailed    = "BuildFailed"
	ReasonLoadFailed     = "LoadFailed"
	ReasonCanaryFailed   = "CanaryFailed"
	ReasonStartDelayed   = "StartDelayed"
	ReasonInstanceFailed = "InstanceFailed"
	ReasonRouteConflict  = "RouteConflict"
	ReasonExposeFailed   = "ExposeFailed"
	ReasonNoCertificate  = "NoCertificate"
	// ReasonRenewalFailed means that a certificate is still valid, but that the last attempt to renew it failed.
	ReasonRenewalFailed = "RenewalFailed"
	// ReasonDeadLettersFull means that the allowance for dead letters has been used up.
	ReasonDeadLettersFull = "DeadLettersFull"
	// ReasonSourceFailed means that a trigger cannot read from its broker, or cannot read the objects that it watches.
	ReasonSourceFailed = "SourceFailed"

	// ReasonCancelled means that a user, or a later release, ended a release before it took effect.
	ReasonCancelled = "Cancelled"
	// ReasonConflict means that a release and another writer changed the same field, or that an object has another owner.
	ReasonConflict = "Conflict"
	// ReasonRefused means that a token, or the store, did not allow one of a release's changes.
	ReasonRefused = "Refused"
)
