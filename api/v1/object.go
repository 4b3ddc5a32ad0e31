package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The API group and version of every resource in this package but [Secret] and [ConfigMap].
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

	// Default fills in what the object leaves out. Set the namespace first.
	Default()
	// Validate lists what is wrong with a defaulted object.
	Validate() field.ErrorList
	// GetConditions returns the conditions in the object's status.
	GetConditions() []metav1.Condition
}

// Reference names another object, which must be in the referrer's namespace.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Reference struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Condition types.
const (
	// ConditionReady is true when the object is in effect, as of the
	// condition's observedGeneration, on every router. It is Unknown while work
	// is under way, and False when something must change first.
	ConditionReady = "Ready"
	// ConditionHealthy is False on a function whose serving version last failed
	// to load, last lost an instance, or is slow to get one.
	ConditionHealthy = "Healthy"
	// ConditionAdmitted is true on a route that takes no requests from another.
	ConditionAdmitted = "Admitted"
	// ConditionExposed is true on a route whose Ingress or HTTPRoute is in step with it.
	ConditionExposed = "Exposed"
)

// Reasons that conditions give.
const (
	ReasonReady       = "Ready"
	ReasonProgressing = "Progressing"
	// ReasonCanary is for a function that is ready, and whose new version is taking over in steps.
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
	// ReasonValueNotFound is for a Secret, a ConfigMap or a key that is missing or unusable.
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
	// ReasonSourceFailed is for a trigger that cannot read its broker, or the objects that it watches.
	ReasonSourceFailed = "SourceFailed"
)
