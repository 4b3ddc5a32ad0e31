//go:build cluster

package test

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func service(name, team string) string {
	return "---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + ", labels: {team: " + team + "}}, spec: {type: ExternalName, externalName: example.invalid}}\n"
}

func TestAWatchTellsOfChangesToMatchingObjects(t *testing.T) {
	c := startCluster(t)
	c.Create("f.js", receiver)
	c.KubectlApply(service("old", "web"))
	c.KubectlApply(manifest("KubernetesWatchTrigger", "w", "functionref: {type: name, name: f}, type: Service, labelselector: {team: web}"))
	c.Run("watch", "wait", "w")
	c.Run("watch", "create", "pods", "--function=f") // Stoke's own are left out, or each event would cause more

	c.KubectlApply(service("others", "db") + service("new", "web"))
	c.Kubectl("annotate", "service/old", "note=changed")
	c.KubectlApply(service("new", "db"))
	c.Kubectl("delete", "service/old")

	got := deliveries(t, c.Platform, "f", 4)
	stoketest.Equal(t, "the changes", changes(got), "ADDED new, MODIFIED old, DELETED new, DELETED old")
	got[1].expect(t, "x-kubernetes-object-type", "Service", "ce-type", "io.fission.watch.modified")
	stoketest.Contains(t, got[1].Body, `"kind":"Service"`, `"note":"changed"`)

	stoketest.Contains(t, c.Fail("watch", "create", "secrets", "--function=f", "--type=secret"), "secret cannot be watched", "watches.resources")
}
