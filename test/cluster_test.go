//go:build cluster

package test

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/stoketest"
)

// startCluster returns a namespace for a parallel test that does not need warm pods.
func startCluster(t *testing.T) *stoketest.Cluster {
	t.Helper()
	c := stoketest.ShareCluster(t)
	disableWarmPools(c)
	return c
}

// disableWarmPools has a pod start only when a function needs it.
func disableWarmPools(c *stoketest.Cluster) { c.SetPoolSize(0, "node", "python", "go", "binary") }

// startNode returns a platform for a test that runs Node functions.
func startNode(t *testing.T) *stoketest.Platform {
	t.Helper()
	return startCluster(t).Platform
}

// startWithPool is startNode for a test that needs the default pool of warm runtimes.
func startWithPool(t *testing.T) *stoketest.Platform {
	t.Helper()
	return stoketest.ShareCluster(t).Platform
}

// startFlask returns a platform whose Python has Flask.
func startFlask(t *testing.T) *stoketest.Platform {
	t.Helper()
	return startCluster(t).Platform
}

// startGo returns a platform for a test that builds Go functions.
func startGo(t *testing.T) *stoketest.Platform {
	t.Helper()
	return startCluster(t).Platform
}

// startAlone returns a platform for a test that needs the whole router, and so runs while no other test does.
func startAlone(t *testing.T) *stoketest.Platform {
	t.Helper()
	c := stoketest.OnCluster(t)
	disableWarmPools(c)
	return c.Platform
}

// onBaseline is startCluster with a namespace that admits pods of any image.
func onBaseline(t *testing.T) *stoketest.Cluster {
	t.Helper()
	c := startCluster(t)
	c.Kubectl("label", "--overwrite", "namespace", c.Namespace, "pod-security.kubernetes.io/enforce=baseline")
	return c
}

// podOf returns a pod of the test's namespace.
func podOf(t *testing.T, c *stoketest.Cluster, name string) (pod corev1.Pod) {
	t.Helper()
	stoketest.Must(t, json.Unmarshal([]byte(c.Kubectl("get", "pod", name, "--output=json")), &pod))
	return pod
}

// readiness is the arguments with which kubectl prints an object's Ready condition.
func readiness(object string) []string {
	return []string{"get", object, "-o", `jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.reason}: {.message}{end}`}
}
