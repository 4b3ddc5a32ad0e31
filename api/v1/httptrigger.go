package v1

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stokefn/stoke/internal/resource/pathpattern"
)

// HTTPTrigger is a route, which sends HTTP requests that match a host, a path and a method to a function.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=ht
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.spec.relativeurl`
// +kubebuilder:printcolumn:name=Prefix,type=string,JSONPath=`.spec.prefix`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type HTTPTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   HTTPTriggerSpec   `json:"spec"`
	Status HTTPTriggerStatus `json:"status,omitzero"`
}

// HTTPTriggerSpec describes the requests that a route matches, and the function that handles them.
//
// +kubebuilder:pruning:PreserveUnknownFields
type HTTPTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// RelativeURL is the path that the route matches. In it, {name} matches any one path segment, and {name:regexp}
	// matches the text that the regular expression matches. The function sees the request's path as "/".
	RelativeURL string `json:"relativeurl,omitempty"`
	// Prefix makes the route match this path and every path below it. If it is set, relativeurl is ignored. The
	// function sees the part of the request's path that follows the prefix.
	Prefix string `json:"prefix,omitempty"`
	// KeepPrefix, if true, passes the request's whole path to the function, including the prefix.
	KeepPrefix bool `json:"keepPrefix,omitempty"`
	// Methods lists the HTTP methods that the route matches. GET also matches HEAD. A route with no methods matches
	// all methods.
	Methods []string `json:"methods,omitempty"`
	// Method is one more HTTP method that the route matches, in addition to the list in methods.
	Method string `json:"method,omitempty"`
	// Host, if set, limits the route to requests for this host. A host without a port matches any port.
	Host string `json:"host,omitempty"`
	// CORS lets web pages from other origins call the route.
	CORS *CORSConfig `json:"corsConfig,omitempty"`
	// RequireToken, if true, rejects a request unless it has a bearer token that may call functions in the route's
	// namespace.
	RequireToken bool `json:"requireToken,omitempty"`
	// RateLimit, such as "10/m", limits the requests of each token, or of each client address if the route requires no
	// token. The unit is s, m or h. A client may send the whole count at once. Each router counts separately.
	RateLimit Rate `json:"rateLimit,omitempty"`

	// InvocationMode is sync, async or either. With sync, the client waits for the function's response. With async,
	// the request is queued and the client gets 202 at once. With either, the client chooses with the
	// X-Fission-Invoke-Mode header. The default is either if requireToken is true, and sync otherwise.
	InvocationMode string `json:"invocationMode,omitempty"`

	// CreateIngress, if true, creates a Kubernetes Ingress for the route and keeps it up to date.
	CreateIngress bool `json:"createingress,omitempty"`
	// IngressConfig describes the Ingress that createingress creates.
	IngressConfig IngressConfig `json:"ingressconfig,omitzero"`
	// RouteConfig, if set, creates an Ingress or a Gateway API HTTPRoute for the route and keeps it up to date. It
	// takes precedence over createingress.
	RouteConfig *RouteConfig `json:"routeConfig,omitempty"`
}

// Invocation modes.
const (
	// InvokeAsync queues each request, and responds with 202 before the function has run.
	InvokeAsync = "async"
	// InvokeSync calls the function while the client waits, and rejects requests that ask for an asynchronous call.
	// Fission does not have this mode.
	InvokeSync = "sync"
	// InvokeEither lets each client choose with the X-Fission-Invoke-Mode header. Fission does not have this mode.
	InvokeEither = "either"
)

// CORSConfig lets web pages from other origins call a route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CORSConfig struct {
	// AllowOrigins lists the origins that may call the route. The value "*" allows any origin, and cannot be combined
	// with allowCredentials.
	AllowOrigins []string `json:"allowOrigins,omitempty"`
	// AllowMethods lists the HTTP methods that other origins may use. By default any method is allowed.
	AllowMethods []string `json:"allowMethods,omitempty"`
	// AllowHeaders lists the request headers that other origins may send. The value "*" allows any header.
	AllowHeaders []string `json:"allowHeaders,omitempty"`
	// ExposeHeaders lists the response headers that scripts from other origins may read.
	ExposeHeaders []string `json:"exposeHeaders,omitempty"`
	// AllowCredentials, if true, lets browsers send credentials such as cookies with requests from other origins.
	AllowCredentials bool `json:"allowCredentials,omitempty"`
	// MaxAge is how long a browser may cache the response to a preflight request, such as "10m".
	MaxAge string `json:"maxAge,omitempty"`
}

// HTTPTriggerStatus shows whether a route is being served.
//
// +kubebuilder:pruning:PreserveUnknownFields
type HTTPTriggerStatus struct {
	// Conditions are Ready, Admitted, Certificate and Exposed. Ready is true when the route is in effect. Admitted is
	// false if the route conflicts with an older route. Certificate describes the TLS certificate for the route's
	// host, or says why there is none. Exposed is true when the route's Ingress or HTTPRoute is up to date.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (t *HTTPTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *HTTPTrigger) Default() {
	spec := &t.Spec
	spec.FunctionReference.setDefaults()
	for _, path := range []*string{&spec.RelativeURL, &spec.Prefix} {
		if *path != "" && !strings.HasPrefix(*path, "/") {
			*path = "/" + *path
		}
	}
	if spec.RouteConfig != nil {
		spec.RouteConfig.setDefaults()
	}
	spec.Host = strings.ToLower(spec.Host)
	spec.InvocationMode = strings.ToLower(spec.InvocationMode)
	spec.RateLimit = Rate(strings.ToLower(string(spec.RateLimit)))
	spec.Method = strings.ToUpper(spec.Method)
	for i, method := range spec.Methods {
		spec.Methods[i] = strings.ToUpper(method)
	}
}

// Mode returns the route's InvocationMode, or the default mode if InvocationMode is empty.
func (s *HTTPTriggerSpec) Mode() string {
	switch {
	case s.InvocationMode != "":
		return s.InvocationMode
	case s.RequireToken:
		return InvokeEither
	}
	return InvokeSync
}

var (
	httpMethods = []string{
		http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodOptions, http.MethodConnect, http.MethodTrace,
	}
	hostAndPort = regexp.MustCompile(`^([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?$`)
)

// Validate implements [Object].
func (t *HTTPTrigger) Validate() field.ErrorList {
	p := checkMetadata(&t.ObjectMeta, validateDNSSubdomain)
	spec := &t.Spec
	p.checkFunctionReference(specPath.Child("functionref"), &spec.FunctionReference)
	switch {
	case spec.Prefix != "":
		if _, err := pathpattern.Prefix(spec.Prefix); err != nil {
			p.addInvalid(specPath.Child("prefix"), spec.Prefix, err.Error())
		}
	case spec.RelativeURL != "":
		if _, err := pathpattern.Template(spec.RelativeURL); err != nil {
			p.addInvalid(specPath.Child("relativeurl"), spec.RelativeURL, err.Error())
		}
	default:
		p = append(p, field.Required(specPath.Child("relativeurl"), "a route needs a relativeurl or a prefix"))
	}
	for i, method := range spec.Methods {
		p.checkOneOf(specPath.Child("methods").Index(i), method, httpMethods...)
	}
	if spec.Method != "" {
		p.checkOneOf(specPath.Child("method"), spec.Method, httpMethods...)
	}
	if spec.Host != "" && !hostAndPort.MatchString(spec.Host) {
		p.addInvalid(specPath.Child("host"), spec.Host, "must be a host name, with or without a port")
	}
	if spec.InvocationMode != "" {
		p.checkOneOf(specPath.Child("invocationMode"), spec.InvocationMode, InvokeSync, InvokeAsync, InvokeEither)
	}
	if _, _, err := spec.RateLimit.Parse(); spec.RateLimit != "" && err != nil {
		p.addInvalid(specPath.Child("rateLimit"), string(spec.RateLimit), err.Error())
	}
	if spec.CORS != nil {
		p.checkCORS(specPath.Child("corsConfig"), spec.CORS)
	}
	if spec.RouteConfig != nil {
		p.checkRouteConfig(specPath.Child("routeConfig"), spec.RouteConfig)
	}
	return field.ErrorList(p)
}

func (p *problems) checkCORS(path *field.Path, cors *CORSConfig) {
	if cors.AllowCredentials && slices.Contains(cors.AllowOrigins, "*") {
		p.addInvalid(path.Child("allowOrigins"), "*", "cannot be combined with allowCredentials: name the origins")
	}
	if cors.MaxAge == "" {
		return
	}
	if age, err := time.ParseDuration(cors.MaxAge); err != nil || age < 0 {
		p.addInvalid(path.Child("maxAge"), cors.MaxAge, "must be a duration such as 10m")
	}
}
