//go:build cluster && disposable

package test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Each of these names a program that takes "stop" or "start". The second also takes a node's name.
const apiServerSwitch, nodeSwitch = "STOKE_TEST_API_SERVER", "STOKE_TEST_NODE"

func TestDisposableAMinuteWithoutTheAPIServer(t *testing.T) {
	skipIfShort(t)
	needUpset(t, apiServerSwitch)
	i := takeOver(t)
	i.Create("f.js", answering("before"), "--concurrency=1")
	i.Create("cold.js", answering("cold"))
	i.Deploy("later", stoketest.File(t, "f.js", counting), "--concurrency=1")
	pods := i.own("get", "pods", "-o", "jsonpath={..uid} {..restartCount}")
	stop := i.SteadyLoad(t, "/f")
	i.AwaitWarm("node", 3)

	func() {
		i.upset(apiServerSwitch, "stop")
		defer i.upset(apiServerSwitch, "start")
		stopped := time.Now()
		i.Get("/cold").Expect(t, http.StatusOK, "cold") // from the pool, whose refill has to wait
		stoketest.Contains(t, i.Fail("configmap", "create", "c", "--from-literal=a=b"), "Kubernetes' API server")
		id := callLater(t, i.Platform, "/later", "")
		stoketest.Eventually(t, "the call has been delivered", func() bool { return strings.Contains(i.Get("/later").Body, id) })
		stoketest.Eventually(t, "a minute has passed", func() bool { return time.Since(stopped) > time.Minute })
	}()

	i.AwaitKubectl("ok", "get", "--raw=/readyz")
	i.awaitSettled()
	i.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("after")))
	i.Get("/f").Expect(t, http.StatusOK, "after")
	i.Create("new.js", probe)
	instanceOf(t, i.Get("/new?log=collected"))
	i.AwaitOutput("collected", "fn", "log", "new")
	stop()
	if i.own("get", "pods", "-o", "jsonpath={..uid} {..restartCount}") != pods {
		t.Error("Stoke recovered only by restarting")
	}
}

func TestDisposableAFunctionMovesFromALostNode(t *testing.T) {
	skipIfShort(t)
	needUpset(t, nodeSwitch)
	i := takeOver(t)
	// The first node has the control plane, so it is the other that is lost, with the function, its pool, and a router.
	nodes := strings.Fields(i.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"))
	kept, lost := nodes[0], nodes[1]
	only := func(other string, place func()) {
		i.Kubectl("cordon", other)
		defer i.Kubectl("uncordon", other)
		place()
	}
	only(lost, func() {
		i.own("delete", "pods", "--field-selector=spec.nodeName="+lost, "-l", "app.kubernetes.io/component in (control,router)")
		i.awaitSettled()
	})
	only(kept, func() {
		i.own("delete", "pod", i.podsOf("router")[0])
		i.awaitSettled()
		i.Deploy("f", stoketest.File(t, "f.js", probe), "--concurrency=1", "--fntimeout=5")
		i.AwaitWarm("node", 3)
	})
	before := i.Names("")

	func() {
		i.upset(nodeSwitch, "stop", lost)
		defer i.upset(nodeSwitch, "start", lost)
		began := time.Now()
		i.AwaitKubectl("Unknown", "get", "node", lost, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		stoketest.Eventually(t, "the lost runtimes have been given up", func() bool {
			return !slices.ContainsFunc(i.Names(""), func(name string) bool { return slices.Contains(before, name) })
		})
		i.HTTP.CloseIdleConnections()
		stoketest.Eventually(t, "the function answers", func() bool { return i.Get("/f").Status == http.StatusOK })
		t.Logf("that took %v", time.Since(began))
		stoketest.Equal(t, "its node", podOf(t, i.Cluster, instanceOf(t, i.Get("/f"))).Spec.NodeName, kept)
		i.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("updated")))
		i.Get("/f").Expect(t, http.StatusOK, "updated")
	}()

	i.AwaitGone(before...)
	i.awaitSettled()
}
