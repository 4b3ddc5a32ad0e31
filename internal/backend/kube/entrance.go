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

	// Entrances are the resources by which routes are exposed.
	Entrances = []Resource{ingresses, httpRoutes}
)

const (
	// routeAnnotation holds the key of the route that an entrance is for.
	routeAnnotation = "stoke/route"
	routerService   = "stoke-router"
	routerPort      = 80
)

type object = map[string]any

// Exposure is what the operator says of entrances.
type Exposure struct {
	// Class, if set, is every Ingress's.
	Class string
	// Annotations are those that routes may set: each a name, or a prefix and "*".
	// No prefix allows a snippet, which is code for the ingress controller, or an alias, which claims a host.
	Annotations []string
	// SharedHosts may be claimed by any namespace. "*" stands for all.
	SharedHosts []string
	// Namespaces are those that are served, or none for all.
	Namespaces []string
}

var needsNaming = regexp.MustCompile(`(?i)snippet|server-alias`)

// forbidden returns an annotation that a route may not set, if it does.
func (e Exposure) forbidden(c *v1.RouteConfig) string {
	for _, name := range slices.Sorted(maps.Keys(c.Annotations)) {
		allows := func(pattern string) bool {
			prefix, wild := strings.CutSuffix(pattern, "*")
			return pattern == name || (wild && strings.HasPrefix(name, prefix) && !needsNaming.MatchString(name))
		}
		if !slices.ContainsFunc(e.Annotations, allows) {
			return name
		}
	}
	return ""
}

// An entrance is an Ingress or an HTTPRoute. It is made in the installation's
// namespace, since neither can send to a Service in another.
type entrance struct {
	resource Resource
	manifest object
}

// entranceName keeps routes apart whose namespaces and names join to the same.
func entranceName(route store.Key) string {
	sum := sha256.Sum256([]byte(route.String()))
	readable := fmt.Sprintf("%.50s", route.Namespace+"-"+strings.ReplaceAll(route.Name, ".", "-"))
	return fmt.Sprintf("%s-%x", readable, sum[:5])
}

// exposureOf returns how a route asks to be exposed, or nil.
func exposureOf(t *v1.HTTPTrigger) *v1.RouteConfig {
	s := &t.Spec
	if s.RouteConfig != nil || !s.CreateIngress {
		return s.RouteConfig
	}
	c := &s.IngressConfig
	return &v1.RouteConfig{Provider: v1.ProviderIngress, Hostnames: []string{c.Host}, Path: c.Path, Annotations: c.Annotations, TLS: c.TLS}
}

// hostnameOf returns a route's own host, without a port.
func hostnameOf(t *v1.HTTPTrigger) string { return (&url.URL{Host: t.Spec.Host}).Hostname() }

// exposedHosts returns the hosts of an exposed route's entrance. With none, the entrance is for any host.
func exposedHosts(t *v1.HTTPTrigger) []string {
	hosts := slices.DeleteFunc(slices.Clone(exposureOf(t).Hostnames), func(host string) bool { return host == "" || host == "*" })
	if len(hosts) == 0 && t.Spec.Host != "" {
		return []string{hostnameOf(t)}
	}
	return hosts
}

func (e Exposure) entranceFor(t *v1.HTTPTrigger, c *v1.RouteConfig, installation string) entrance {
	meta := metav1.ObjectMeta{
		Namespace: installation, Name: entranceName(store.KeyOf(t)),
		Labels: map[string]string{InstallationLabel: installation}, Annotations: map[string]string{},
	}
	maps.Copy(meta.Annotations, c.Annotations)
	meta.Annotations[routeAnnotation] = store.KeyOf(t).String()

	hosts := exposedHosts(t)
	if c.Provider == v1.ProviderGateway {
		return entrance{httpRoutes, object{"apiVersion": httpRoutes.APIVersion, "kind": "HTTPRoute", "metadata": meta, "spec": httpRouteSpec(t, c, hosts)}}
	}
	return entrance{ingresses, object{"apiVersion": ingresses.APIVersion, "kind": "Ingress", "metadata": meta, "spec": e.ingressSpec(t, c, hosts)}}
}

// pathOf returns the path to let in, and how it matches in an Ingress's words. Of a
// template that is all below its last fixed segment; the router does the rest.
func pathOf(t *v1.HTTPTrigger, c *v1.RouteConfig) (path, match string) {
	path = cmp.Or(t.Spec.Prefix, t.Spec.RelativeURL)
	switch fixed, _, template := strings.Cut(path, "{"); {
	case c.Path != "" && c.Path != path:
		return c.Path, "ImplementationSpecific"
	case template:
		return fixed[:strings.LastIndex(fixed, "/")+1], "Prefix"
	case t.Spec.Prefix != "":
		return path, "Prefix"
	}
	return path, "Exact"
}

func (e Exposure) ingressSpec(t *v1.HTTPTrigger, c *v1.RouteConfig, hosts []string) object {
	path, match := pathOf(t, c)
	paths := object{"paths": []object{{
		"path": path, "pathType": match,
		"backend": object{"service": object{"name": routerService, "port": object{"number": routerPort}}},
	}}}
	var rules []object
	for _, host := range hosts {
		rules = append(rules, object{"host": host, "http": paths})
	}
	if len(hosts) == 0 {
		rules = []object{{"http": paths}}
	}
	spec := object{"rules": rules}
	if e.Class != "" && c.Annotations["kubernetes.io/ingress.class"] == "" {
		spec["ingressClassName"] = e.Class
	}
	if c.TLS != "" {
		spec["tls"] = []object{{"secretName": c.TLS, "hosts": append([]string{}, hosts...)}}
	}
	return spec
}

func httpRouteSpec(t *v1.HTTPTrigger, c *v1.RouteConfig, hosts []string) object {
	path, match := pathOf(t, c)
	if match != "Exact" {
		match = "PathPrefix"
	}
	return object{
		"parentRefs": c.Gateway.ParentRefs,
		"hostnames":  append([]string{}, hosts...),
		"rules": []object{{
			"matches":     []object{{"path": object{"type": match, "value": path}}},
			"backendRefs": []object{{"name": routerService, "port": routerPort}},
		}},
	}
}
