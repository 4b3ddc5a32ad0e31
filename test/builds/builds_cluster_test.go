//go:build cluster

package builds

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestABuilderImageRunsItsOwnCommandAsRootWhereThatIsAllowed(t *testing.T) {
	cluster := harness.StartBaselineCluster(t)
	cluster.Apply(harness.Manifest("Environment", "own", `runtime: {image: node-env}, builder: {image: "`+cluster.Image("binary-env")+`", command: "sh build.sh",
  container: {securityContext: {runAsNonRoot: false, runAsUser: 0}, env: [{name: WORD, value: own}]}}`))
	dir := stoketest.Dir(t, map[string]string{"build.sh": `touch /installed && cp -r "$SRC_PKG" "$DEPLOY_PKG"
echo "module.exports = async () => '$WORD $(id -u) $(ls /var/run/secrets 2>/dev/null).'" > "$DEPLOY_PKG/index.js"`})
	cluster.Run("fn", "create", "f", "--env=own", "--src", filepath.Join(dir, "*"), "--url=/f")
	cluster.Get("/f").Expect(t, http.StatusOK, "own 0 .")

	cluster.Apply(harness.Manifest("Environment", "greedy", `runtime: {image: node-env}, builder: {container: {securityContext: {privileged: true, allowPrivilegeEscalation: true}}}`))
	stoketest.Contains(t, cluster.Fail("pkg", "create", "p", "--env=greedy", "--src", filepath.Join(dir, "*")), "would exceed Pod Security level baseline")

	cluster.Run("fn", "delete", "f")
	cluster.Run("env", "delete", "own")
	stoketest.Eventually(t, "the builder has gone with its environment", func() bool { return len(cluster.Pods("stoke/builder-of=own")) == 0 })
}

func TestABuildIsRetriedWhenItsPodIsDeleted(t *testing.T) {
	cluster := harness.StartCluster(t)
	gate := cluster.NewGate(t)
	startBuild(t, cluster.Platform, "p", harness.GatedProject(t, "resumed", gate.URL))
	gate.Await(1)
	cluster.Terminate(cluster.Pods("stoke/builder-of=node")[0])
	gate.Await(2)
	gate.Open()
	cluster.Run("fn", "create", "f", "--pkg=p", "--url=/f")
	cluster.Get("/f").Expect(t, http.StatusOK, "resumed")
}

func TestARefusedBuilderPodIsReportedOnThePackage(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Kubectl("create", "quota", "none", "--hard=pods=0")
	cluster.AwaitKubectl("0", "get", "quota/none", "-o", "jsonpath={.status.hard.pods}")
	startBuild(t, cluster.Platform, "p", harness.GatedProject(t, "late", ""))
	cluster.AwaitOutput("exceeded quota", "pkg", "info", "p")
	cluster.Kubectl("delete", "quota/none")
	cluster.Run("pkg", "wait", "p")
}

func TestTheImagesIncludeFissionsLibraries(t *testing.T) {
	cluster := harness.StartCluster(t)
	cluster.Create("common.js", "module.exports = async () => ['express', 'ws'].map((name) => typeof require(name)).join()")
	cluster.Get("/common").Expect(t, http.StatusOK, "function,function")
	cluster.Create("module.mjs", "import express from 'express'; export default async () => typeof express")
	cluster.Get("/module").Expect(t, http.StatusOK, "function")
	cluster.Create("snake.py", "import dateutil, fastapi, flask, httplib2, redis, requests\ndef main(): return 'all'")
	cluster.Get("/snake").Expect(t, http.StatusOK, "all")
}
