//go:build !cluster

package builds

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestBuildsUseTheOperatorsRegistryAndACache(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	tarball, integrity := harness.NPMPackage(t, "lib", "1.2.3")
	var downloads atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/lib.tgz" {
			downloads.Add(1)
			_, _ = io.WriteString(w, tarball)
			return
		}
		fmt.Fprintf(w, `{"name": "lib", "versions": {"1.2.3": {"name": "lib", "version": "1.2.3", "dist": {"tarball": "http://%s/lib.tgz", "integrity": %q}}}}`, r.Host, integrity)
	}))
	defer registry.Close()
	stoke := stoketest.Setup{Flags: []string{"--build-env=npm_config_registry=" + registry.URL}, Env: []string{"NPM_CONFIG_CACHE=/the/servers/own"}}.Start(t)
	for _, word := range []string{"a", "b"} {
		stoke.Run("deploy", "--name=f", stoketest.Dir(t, map[string]string{
			"package.json": `{"dependencies": {"lib": "^1"}}`, "index.js": "module.exports = async () => require('lib') + '" + word + "'",
		}))
		stoke.Get("/f").Expect(t, http.StatusOK, "1.2.3"+word)
	}
	if n := downloads.Load(); n != 1 {
		t.Errorf("two builds downloaded it %d times", n)
	}
}

func TestGoBuildsFetchFromTheServersProxy(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.FileServer(http.Dir(stoketest.Dir(t, map[string]string{
		"example.com/lib/@v/list":        "v1.0.0\n",
		"example.com/lib/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"example.com/lib/@v/v1.0.0.mod":  "module example.com/lib\n",
		"example.com/lib/@v/v1.0.0.zip":  harness.Zip(t, map[string]string{"example.com/lib@v1.0.0/lib.go": "package lib\nconst Word = `fetched`\n"}),
	}))))
	defer proxy.Close()
	stoke := stoketest.Setup{Env: []string{"GOPROXY=" + proxy.URL, "GOSUMDB=off"}, Flags: []string{"--cache-dir=" + harness.SharedCacheDir(t), "--build-env=GOMODCACHE=/tmp/modules"}}.Start(t)
	stoke.Create("f.go", "package main\nimport (`net/http`; `example.com/lib`)\nfunc Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(lib.Word)) }")
	stoke.Get("/f").Expect(t, http.StatusOK, "fetched")
}

func TestBuildsAreLimitedInNumberAndCancelledWithTheirPackage(t *testing.T) {
	stoke := harness.StartServer(t, "--max-builds=1")
	held := stoke.NewGate(t)
	next := stoke.NewGate(t)
	startBuild(t, stoke.Platform, "held", harness.GatedProject(t, "held", held.URL))
	held.Await(1)
	startBuild(t, stoke.Platform, "next", harness.GatedProject(t, "next", next.URL))
	stoke.AwaitOutput("waiting for its turn", "pkg", "info", "next")
	stoke.AwaitOutput("making held", "pkg", "info", "held")
	stoketest.Contains(t, stoke.Run("pkg", "info", "next"), "pending")
	stoke.Run("pkg", "delete", "held")
	next.Await(1)
}

func TestABuildsOutputIsUnpackedBeforeAnyRequest(t *testing.T) {
	stoke := harness.StartServer(t)
	gate := stoke.NewGate(t)
	gate.Open()
	startBuild(t, stoke.Platform, "p", harness.GatedProject(t, "staged", gate.URL))
	stoke.AwaitOutput("succeeded", "pkg", "info", "p")
	if unpacked, _ := filepath.Glob(filepath.Join(stoke.DataDir, "run", "code", "*", "deployarchive")); len(unpacked) != 1 {
		t.Errorf("the cache holds %q", unpacked)
	}
}

func TestBuildsAreLimitedInTime(t *testing.T) {
	stoke := harness.StartServer(t, "--build-timeout=1s")
	project := harness.GatedProject(t, "held", stoke.NewGate(t).URL)
	stoketest.Contains(t, stoke.Fail("deploy", project, "--name=f", "--env=node", "--buildcmd=./build.sh"), "it took over 1s (the server's --build-timeout)")
}

func TestABuildIsResumedAfterACrash(t *testing.T) {
	stoke := harness.StartServer(t)
	gate := stoke.NewGate(t)
	startBuild(t, stoke.Platform, "p", harness.GatedProject(t, "resumed", gate.URL))
	gate.Await(1)
	stoke.Kill()
	stoke.Launch()
	gate.Await(2)
	gate.Open()
	stoke.Run("fn", "create", "f", "--pkg=p", "--url=/f")
	stoke.Get("/f").Expect(t, http.StatusOK, "resumed")
}

func TestDeployTriesAFailedBuildAgain(t *testing.T) {
	stoke := harness.StartServer(t)
	var isFixed atomic.Bool
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, isFixed.Load()) }))
	defer flaky.Close()
	dir := stoketest.Dir(t, map[string]string{
		"index.js": harness.Answering("built"), "package.json": `{"scripts": {"build": "node check.js"}}`,
		"check.js": "fetch('" + flaky.URL + "').then((r) => r.json()).then((ok) => process.exit(ok ? 0 : 1))",
	})
	stoke.Fail("deploy", dir, "--name=f")
	isFixed.Store(true)
	stoke.Run("deploy", dir, "--name=f")
	stoke.Get("/f").Expect(t, http.StatusOK, "built")
}
