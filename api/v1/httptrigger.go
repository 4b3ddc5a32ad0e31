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

// HTTPTrigger is a route: the requests that a function answers.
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

// HTTPTriggerSpec describes a route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type HTTPTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// RelativeURL is a path, in which {name} matches one segment and
	// {name:regexp} whatever the expression does. The function sees "/".
	RelativeURL string `json:"relativeurl,omitempty"`
	// Prefix matches a path and all below it, and wins over RelativeURL. The
	// function sees the remainder, or with KeepPrefix the whole path.
	Prefix     string `json:"prefix,omitempty"`
	KeepPrefix bool   `json:"keepPrefix,omitempty"`
	// Methods that the route takes: all, if there are none. GET implies HEAD.
	Methods []string `json:"methods,omitempty"`
	// Method is added to Methods.
	Method string `json:"method,omitempty"`
	// Host, if set, must be the request's. Without a port it matches any port.
	Host string      `json:"host,omitempty"`
	CORS *CORSConfig `json:"corsConfig,omitempty"`
	// RequireToken refuses a request without a bearer token that may call this namespace's functions.
	RequireToken bool `json:"requireToken,omitempty"`

	// InvocationMode is sync, async, or either to let each client choose. The default is
	// either on a route that requires a token, and otherwise sync.
	InvocationMode string `json:"invocationMode,omitempty"`

	// CreateIngress keeps a Kubernetes Ingress for the route, as IngressConfig describes.
	CreateIngress bool          `json:"createingress,omitempty"`
	IngressConfig IngressConfig `json:"ingressconfig,omitzero"`
	// RouteConfig keeps an Ingress or a Gateway API HTTPRoute, and wins over CreateIngress.
	RouteConfig *RouteConfig `json:"routeConfig,omitempty"`
}

// Invocation modes.
const (
	// InvokeAsync stores each request, and answers 202 before the function has run.
	InvokeAsync = "async"
	// InvokeSync refuses requests that ask for that. It is Stoke's addition.
	InvokeSync = "sync"
	// InvokeEither lets each client choose, by a header. It is Stoke's addition.
	InvokeEither = "either"
)

// CORSConfig lets pages of other origins call a route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type CORSConfig struct {
	AllowOrigins     []string `json:"allowOrigins,omitempty"`
	AllowMethods     []string `json:"allowMethods,omitempty"`
	AllowHeaders     []string `json:"allowHeaders,omitempty"`
	ExposeHeaders    []string `json:"exposeHeaders,omitempty"`
	AllowCredentials bool     `json:"allowCredentials,omitempty"`
	// MaxAge is how long a browser may keep a preflight's answer, such as "10m".
	MaxAge string `json:"maxAge,omitempty"`
}

// HTTPTriggerStatus says whether a route is served.
//
// +kubebuilder:pruning:PreserveUnknownFields
type HTTPTriggerStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (t *HTTPTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *HTTPTrigger) Default() {
	s := &t.Spec
	s.FunctionReference.setDefaults()
	for _, path := range []*string{&s.RelativeURL, &s.Prefix} {
		if *path != "" && !strings.HasPrefix(*path, "/") {
			*path = "/" + *path
		}
	}
	if s.RouteConfig != nil {
		s.RouteConfig.setDefaults()
	}
	s.Host, s.InvocationMode = strings.ToLower(s.Host), strings.ToLower(s.InvocationMode)
	s.Method = strings.ToUpper(s.Method)
	for i, method := range s.Methods {
		s.Methods[i] = strings.ToUpper(method)
	}
}

// Mode returns the route's InvocationMode, or the default if that is not set.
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
	p := checkMeta(&t.ObjectMeta, dottedName)
	s := &t.Spec
	p.functionReference(specPath.Child("functionref"), &s.FunctionReference)
	switch {
	case s.Prefix != "":
		if _, err := pathpattern.Prefix(s.Prefix); err != nil {
			p.invalid(specPath.Child("prefix"), s.Prefix, err.Error())
		}
	case s.RelativeURL != "":
		if _, err := pathpattern.Template(s.RelativeURL); err != nil {
			p.invalid(specPath.Child("relativeurl"), s.RelativeURL, err.Error())
		}
	default:
		p = append(p, field.Required(specPath.Child("relativeurl"), "a route needs a relativeurl or a prefix"))
	}
	for i, method := range s.Methods {
		p.oneOf(specPath.Child("methods").Index(i), method, httpMethods...)
	}
	if s.Method != "" {
		p.oneOf(specPath.Child("method"), s.Method, httpMethods...)
	}
	if s.Host != "" && !hostAndPort.MatchString(s.Host) {
		p.invalid(specPath.Child("host"), s.Host, "must be a host name, with or without a port")
	}
	if s.InvocationMode != "" {
		p.oneOf(specPath.Child("invocationMode"), s.InvocationMode, InvokeSync, InvokeAsync, InvokeEither)
	}
	if s.CORS != nil {
		p.cors(specPath.Child("corsConfig"), s.CORS)
	}
	if s.RouteConfig != nil {
		p.routeConfig(specPath.Child("routeConfig"), s.RouteConfig)
	}
	return field.ErrorList(p)
}

func (p *problems) cors(path *field.Path, c *CORSConfig) {
	if c.AllowCredentials && slices.Contains(c.AllowOrigins, "*") {
		p.invalid(path.Child("allowOrigins"), "*", "cannot be combined with allowCredentials: name the origins")
	}
	if age, err := time.ParseDuration(c.MaxAge); c.MaxAge != "" && (err != nil || age < 0) {
		p.invalid(path.Child("maxAge"), c.MaxAge, "must be a duration such as 10m")
	}
}
