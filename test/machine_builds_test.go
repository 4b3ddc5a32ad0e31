//go:build !cluster

package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestBuildsUseTheOperatorsRegistryAndACache(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	tarball, integrity := npmPackage(t, "lib", "1.2.3")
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
	s := stoketest.Setup{Flags: []string{"--build-env=npm_config_registry=" + registry.URL}, Env: []string{"NPM_CONFIG_CACHE=/the/servers/own"}}.Start(t)
	for _, word := range []string{"a", "b"} {
		s.Run("deploy", "--name=f", stoketest.Dir(t, map[string]string{
			"package.json": `{"dependencies": {"lib": "^1"}}`, "index.js": "module.exports = async () => require('lib') + '" + word + "'",
		}))
		s.Get("/f").Expect(t, http.StatusOK, "1.2.3"+word)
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
		"example.com/lib/@v/v1.0.0.zip":  zipOf(t, map[string]string{"example.com/lib@v1.0.0/lib.go": "package lib\nconst Word = `fetched`\n"}),
	}))))
	defer proxy.Close()
	s := stoketest.Setup{Env: []string{"GOPROXY=" + proxy.URL, "GOSUMDB=off"}, Flags: []string{"--cache-dir=" + filledGoCache(t), "--build-env=GOMODCACHE=/tmp/modules"}}.Start(t)
	s.Create("f.go", "package main\nimport (`net/http`; `example.com/lib`)\nfunc Handler(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(lib.Word)) }")
	s.Get("/f").Expect(t, http.StatusOK, "fetched")
}

func TestAPrebuiltGoPluginLoadsOrSaysWhyNot(t *testing.T) {
	s := startServer(t)
	stoketest.Need(t, stoketest.CCompiler)
	dir := stoketest.Dir(t, map[string]string{"f.go": goHandlers})
	build := exec.Command("go", "build", "-buildmode=plugin", "-o", "f.so", "f.go")
	build.Dir, build.Stderr = dir, t.Output()
	build.Env = append(build.Environ(), "CGO_ENABLED=1")
	stoketest.Must(t, build.Run())
	s.Run("deploy", filepath.Join(dir, "f.so"), "--entrypoint=WithContext")
	s.Get("/f").Expect(t, http.StatusOK, "context <nil>")

	other := strings.ReplaceAll(readFile(t, filepath.Join(dir, "f.so")), runtime.Version(), "go1.10"+runtime.Version()[len("go1.10"):])
	stoketest.Contains(t, s.Fail("deploy", stoketest.File(t, "f.so", other)), "the plugin was built with go1.10", "the server has "+runtime.Version())
}

func TestBuildsAreLimitedInNumberAndCancelledWithTheirPackage(t *testing.T) {
	s := startServer(t, "--max-builds=1")
	held, next := s.NewGate(t), s.NewGate(t)
	startBuild(t, s.Platform, "held", gatedBuild(t, "held", held.URL))
	held.Await(1)
	startBuild(t, s.Platform, "next", gatedBuild(t, "next", next.URL))
	s.AwaitOutput("waiting for its turn", "pkg", "info", "next")
	s.AwaitOutput("making held", "pkg", "info", "held")
	stoketest.Contains(t, s.Run("pkg", "info", "next"), "pending")
	s.Run("pkg", "delete", "held")
	next.Await(1)
}

func TestWhatABuildMadeIsUnpackedBeforeAnyRequest(t *testing.T) {
	s := startServer(t)
	gate := s.NewGate(t)
	gate.Open()
	startBuild(t, s.Platform, "p", gatedBuild(t, "staged", gate.URL))
	s.AwaitOutput("succeeded", "pkg", "info", "p")
	if unpacked, _ := filepath.Glob(filepath.Join(s.DataDir, "run", "code", "*", "deployarchive")); len(unpacked) != 1 {
		t.Errorf("the cache holds %q", unpacked)
	}
}

func TestBuildsAreLimitedInTime(t *testing.T) {
	s := startServer(t, "--build-timeout=1s")
	stoketest.Contains(t, s.Fail("deploy", gatedBuild(t, "held", s.NewGate(t).URL), "--name=f", "--env=node", "--buildcmd=./build.sh"), "it took over 1s (the server's --build-timeout)")
}

func TestABuildIsResumedAfterACrash(t *testing.T) {
	s := startServer(t)
	gate := s.NewGate(t)
	startBuild(t, s.Platform, "p", gatedBuild(t, "resumed", gate.URL))
	gate.Await(1)
	s.Kill()
	s.Launch()
	gate.Await(2)
	gate.Open()
	s.Run("fn", "create", "f", "--pkg=p", "--url=/f")
	s.Get("/f").Expect(t, http.StatusOK, "resumed")
}

func TestDeployTriesAFailedBuildAgain(t *testing.T) {
	s := startServer(t)
	var mended atomic.Bool
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, mended.Load()) }))
	defer flaky.Close()
	dir := stoketest.Dir(t, map[string]string{
		"index.js": answering("built"), "package.json": `{"scripts": {"build": "node check.js"}}`,
		"check.js": "fetch('" + flaky.URL + "').then((r) => r.json()).then((ok) => process.exit(ok ? 0 : 1))",
	})
	s.Fail("deploy", dir, "--name=f")
	mended.Store(true)
	s.Run("deploy", dir, "--name=f")
	s.Get("/f").Expect(t, http.StatusOK, "built")
}
