//go:build cluster

package events

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAWatchDeliversChangesToMatchingObjects(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Create("f.js", harness.Receiver)
	cluster.KubectlApply(harness.ServiceYAML("old", "web"))
	cluster.KubectlApply(harness.Manifest("KubernetesWatchTrigger", "w", "functionref: {type: name, name: f}, type: Service, labelselector: {team: web}"))
	cluster.Run("watch", "wait", "w")
	// This watch must ignore the pods that Stoke creates. Otherwise each event would start a pod and cause more events.
	cluster.Run("watch", "create", "pods", "--function=f")

	cluster.KubectlApply(harness.ServiceYAML("others", "db") + harness.ServiceYAML("new", "web"))
	cluster.Kubectl("annotate", "service/old", "note=changed")
	cluster.KubectlApply(harness.ServiceYAML("new", "db"))
	cluster.Kubectl("delete", "service/old")

	got := harness.AwaitDeliveries(t, cluster.Platform, "f", 4)
	stoketest.Equal(t, "the changes", harness.WatchChanges(got), "ADDED new, MODIFIED old, DELETED new, DELETED old")
	got[1].ExpectHeaders(t, "x-kubernetes-object-type", "Service", "ce-type", "io.fission.watch.modified")
	stoketest.Contains(t, got[1].Body, `"kind":"Service"`, `"note":"changed"`)

	stoketest.Contains(t, cluster.Fail("watch", "create", "secrets", "--function=f", "--type=secret"), "secret cannot be watched", "watches.resources")
}
