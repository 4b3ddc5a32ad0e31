//go:build cluster && disposable

package kubernetes

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// These environment variables name programs that stop and start the API server and a node.
// Each program takes "stop" or "start". The node's program also takes the node's name.
const apiServerSwitch, nodeSwitch = "STOKE_TEST_API_SERVER", "STOKE_TEST_NODE"

func TestDisposableFunctionsServeThroughAnAPIServerOutage(t *testing.T) {
	harness.SkipIfShort(t)
	needSwitch(t, apiServerSwitch)
	cluster := harness.TakeOver(t)
	cluster.Create("f.js", harness.Answering("before"), "--concurrency=1")
	cluster.Create("cold.js", harness.Answering("cold"))
	cluster.Deploy("later", stoketest.File(t, "f.js", eventRecorder), "--concurrency=1")
	pods := cluster.KubectlInInstallation("get", "pods", "-o", "jsonpath={..uid} {..restartCount}")
	stop := cluster.SteadyLoad(t, "/f")
	cluster.AwaitWarm("node", 3)

	func() {
		runSwitch(t, apiServerSwitch, "stop")
		defer runSwitch(t, apiServerSwitch, "start")
		stopped := time.Now()
		cluster.Get("/cold").Expect(t, http.StatusOK, "cold") // a warm pod serves this, though the pool cannot be refilled yet
		stoketest.Contains(t, cluster.Fail("configmap", "create", "c", "--from-literal=a=b"), "Kubernetes' API server")
		id := harness.CallAsync(t, cluster.Platform, "/later", "")
		stoketest.Eventually(t, "the call has been delivered", func() bool { return strings.Contains(cluster.Get("/later").Body, id) })
		stoketest.Eventually(t, "a minute has passed", func() bool { return time.Since(stopped) > time.Minute })
	}()

	cluster.AwaitKubectl("ok", "get", "--raw=/readyz")
	cluster.AwaitSettled()
	cluster.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("after")))
	cluster.Get("/f").Expect(t, http.StatusOK, "after")
	cluster.Create("new.js", harness.Probe)
	harness.InstanceOf(t, cluster.Get("/new?log=collected"))
	cluster.AwaitOutput("collected", "fn", "log", "new")
	stop()
	if cluster.KubectlInInstallation("get", "pods", "-o", "jsonpath={..uid} {..restartCount}") != pods {
		t.Error("Stoke recovered only by restarting")
	}
}

func TestDisposableAFunctionMovesFromALostNode(t *testing.T) {
	harness.SkipIfShort(t)
	needSwitch(t, nodeSwitch)
	cluster := harness.TakeOver(t)
	// The first node runs Kubernetes' control plane, so the test stops the second node.
	// Beforehand it places the function, the warm pool and one router on the second node.
	nodes := strings.Fields(cluster.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"))
	kept := nodes[0]
	lost := nodes[1]
	whileCordoned := func(node string, place func()) {
		cluster.Kubectl("cordon", node)
		defer cluster.Kubectl("uncordon", node)
		place()
	}
	whileCordoned(lost, func() {
		cluster.KubectlInInstallation("delete", "pods", "--field-selector=spec.nodeName="+lost, "-l", "app.kubernetes.io/component in (control,router)")
		cluster.AwaitSettled()
	})
	whileCordoned(kept, func() {
		cluster.KubectlInInstallation("delete", "pod", cluster.PodsOfRole("router")[0])
		cluster.AwaitSettled()
		cluster.Deploy("f", stoketest.File(t, "f.js", harness.Probe), "--concurrency=1", "--fntimeout=5")
		cluster.AwaitWarm("node", 3)
	})
	before := cluster.InstanceNames("")

	func() {
		runSwitch(t, nodeSwitch, "stop", lost)
		defer runSwitch(t, nodeSwitch, "start", lost)
		began := time.Now()
		cluster.AwaitKubectl("Unknown", "get", "node", lost, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		stoketest.Eventually(t, "the lost runtimes are no longer listed", func() bool {
			return !slices.ContainsFunc(cluster.InstanceNames(""), func(name string) bool { return slices.Contains(before, name) })
		})
		cluster.HTTP.CloseIdleConnections()
		stoketest.Eventually(t, "the function answers", func() bool { return cluster.Get("/f").Status == http.StatusOK })
		t.Logf("that took %v", time.Since(began))
		stoketest.Equal(t, "its node", getPod(t, cluster.Cluster, harness.InstanceOf(t, cluster.Get("/f"))).Spec.NodeName, kept)
		cluster.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("updated")))
		cluster.Get("/f").Expect(t, http.StatusOK, "updated")
	}()

	cluster.AwaitGone(before...)
	cluster.AwaitSettled()
}

// runSwitch runs the program that an environment variable names.
// The program stops or starts a part of the cluster, which Kubernetes' API cannot do.
func runSwitch(t *testing.T, variable string, args ...string) {
	t.Helper()
	if out, err := exec.Command(os.Getenv(variable), args...).CombinedOutput(); err != nil {
		t.Fatalf("$%s: %v: %s", variable, err, out)
	}
}

func needSwitch(t *testing.T, variable string) {
	t.Helper()
	stoketest.Need(t, stoketest.NewRequirement("a program in $"+variable, "see CONTRIBUTING.md", "test", "-x", os.Getenv(variable)))
}
