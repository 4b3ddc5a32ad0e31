//go:build cluster

package kubernetes

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stokefn/stoke/internal/stoketest"
)

// getPod returns a pod in the test's namespace.
func getPod(t *testing.T, cluster *stoketest.Cluster, name string) (pod corev1.Pod) {
	t.Helper()
	stoketest.Must(t, json.Unmarshal([]byte(cluster.Kubectl("get", "pod", name, "--output=json")), &pod))
	return pod
}

// readyConditionArgs returns the kubectl arguments that print an object's Ready condition.
func readyConditionArgs(object string) []string {
	return []string{"get", object, "-o", `jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.reason}: {.message}{end}`}
}
