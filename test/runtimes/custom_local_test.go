//go:build !cluster

package runtimes

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestABrokenEnvironmentIsReportedAndRetried(t *testing.T) {
	stoke := harness.StartServer(t)
	_, stderr, _ := stoke.Try("env", "create", "jvm", "--image=fission/jvm-env")
	stoketest.Contains(t, stderr, "needs Kubernetes")

	stoke.Apply(harness.CustomEnvironment(t, "flaky", 3, "if (!require('fs').existsSync('fixed')) { console.error('no licence'); process.exit(3); }"))
	stoke.Create("waiting.js", "some code", "--env=flaky")
	stoke.AwaitOutput("no licence", "env", "get", "flaky")
	stoke.AwaitOutput("EnvironmentNotReady", "fn", "list")
	stoke.Get("/waiting").Expect(t, http.StatusServiceUnavailable, "environment is not ready")

	stoke.Create("other.js", harness.Probe)
	harness.InstanceOf(t, stoke.Get("/other"))

	env, err := stoke.Client.Environments(stoke.Namespace).Get(t.Context(), "flaky")
	stoketest.Must(t, err)
	stoketest.Must(t, os.WriteFile(filepath.Join(env.Spec.Runtime.Container.WorkingDir, "fixed"), nil, 0o644))
	stoke.Run("fn", "wait", "waiting")
	stoke.Get("/waiting").Expect(t, http.StatusOK, "some code")
}

func TestAnyProgramThatImplementsTheProtocolIsARuntime(t *testing.T) {
	stoke := harness.StartServer(t)
	for version := 1; version <= 2; version++ {
		name := fmt.Sprint("v", version)
		stoke.Apply(harness.CustomEnvironment(t, name, version, ""))
		stoke.Create(name+".txt", "the code", "--env", name)
		stoke.Get("/"+name).Expect(t, http.StatusOK, "the code undefined")
	}

	// A custom runtime cannot receive variables when it loads code, so a function with variables gets a dedicated runtime.
	stoke.Create("own.txt", "own code", "--env=v2", "-e", "FLAVOUR=mint")
	stoke.Get("/own").Expect(t, http.StatusOK, "own code mint")

	const order = `{"filepath": "/etc/passwd"}`
	for _, path := range []string{"/v2/specialize", "/specialize", "/V2/Specialize/", "//v2/./specialize", "/x/../v2/%73pecialize", "/v2%2Fspecialize"} {
		stoke.Post("/v2"+path, order).Expect(t, http.StatusNotFound, "")
	}
	stoke.Get("/v2").Expect(t, http.StatusOK, "the code")
}
