package v1

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// IngressConfig describes the Kubernetes Ingress that is created for a route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type IngressConfig struct {
	// Annotations are added to the Ingress.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Path is the path of the Ingress's rule. The default is the route's path.
	Path string `json:"path,omitempty"`
	// Host is the host of the Ingress's rule. The default is the route's host. The value "*" matches any host.
	Host string `json:"host,omitempty"`
	// TLS is the name of the Secret that holds the Ingress's certificate. The Secret must be in the namespace where
	// Stoke is installed.
	TLS string `json:"tls,omitempty"`
}

// Providers of a [RouteConfig].
const (
	ProviderIngress = "ingress"
	ProviderGateway = "gateway"
)

// RouteConfig describes the Ingress or Gateway API HTTPRoute through which requests from outside a cluster reach a
// route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type RouteConfig struct {
	// Provider is ingress to create an Ingress, or gateway to create an HTTPRoute. The default is gateway if the
	// gateway field is set, and ingress otherwise.
	Provider string `json:"provider,omitempty"`
	// Hostnames are the hosts that the Ingress or HTTPRoute matches. The default is the route's host.
	Hostnames []string `json:"hostnames,omitempty"`
	// Path is the path that the Ingress or HTTPRoute matches. The default is the route's path.
	Path string `json:"path,omitempty"`
	// Annotations are added to the Ingress or HTTPRoute.
	Annotations map[string]string `json:"annotations,omitempty"`
	// TLS is the name of the Secret that holds the Ingress's certificate. It does not apply to the gateway provider,
	// because a Gateway has its own certificates.
	TLS string `json:"tls,omitempty"`
	// Gateway names the Gateways that the HTTPRoute attaches to. The gateway provider requires it.
	Gateway *GatewayConfig `json:"gateway,omitempty"`
}

// GatewayConfig names the Gateways that an HTTPRoute attaches to.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GatewayConfig struct {
	// ParentRefs lists the Gateways that the HTTPRoute attaches to.
	ParentRefs []GatewayParent `json:"parentRefs,omitempty"`
}

// GatewayParent names a Gateway, and optionally one of the Gateway's listeners.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GatewayParent struct {
	// Name is the name of the Gateway.
	Name string `json:"name"`
	// Namespace is the namespace of the Gateway. The default is the namespace where Stoke is installed.
	Namespace string `json:"namespace,omitempty"`
	// SectionName, if set, selects the Gateway's listener with this name.
	SectionName string `json:"sectionName,omitempty"`
	// Port, if set, selects the Gateway's listeners on this port.
	Port int `json:"port,omitempty"`
}

func (c *RouteConfig) setDefaults() {
	c.Provider = strings.ToLower(c.Provider)
	if c.Gateway != nil {
		setDefault(&c.Provider, ProviderGateway)
	}
	setDefault(&c.Provider, ProviderIngress)
}

func (p *problems) checkRouteConfig(path *field.Path, config *RouteConfig) {
	p.checkOneOf(path.Child("provider"), config.Provider, ProviderIngress, ProviderGateway)
	if config.Provider != ProviderGateway {
		return
	}
	path = path.Child("gateway", "parentRefs")
	if config.Gateway == nil || len(config.Gateway.ParentRefs) == 0 {
		*p = append(*p, field.Required(path, "name the Gateway that the route attaches to"))
		return
	}
	for i, parent := range config.Gateway.ParentRefs {
		p.checkRequired(path.Index(i).Child("name"), parent.Name)
	}
}
