//go:build !cluster

package test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestABrokenEnvironmentIsReportedAndRetried(t *testing.T) {
	s := startServer(t)
	_, stderr, _ := s.Try("env", "create", "jvm", "--image=fission/jvm-env")
	stoketest.Contains(t, stderr, "needs Kubernetes")

	s.Apply(customEnvironment(t, "flaky", 3, "if (!require('fs').existsSync('mended')) { console.error('no licence'); process.exit(3); }"))
	s.Create("waiting.js", "some code", "--env=flaky")
	s.AwaitOutput("no licence", "env", "get", "flaky")
	s.AwaitOutput("EnvironmentNotReady", "fn", "list")
	s.Get("/waiting").Expect(t, http.StatusServiceUnavailable, "environment is not ready")

	s.Create("other.js", probe)
	instanceOf(t, s.Get("/other"))

	env, err := s.Client.Environments(s.Namespace).Get(t.Context(), "flaky")
	stoketest.Must(t, err)
	stoketest.Must(t, os.WriteFile(filepath.Join(env.Spec.Runtime.Container.WorkingDir, "mended"), nil, 0o644))
	s.Run("fn", "wait", "waiting")
	s.Get("/waiting").Expect(t, http.StatusOK, "some code")
}

// customEnvironment returns an environment whose runtime, like Fission's, would
// load code whenever it is asked. It answers with the code's text.
func customEnvironment(t *testing.T, name string, version int, prelude string) string {
	program := stoketest.File(t, "runtime.js", prelude+`
		const fs = require('fs');
		let code;
		require('http').createServer(async (request, response) => {
			let body = '';
			for await (const chunk of request) body += chunk;
			if (/specialize/i.test(decodeURIComponent(request.url))) {
				code = fs.readFileSync(body ? JSON.parse(body).filepath : process.env.STOKE_USERFUNC + '/user');
			}
			response.end(code + ' ' + process.env.FLAVOUR);
		}).listen(process.argv[2], '127.0.0.1');`)
	return fmt.Sprintf(`{kind: Environment, metadata: {name: %s}, spec: {version: %d, poolsize: 1, runtime: {container: {command: [node, %q], args: ["$(PORT)"], workingDir: %q}}}}`,
		name, version, program, t.TempDir())
}

func TestAnyProgramThatSpeaksTheProtocolIsARuntime(t *testing.T) {
	s := startServer(t)
	for version := 1; version <= 2; version++ {
		name := fmt.Sprint("v", version)
		s.Apply(customEnvironment(t, name, version, ""))
		s.Create(name+".txt", "the code", "--env", name)
		s.Get("/"+name).Expect(t, http.StatusOK, "the code undefined")
	}

	// It cannot take variables at load, so the function gets a runtime of its own.
	s.Create("own.txt", "own code", "--env=v2", "-e", "FLAVOUR=mint")
	s.Get("/own").Expect(t, http.StatusOK, "own code mint")

	const order = `{"filepath": "/etc/passwd"}`
	for _, path := range []string{"/v2/specialize", "/specialize", "/V2/Specialize/", "//v2/./specialize", "/x/../v2/%73pecialize", "/v2%2Fspecialize"} {
		s.Post("/v2"+path, order).Expect(t, http.StatusNotFound, "")
	}
	s.Get("/v2").Expect(t, http.StatusOK, "the code")
}

func TestAKilledServerLosesNoWriteAndLeavesNoProcess(t *testing.T) {
	s := startServer(t)
	stoketest.Need(t, stoketest.Pgrep)
	// The children are known by an argument, since a function may have pids of its own.
	mark := fmt.Sprint("600.", os.Getpid())
	s.Create("parent.js", `module.exports = async () => [false, process.platform === 'linux'].map((detached) =>
		require('child_process').spawn('sleep', ['`+mark+`'], { detached, stdio: 'ignore' }).pid);`)
	s.Get("/parent").Expect(t, http.StatusOK, "")
	var pids []int
	stoketest.Eventually(t, "the children run", func() bool {
		found, _ := exec.Command("pgrep", "-fx", "sleep "+mark).Output()
		pids = nil
		for _, text := range strings.Fields(string(found)) {
			pid, _ := strconv.Atoi(text)
			pids = append(pids, pid)
		}
		return len(pids) == 2
	})
	s.Create("f.js", probe)
	s.Get("/f?log=before").Expect(t, http.StatusOK, "")
	s.AwaitOutput("before", "fn", "log", "f")
	for _, in := range s.Instances("") {
		pids = append(pids, in.PID)
	}

	acknowledged := make(chan string, 10_000)
	routes := s.Client.HTTPTriggers("default")
	go func() {
		defer close(acknowledged)
		for i := range cap(acknowledged) {
			route := &v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{RelativeURL: fmt.Sprint("/r", i), FunctionReference: v1.FunctionReference{Name: "f"}}}
			route.Name = fmt.Sprint("r", i)
			if _, err := routes.Create(t.Context(), route); err != nil {
				return
			}
			acknowledged <- route.Name
		}
	}()
	stoketest.Eventually(t, "writes are under way", func() bool { return len(acknowledged) >= 20 })
	s.Kill()
	awaitEnded(t, pids...)

	s.Launch()
	instanceOf(t, s.Get("/f"))
	for name := range acknowledged {
		_, err := s.Client.HTTPTriggers("default").Await(t.Context(), name, func(t *v1.HTTPTrigger) bool { return condition.Ready(t).IsTrue() })
		stoketest.Must(t, err)
		instanceOf(t, s.Get("/"+name))
	}
	stoketest.Contains(t, s.Run("fn", "log", "f", "--detail"), "f-v1 node-", " stdout ", " before")
}

func TestSIGTERMDrains(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", "process.on('SIGTERM', () => console.log('goodbye'));"+probe, "--concurrency=1")
	g := s.NewGate(t)
	held := g.Hold("/f", 1)
	watching := make(chan error)
	go func() {
		for _, err := range s.Client.Functions("default").Watch(t.Context(), client.ListOptions{}) {
			watching <- err
		}
	}()
	stoketest.Must(t, <-watching)
	instances := s.Instances("")

	s.Signal(syscall.SIGTERM)
	for <-watching == nil { //nolint:revive // the watch ends with an error
	}
	stoketest.Eventually(t, "new connections are refused", func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.Router, "http://"))
		return err != nil || conn.Close() != nil
	})
	g.Open()
	distinct(t, held())
	if state := s.Wait(); !state.Success() {
		t.Errorf("the server ended with %v", state)
	}
	for _, in := range instances {
		if stoketest.Alive(in.PID) {
			t.Errorf("%s outlived the server", in.Name)
		}
	}
	stoketest.Contains(t, s.Fail("fn", "list"), "no server is running")

	s.Launch()
	stoketest.Contains(t, s.Run("fn", "log", "f"), "goodbye")
	stoketest.Contains(t, s.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), "another server is using")
	instanceOf(t, s.Get("/f"))
	s.Run("fn", "list")
}
