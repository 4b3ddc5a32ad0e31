package v1

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// IngressConfig describes the Kubernetes Ingress for a route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type IngressConfig struct {
	Annotations map[string]string `json:"annotations,omitempty"`
	// Path and Host are the route's by default. The host "*" is any.
	Path string `json:"path,omitempty"`
	Host string `json:"host,omitempty"`
	// TLS names the Secret with the certificate, in Stoke's own namespace.
	TLS string `json:"tls,omitempty"`
}

// Providers of a [RouteConfig].
const (
	ProviderIngress = "ingress"
	ProviderGateway = "gateway"
)

// RouteConfig describes how requests from outside a cluster reach a route.
//
// +kubebuilder:pruning:PreserveUnknownFields
type RouteConfig struct {
	// Provider is ingress or gateway. The default is gateway if Gateway is set.
	Provider string `json:"provider,omitempty"`
	// Hostnames and Path are the route's by default.
	Hostnames   []string          `json:"hostnames,omitempty"`
	Path        string            `json:"path,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// TLS names the Secret with an Ingress's certificate. A Gateway has its own.
	TLS     string         `json:"tls,omitempty"`
	Gateway *GatewayConfig `json:"gateway,omitempty"`
}

// GatewayConfig says which Gateways an HTTPRoute attaches to.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GatewayConfig struct {
	ParentRefs []GatewayParent `json:"parentRefs,omitempty"`
}

// GatewayParent names a Gateway, which is in Stoke's own namespace by default,
// and optionally one of its listeners.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GatewayParent struct {
	Name        string `json:"name"`
	Namespace   string `json:"namespace,omitempty"`
	SectionName string `json:"sectionName,omitempty"`
	Port        int    `json:"port,omitempty"`
}

func (c *RouteConfig) setDefaults() {
	c.Provider = strings.ToLower(c.Provider)
	if c.Gateway != nil {
		fill(&c.Provider, ProviderGateway)
	}
	fill(&c.Provider, ProviderIngress)
}

func (p *problems) routeConfig(path *field.Path, c *RouteConfig) {
	p.oneOf(path.Child("provider"), c.Provider, ProviderIngress, ProviderGateway)
	if c.Provider != ProviderGateway {
		return
	}
	path = path.Child("gateway", "parentRefs")
	if c.Gateway == nil || len(c.Gateway.ParentRefs) == 0 {
		*p = append(*p, field.Required(path, "name the Gateway that the route attaches to"))
		return
	}
	for i, parent := range c.Gateway.ParentRefs {
		p.required(path.Index(i).Child("name"), parent.Name)
	}
}
