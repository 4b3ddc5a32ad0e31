package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

var (
	ingresses  = Resource{"networking.k8s.io/v1", "ingresses"}
	httpRoutes = Resource{"gateway.networking.k8s.io/v1", "httproutes"}

	// IngressResources are the two resources that can expose a route outside the cluster: Ingress and HTTPRoute.
	IngressResources = []Resource{ingresses, httpRoutes}
)

const (
	// routeAnnotation is set on an Ingress or HTTPRoute. It holds NAMESPACE/NAME of the route that the object exposes.
	routeAnnotation = "stoke/route"
	routerService   = "stoke-router"
	routerPort      = 80
)

// A jsonObject is a manifest, or part of a manifest, for an API whose Go types this package does not import.
type jsonObject = map[string]any

// IngressSettings holds the operator's settings for exposing routes through Ingresses and HTTPRoutes.
type IngressSettings struct {
	// Class is the ingressClassName of the Ingresses that Stoke creates. If it is empty, the cluster's default applies.
	Class string
	// Annotations lists the annotations that routes may set. Each entry is an exact name, or a prefix followed by "*".
	// A prefix never allows a snippet or server-alias annotation: those must be listed by their exact names.
	Annotations []string
	// SharedHosts lists the hosts that any namespace may use. The entry "*" shares every host.
	SharedHosts []string
	// Namespaces lists the namespaces that the installation serves. If it is empty, all namespaces are served.
	Namespaces []string
}

// dangerousAnnotation matches the annotations that a prefix in [IngressSettings.Annotations] does not allow.
// A snippet is code that the ingress controller runs, and a server alias claims another host.
var dangerousAnnotation = regexp.MustCompile(`(?i)snippet|server-alias`)

// forbiddenAnnotation returns the first of a route's annotations that the operator does not allow, or "".
func (e IngressSettings) forbiddenAnnotation(config *v1.RouteConfig) string {
	for _, name := range slices.Sorted(maps.Keys(config.Annotations)) {
		if !e.allowsAnnotation(name) {
			return name
		}
	}
	return ""
}

func (e IngressSettings) allowsAnnotation(name string) bool {
	return slices.ContainsFunc(e.Annotations, func(pattern string) bool {
		prefix, isWildcard := strings.CutSuffix(pattern, "*")
		matchesPrefix := isWildcard && strings.HasPrefix(name, prefix)
		return pattern == name || (matchesPrefix && !dangerousAnnotation.MatchString(name))
	})
}

// An ingressObject is the Ingress or HTTPRoute that exposes a route. It is created in the installation's
// namespace, because neither kind of object can send traffic to a Service in another namespace.
type ingressObject struct {
	resource Resource
	manifest jsonObject
}

// ingressName returns the name of a route's Ingress or HTTPRoute. The name ends in a hash,
// because different routes such as a-b/c and a/b-c have the same readable part.
func ingressName(route store.Key) string {
	sum := sha256.Sum256([]byte(route.String()))
	readable := fmt.Sprintf("%.50s", route.Namespace+"-"+strings.ReplaceAll(route.Name, ".", "-"))
	return fmt.Sprintf("%s-%x", readable, sum[:5])
}

// routeConfigOf returns a route's settings for its Ingress or HTTPRoute, or nil if the route is not to be exposed.
// A route may give the settings in routeConfig, or in createingress and ingressconfig.
func routeConfigOf(route *v1.HTTPTrigger) *v1.RouteConfig {
	spec := &route.Spec
	if spec.RouteConfig != nil || !spec.CreateIngress {
		return spec.RouteConfig
	}
	return &v1.RouteConfig{
		Provider:    v1.ProviderIngress,
		Hostnames:   []string{spec.IngressConfig.Host},
		Path:        spec.IngressConfig.Path,
		Annotations: spec.IngressConfig.Annotations,
		TLS:         spec.IngressConfig.TLS,
	}
}

// hostnameOf returns a route's spec.host without its port.
func hostnameOf(route *v1.HTTPTrigger) string { return (&url.URL{Host: route.Spec.Host}).Hostname() }

// exposedHosts returns the hosts of an exposed route's Ingress or HTTPRoute. An empty result means any host.
func exposedHosts(route *v1.HTTPTrigger) []string {
	hosts := slices.Clone(routeConfigOf(route).Hostnames)
	hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" || host == "*" })
	if len(hosts) == 0 && route.Spec.Host != "" {
		return []string{hostnameOf(route)}
	}
	return hosts
}

// ingressObjectFor returns the Ingress or HTTPRoute for a route that is to be exposed.
func (e IngressSettings) ingressObjectFor(route *v1.HTTPTrigger, installation string) ingressObject {
	config := routeConfigOf(route)
	metadata := metav1.ObjectMeta{
		Namespace:   installation,
		Name:        ingressName(store.KeyOf(route)),
		Labels:      map[string]string{InstallationLabel: installation},
		Annotations: map[string]string{},
	}
	maps.Copy(metadata.Annotations, config.Annotations)
	metadata.Annotations[routeAnnotation] = store.KeyOf(route).String()

	if config.Provider == v1.ProviderGateway {
		return ingressObject{httpRoutes, jsonObject{
			"apiVersion": httpRoutes.APIVersion,
			"kind":       "HTTPRoute",
			"metadata":   metadata,
			"spec":       httpRouteSpec(route, config),
		}}
	}
	return ingressObject{ingresses, jsonObject{
		"apiVersion": ingresses.APIVersion,
		"kind":       "Ingress",
		"metadata":   metadata,
		"spec":       e.ingressSpec(route, config),
	}}
}

// exposedPath returns the path at which a route is exposed, and the Ingress pathType for that path.
// A template such as /users/{id} is exposed as the prefix /users/, and the router matches the remainder.
func exposedPath(route *v1.HTTPTrigger, config *v1.RouteConfig) (path, pathType string) {
	path = cmp.Or(route.Spec.Prefix, route.Spec.RelativeURL)
	fixedPart, _, isTemplate := strings.Cut(path, "{")
	switch {
	case config.Path != "" && config.Path != path:
		return config.Path, "ImplementationSpecific"
	case isTemplate:
		return fixedPart[:strings.LastIndex(fixedPart, "/")+1], "Prefix"
	case route.Spec.Prefix != "":
		return path, "Prefix"
	}
	return path, "Exact"
}

func (e IngressSettings) ingressSpec(route *v1.HTTPTrigger, config *v1.RouteConfig) jsonObject {
	path, pathType := exposedPath(route, config)
	service := jsonObject{"name": routerService, "port": jsonObject{"number": routerPort}}
	paths := jsonObject{"paths": []jsonObject{{
		"path":     path,
		"pathType": pathType,
		"backend":  jsonObject{"service": service},
	}}}

	hosts := exposedHosts(route)
	var rules []jsonObject
	for _, host := range hosts {
		rules = append(rules, jsonObject{"host": host, "http": paths})
	}
	if len(hosts) == 0 {
		rules = []jsonObject{{"http": paths}}
	}

	spec := jsonObject{"rules": rules}
	if e.Class != "" && config.Annotations["kubernetes.io/ingress.class"] == "" {
		spec["ingressClassName"] = e.Class
	}
	if config.TLS != "" {
		spec["tls"] = []jsonObject{{"secretName": config.TLS, "hosts": append([]string{}, hosts...)}}
	}
	return spec
}

func httpRouteSpec(route *v1.HTTPTrigger, config *v1.RouteConfig) jsonObject {
	path, pathType := exposedPath(route, config)
	if pathType != "Exact" {
		pathType = "PathPrefix"
	}
	return jsonObject{
		"parentRefs": config.Gateway.ParentRefs,
		"hostnames":  append([]string{}, exposedHosts(route)...),
		"rules": []jsonObject{{
			"matches":     []jsonObject{{"path": jsonObject{"type": pathType, "value": path}}},
			"backendRefs": []jsonObject{{"name": routerService, "port": routerPort}},
		}},
	}
}
