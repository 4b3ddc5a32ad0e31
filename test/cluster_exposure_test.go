//go:build cluster

package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// entrance returns the spec of a route's Ingress or HTTPRoute, or nothing.
func entrance(c *stoketest.Cluster, resource, route string) string {
	return c.Kubectl("get", resource, "-n", c.Installation, "-o", fmt.Sprintf(`jsonpath={.items[?(@.metadata.annotations.stoke/route=="%s/%s")].spec}`, c.Namespace, route))
}

func TestAnIngressFollowsItsRoute(t *testing.T) {
	c := stoketest.OnCluster(t)
	disableWarmPools(c)
	c.Create("f.js", probe)
	route := func(spec string) {
		t.Helper()
		c.KubectlApply(routeYAML("shop", "f", spec))
		c.Kubectl("wait", "httptrigger/shop", "--for=condition=Exposed", "--timeout=90s")
	}
	route("prefix: /shop, createingress: true, ingressconfig: {host: shop.example, tls: certificate, annotations: {team: web}}")
	stoketest.Contains(t, entrance(c, "ingresses", "shop"), `"host":"shop.example"`, `"path":"/shop","pathType":"Prefix"`, `"name":"stoke-router"`, `"secretName":"certificate"`)
	stoketest.Contains(t, c.Kubectl("get", "ingresses", "-n", c.Installation, "-o", "jsonpath={..annotations}"), `"team":"web"`)

	other := c.NewNamespace("other")
	c.KubectlApply(routeYAML("claim", "f", "prefix: /claim, createingress: true, ingressconfig: {host: shop.example}"), "-n", other)
	c.AwaitKubectl("namespace "+c.Namespace+" has the host shop.example", "get", "httptrigger/claim", "-n", other, "-o", "jsonpath={.status.conditions}")
	if all := c.Kubectl("get", "ingresses", "-n", c.Installation, "-o", "jsonpath={..annotations}"); strings.Contains(all, other) {
		t.Errorf("the Ingresses are for %s", all)
	}

	route(`relativeurl: "/carts/{id}", createingress: true`)
	if spec := entrance(c, "ingresses", "shop"); !strings.Contains(spec, `"path":"/carts/"`) || strings.Contains(spec, "certificate") {
		t.Errorf("the Ingress is %s", spec)
	}

	awaitNone := func() {
		t.Helper()
		stoketest.Eventually(t, "the Ingress has gone", func() bool { return entrance(c, "ingresses", "shop") == "" })
	}
	stoketest.Contains(t, c.Fail("route", "update", "shop", "--ingressannotation=example.com/server-snippet=code"), "may not set the annotation example.com/server-snippet")
	awaitNone()
	c.Run("route", "update", "shop", "--ingressannotation=example.com/server-snippet-")
	c.KubectlApply(routeYAML("shop", "f", "prefix: /shop"))
	awaitNone()
	route("prefix: /shop, createingress: true")
	c.Run("route", "delete", "shop")
	awaitNone()
}
