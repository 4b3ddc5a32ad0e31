//go:build !cluster

package api

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// These tests fail if a step of adding a kind was left out. The steps are in docs/architecture.md.

func TestEveryKindHasARunningController(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("old.js", "module.exports = async () => 'old';")
	stoke.Create("new.js", "module.exports = async () => 'new';")
	stoke.Run("route", "create", "split", "--url=/split", "--function=old", "--weight=100", "--function=new", "--weight=0")
	stoke.Apply(`
{kind: FunctionAlias, metadata: {name: prod}, spec: {functionName: old, version: old-v1}}
---
{kind: TimeTrigger, metadata: {name: yearly}, spec: {cron: "0 0 1 1 *", functionref: {name: old}}}
---
{kind: MessageQueueTrigger, metadata: {name: orders}, spec: {topic: orders, functionref: {name: old}}}
---
{kind: KubernetesWatchTrigger, metadata: {name: packages}, spec: {type: packages, functionref: {name: old}}}
---
{kind: CanaryConfig, metadata: {name: split}, spec: {trigger: split, oldfunction: old, newfunction: new}}
---
{kind: Workflow, metadata: {name: flow}, spec: {startAt: a, states: {a: {type: Task, function: {name: old}, end: true}}}}
---
{kind: WorkflowRun, metadata: {name: flow-1}, spec: {workflowRef: flow}}
`)
	for _, k := range kind.Where(func(k *kind.Kind) bool { return !k.IsCore() }) {
		sample := k.New()
		sample.SetNamespace(stoke.Namespace)
		stoketest.Eventually(t, "a ready "+k.Name+", which this test must create", func() bool {
			list, err := stoke.Client.Like(sample).List(t.Context(), client.ListOptions{})
			stoketest.Must(t, err)
			for _, obj := range list.Items {
				if condition.Ready(obj).IsTrue() {
					return true
				}
			}
			return false
		})
	}
}

func TestEveryKindHasAMethodInTheGoClient(t *testing.T) {
	methods := map[string]bool{}
	for method := range reflect.TypeFor[*client.Client]().Methods() {
		methods[strings.ToLower(method.Name)] = true
	}
	for _, k := range kind.All {
		if !methods[k.Plural] {
			t.Errorf("add a method for %s to client/resources.go", k.Plural)
		}
	}
}

func TestEveryKindIsInTheAPIReference(t *testing.T) {
	reference, err := os.ReadFile("../../docs/api.md")
	stoketest.Must(t, err)
	for _, k := range kind.All {
		if !strings.Contains(string(reference), "`"+k.Plural+"`") {
			t.Errorf("add %s to the table of kinds in docs/api.md", k.Name)
		}
	}
}
