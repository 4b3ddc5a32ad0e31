//go:build cluster

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// exposureSpec returns the spec of the Ingress or HTTPRoute that exposes a route, as JSON, or "" if none exists.
// resource is "ingresses" or "httproutes".
func exposureSpec(cluster *stoketest.Cluster, resource, route string) string {
	return cluster.Kubectl("get", resource, "-n", cluster.Installation, "-o", fmt.Sprintf(`jsonpath={.items[?(@.metadata.annotations.stoke/route=="%s/%s")].spec}`, cluster.Namespace, route))
}

func TestAnIngressFollowsItsRoute(t *testing.T) {
	cluster := stoketest.OnCluster(t)
	harness.DisableWarmPools(cluster)
	cluster.Create("f.js", harness.Probe)
	route := func(spec string) {
		t.Helper()
		cluster.KubectlApply(harness.RouteYAML("shop", "f", spec))
		cluster.Kubectl("wait", "httptrigger/shop", "--for=condition=Exposed", "--timeout=90s")
	}
	route("prefix: /shop, createingress: true, ingressconfig: {host: shop.example, tls: certificate, annotations: {team: web}}")
	stoketest.Contains(t, exposureSpec(cluster, "ingresses", "shop"), `"host":"shop.example"`, `"path":"/shop","pathType":"Prefix"`, `"name":"stoke-router"`, `"secretName":"certificate"`)
	stoketest.Contains(t, cluster.Kubectl("get", "ingresses", "-n", cluster.Installation, "-o", "jsonpath={..annotations}"), `"team":"web"`)

	other := cluster.NewNamespace("other")
	cluster.KubectlApply(harness.RouteYAML("claim", "f", "prefix: /claim, createingress: true, ingressconfig: {host: shop.example}"), "-n", other)
	cluster.AwaitKubectl("namespace "+cluster.Namespace+" has the host shop.example", "get", "httptrigger/claim", "-n", other, "-o", "jsonpath={.status.conditions}")
	if all := cluster.Kubectl("get", "ingresses", "-n", cluster.Installation, "-o", "jsonpath={..annotations}"); strings.Contains(all, other) {
		t.Errorf("the Ingresses are for %s", all)
	}

	route(`relativeurl: "/carts/{id}", createingress: true`)
	if spec := exposureSpec(cluster, "ingresses", "shop"); !strings.Contains(spec, `"path":"/carts/"`) || strings.Contains(spec, "certificate") {
		t.Errorf("the Ingress is %s", spec)
	}

	awaitNone := func() {
		t.Helper()
		stoketest.Eventually(t, "the Ingress has gone", func() bool { return exposureSpec(cluster, "ingresses", "shop") == "" })
	}
	stoketest.Contains(t, cluster.Fail("route", "update", "shop", "--ingressannotation=example.com/server-snippet=code"), "may not set the annotation example.com/server-snippet")
	awaitNone()
	cluster.Run("route", "update", "shop", "--ingressannotation=example.com/server-snippet-")
	cluster.KubectlApply(harness.RouteYAML("shop", "f", "prefix: /shop"))
	awaitNone()
	route("prefix: /shop, createingress: true")
	cluster.Run("route", "delete", "shop")
	awaitNone()
}
