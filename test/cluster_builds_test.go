//go:build cluster

package test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestABuilderImageRunsItsOwnCommandAsRootWhereThatIsAllowed(t *testing.T) {
	c := onBaseline(t)
	c.Apply(manifest("Environment", "own", `runtime: {image: node-env}, builder: {image: "`+c.Image("binary-env")+`", command: "sh build.sh",
  container: {securityContext: {runAsNonRoot: false, runAsUser: 0}, env: [{name: WORD, value: own}]}}`))
	dir := stoketest.Dir(t, map[string]string{"build.sh": `touch /installed && cp -r "$SRC_PKG" "$DEPLOY_PKG"
echo "module.exports = async () => '$WORD $(id -u) $(ls /var/run/secrets 2>/dev/null).'" > "$DEPLOY_PKG/index.js"`})
	c.Run("fn", "create", "f", "--env=own", "--src", filepath.Join(dir, "*"), "--url=/f")
	c.Get("/f").Expect(t, http.StatusOK, "own 0 .")

	c.Apply(manifest("Environment", "greedy", `runtime: {image: node-env}, builder: {container: {securityContext: {privileged: true, allowPrivilegeEscalation: true}}}`))
	stoketest.Contains(t, c.Fail("pkg", "create", "p", "--env=greedy", "--src", filepath.Join(dir, "*")), "would exceed Pod Security level baseline")

	c.Run("fn", "delete", "f")
	c.Run("env", "delete", "own")
	stoketest.Eventually(t, "the builder has gone with its environment", func() bool { return len(c.Pods("stoke/builder-of=own")) == 0 })
}

func TestABuildOutlivesItsPod(t *testing.T) {
	c := startCluster(t)
	gate := c.NewGate(t)
	startBuild(t, c.Platform, "p", gatedBuild(t, "resumed", gate.URL))
	gate.Await(1)
	c.Terminate(c.Pods("stoke/builder-of=node")[0])
	gate.Await(2)
	gate.Open()
	c.Run("fn", "create", "f", "--pkg=p", "--url=/f")
	c.Get("/f").Expect(t, http.StatusOK, "resumed")
}

func TestABuilderPodThatIsRefusedSaysWhy(t *testing.T) {
	c := startCluster(t)
	c.Kubectl("create", "quota", "none", "--hard=pods=0")
	c.AwaitKubectl("0", "get", "quota/none", "-o", "jsonpath={.status.hard.pods}")
	startBuild(t, c.Platform, "p", gatedBuild(t, "late", ""))
	c.AwaitOutput("exceeded quota", "pkg", "info", "p")
	c.Kubectl("delete", "quota/none")
	c.Run("pkg", "wait", "p")
}

func TestTheImagesBringFissionsLibraries(t *testing.T) {
	c := startCluster(t)
	c.Create("common.js", "module.exports = async () => ['express', 'ws'].map((name) => typeof require(name)).join()")
	c.Get("/common").Expect(t, http.StatusOK, "function,function")
	c.Create("module.mjs", "import express from 'express'; export default async () => typeof express")
	c.Get("/module").Expect(t, http.StatusOK, "function")
	c.Create("snake.py", "import dateutil, fastapi, flask, httplib2, redis, requests\ndef main(): return 'all'")
	c.Get("/snake").Expect(t, http.StatusOK, "all")
}
