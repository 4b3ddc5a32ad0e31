//go:build !cluster

package events

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAWatchDeliversChangesToMatchingObjects(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Receiver)
	configMap := func(name, team, value string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", labels: {team: " + team + "}}, data: {a: " + value + "}}\n"
	}
	stoke.Apply(configMap("old", "web", "one"))
	stoke.Apply(harness.Manifest("KubernetesWatchTrigger", "w", "functionref: {type: name, name: f}, type: ConfigMap, labelselector: {team: web}"))

	stoke.Apply(configMap("others", "db", "one") + configMap("new", "web", "one"))
	stoke.Run("configmap", "create", "abroad", "--from-literal=a=1", "--labels=team=web", "-n", stoke.NewNamespace("other"))
	stoke.Apply(configMap("old", "web", "two"))
	stoke.Apply(configMap("new", "db", "one"))
	stoke.Run("configmap", "delete", "old")

	got := harness.AwaitDeliveries(t, stoke, "f", 4)
	stoketest.Equal(t, "the changes", harness.WatchChanges(got), "ADDED new, MODIFIED old, DELETED new, DELETED old")
	got[1].ExpectHeaders(t, "x-kubernetes-object-type", "ConfigMap", "content-type", "application/json", "ce-type", "io.fission.watch.modified")
	stoketest.Contains(t, got[1].Body, `"kind":"ConfigMap"`, `"data":{"a":"two"}`)

	stoketest.Contains(t, stoke.Fail("watch", "create", "secrets", "--function=f", "--type=secret"), "secret cannot be watched")
}

func TestAWatchAcceptsTheCommandLinesAliasesForKinds(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Receiver)
	for word, want := range map[string]string{"fn": "function", "route": "httptrigger", "timers": "timetrigger", "pkg": "package", "functions.fission.io": "functions.fission.io"} {
		stoke.Run("watch", "create", word, "--function=f", "--type", word)
		stoketest.Contains(t, stoke.Run("watch", "get", word, "-o", "yaml"), "type: "+want+"\n")
	}
}

func TestAWatchOfStokesKindsResumesAfterARestart(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", harness.Receiver)
	stoke.Run("configmap", "create", "old", "--from-literal=a=1")
	stoke.Run("watch", "create", "w", "--function=f", "--type=configmap")
	stoke.Run("configmap", "create", "before", "--from-literal=a=1")
	harness.AwaitDeliveries(t, stoke.Platform, "f", 1)
	stoke.Stop()
	stoke.Launch()
	stoke.Run("configmap", "delete", "old")
	stoketest.Equal(t, "the changes", harness.WatchChanges(harness.AwaitDeliveries(t, stoke.Platform, "f", 2)), "ADDED before, DELETED old")

	stoketest.Contains(t, stoke.Fail("watch", "create", "pods", "--function=f"), "pod cannot be watched on this server")
}
