//go:build !cluster

package test

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAWatchTellsOfChangesToMatchingObjects(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver)
	configMap := func(name, team, value string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", labels: {team: " + team + "}}, data: {a: " + value + "}}\n"
	}
	s.Apply(configMap("old", "web", "one"))
	s.Apply(manifest("KubernetesWatchTrigger", "w", "functionref: {type: name, name: f}, type: ConfigMap, labelselector: {team: web}"))

	s.Apply(configMap("others", "db", "one") + configMap("new", "web", "one"))
	s.Run("configmap", "create", "abroad", "--from-literal=a=1", "--labels=team=web", "-n", s.NewNamespace("other"))
	s.Apply(configMap("old", "web", "two"))
	s.Apply(configMap("new", "db", "one"))
	s.Run("configmap", "delete", "old")

	got := deliveries(t, s, "f", 4)
	stoketest.Equal(t, "the changes", changes(got), "ADDED new, MODIFIED old, DELETED new, DELETED old")
	got[1].expect(t, "x-kubernetes-object-type", "ConfigMap", "content-type", "application/json", "ce-type", "io.fission.watch.modified")
	stoketest.Contains(t, got[1].Body, `"kind":"ConfigMap"`, `"data":{"a":"two"}`)

	stoketest.Contains(t, s.Fail("watch", "create", "secrets", "--function=f", "--type=secret"), "secret cannot be watched")
}

func TestAWatchTakesTheCommandLinesWordsForKinds(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver)
	for word, want := range map[string]string{"fn": "function", "route": "httptrigger", "timers": "timetrigger", "pkg": "package", "functions.fission.io": "functions.fission.io"} {
		s.Run("watch", "create", word, "--function=f", "--type", word)
		stoketest.Contains(t, s.Run("watch", "get", word, "-o", "yaml"), "type: "+want+"\n")
	}
}

func TestAWatchOfOwnKindsGoesOnAfterARestart(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", receiver)
	s.Run("configmap", "create", "old", "--from-literal=a=1")
	s.Run("watch", "create", "w", "--function=f", "--type=configmap")
	s.Run("configmap", "create", "before", "--from-literal=a=1")
	deliveries(t, s.Platform, "f", 1)
	s.Stop()
	s.Launch()
	s.Run("configmap", "delete", "old")
	stoketest.Equal(t, "the changes", changes(deliveries(t, s.Platform, "f", 2)), "ADDED before, DELETED old")

	stoketest.Contains(t, s.Fail("watch", "create", "pods", "--function=f"), "pod cannot be watched on this server")
}
