package harness

import (
	"cmp"
	"fmt"

	"github.com/stokefn/stoke/internal/stoketest"
)

// RouteYAML returns a YAML document for a route to a function. spec holds the other fields of the spec.
func RouteYAML(name, function, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: %s}, spec: {functionref: {name: %s}, %s}}\n", name, function, spec)
}

// HostField returns the YAML field that gives a route the test's host, followed by a comma.
func HostField(stoke *stoketest.Platform) string { return "host: '" + stoke.Host + "', " }

// PublicHost returns a Host header that matches the test's routes and differs from the router's address.
func PublicHost(stoke *stoketest.Platform) string { return cmp.Or(stoke.Host, "shop.test") }

// CreateOnEveryHost creates a function whose route has no host, so that it also responds at the router's address.
// It returns the route's path, which is below the test's namespace.
func CreateOnEveryHost(stoke *stoketest.Platform, name, code string) (path string) {
	path = "/" + stoke.Namespace + "/" + name
	stoke.Create(name+".js", code, "--prefix", path, "--host=")
	return path
}
