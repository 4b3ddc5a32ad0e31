package test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestABadFunctionDisturbsNoOther(t *testing.T) {
	s := startNode(t)
	s.Create("good.js", "console.log('good is here');"+probe, "--concurrency=1")
	pid := pidOf(t, s.Get("/good"))
	stop := steadyLoad(t, s, "/good")

	t.Run("a crash fails its own request alone", func(t *testing.T) {
		s.Create("crash.js", probe, "--concurrency=1")
		g := newGate(t)
		doomed := inParallel(1, func(int) stoketest.Response { return s.Get("/crash?crash=1&gate=" + g.url) })
		g.await(t, 1)
		queued := inParallel(5, func(int) stoketest.Response { return s.Get("/crash") })
		g.open()
		doomed()[0].Expect(t, http.StatusBadGateway, "connection_failed")
		distinct(t, queued())

		s.Get("/crash?crash=1").Expect(t, http.StatusBadGateway, "")
		awaitOutput(t, s, "exited with status 7", "fn", "describe", "crash")
		pidOf(t, s.Get("/crash"))
		s.Run("fn", "wait", "crash", "--for=condition=Healthy")
	})

	for _, mode := range []string{"spin", "hang"} {
		t.Run("an instance that does "+mode+" is replaced", func(t *testing.T) {
			s.Create(mode+".js", probe, "--concurrency=1", "--fntimeout=3")
			stuck := pidOf(t, s.Get("/"+mode))
			s.Get("/"+mode+"?"+mode+"=1").Expect(t, http.StatusGatewayTimeout, "function_timeout")
			if pidOf(t, s.Get("/"+mode)) == stuck {
				t.Error("the stuck instance was used again")
			}
			awaitGone(t, stuck)
		})
	}

	t.Run("a flood of output is cut", func(t *testing.T) {
		s.Create("flood.js", probe)
		pidOf(t, s.Get("/flood?flood=1"))
		awaitOutput(t, s, "--max-log-rate", "fn", "log", "flood", "--recordcount=5000")
		wantText(t, s.Run("fn", "log", "good"), "good is here")
	})

	t.Run("code that cannot load fails at once, and is not tried for each request", func(t *testing.T) {
		s.Create("broken.js", "console.log('attempt');\nthrow new Error('a secret');")
		for _, answer := range inParallel(50, func(int) stoketest.Response { return s.Get("/broken") })() {
			if answer.Expect(t, http.StatusInternalServerError, "specialization_failed"); strings.Contains(answer.Body, "secret") {
				t.Fatalf("a public caller was shown %s", answer.Body)
			}
		}
		if n := strings.Count(s.Run("fn", "log", "broken", "--recordcount=1000"), "attempt"); n < 1 || n > 10 {
			t.Errorf("50 requests caused %d loads", n)
		}
		wantText(t, s.Fail("fn", "test", "broken"), "broken.js:2", "a secret")
	})

	stop()
	if pidOf(t, s.Get("/good")) != pid {
		t.Error("the good function lost its instance")
	}
}

func TestARequestIsRetriedWhenItReachedNoInstance(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe)
	pid := pidOf(t, s.Get("/f"))
	for _, in := range s.Instances("") { // the warm ones too
		stoketest.Must(t, signal(in.PID, syscall.SIGKILL))
	}
	awaitGone(t, pid)
	if pidOf(t, s.Post("/f", strings.Repeat("x", 1<<20))) == pid {
		t.Error("a dead process answered")
	}
}

func TestABrokenEnvironmentIsReportedAndRetried(t *testing.T) {
	s := startNode(t)
	_, stderr, _ := s.Try("env", "create", "jvm", "--image=fission/jvm-env")
	wantText(t, stderr, "needs Kubernetes")

	mended := filepath.Join(t.TempDir(), "mended")
	s.Apply(customEnvironment(t, "flaky", 3, fmt.Sprintf("if (!require('fs').existsSync(%q)) { console.error('no licence'); process.exit(3); }", mended)))
	s.Create("waiting.js", "some code", "--env=flaky")
	awaitOutput(t, s, "no licence", "env", "get", "flaky")
	awaitOutput(t, s, "EnvironmentNotReady", "fn", "list")
	s.Get("/waiting").Expect(t, http.StatusServiceUnavailable, "environment is not ready")

	s.Create("other.js", probe)
	pidOf(t, s.Get("/other"))

	stoketest.Must(t, os.WriteFile(mended, nil, 0o644))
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
	return fmt.Sprintf(`{kind: Environment, metadata: {name: %s}, spec: {version: %d, poolsize: 1, runtime: {container: {command: [node, %q], args: ["$(PORT)"]}}}}`,
		name, version, program)
}

func TestAnyProgramThatSpeaksTheProtocolIsARuntime(t *testing.T) {
	s := startNode(t)
	for version := 1; version <= 2; version++ {
		name := fmt.Sprint("v", version)
		s.Apply(customEnvironment(t, name, version, ""))
		s.Create(name+".txt", "the code", "--env", name)
		s.Get("/"+name).Expect(t, http.StatusOK, "the code undefined")
	}

	// It cannot take variables at load, so the function gets a runtime of its own.
	s.Create("own.txt", "own code", "--env=v2", "-e", "FLAVOUR=mint")
	s.Get("/own").Expect(t, http.StatusOK, "own code mint")

	order := fmt.Sprintf(`{"filepath": %q}`, stoketest.File(t, "other", "other code"))
	for _, path := range []string{"/v2/specialize", "/specialize", "/V2/Specialize/", "//v2/./specialize", "/x/../v2/%73pecialize", "/v2%2Fspecialize"} {
		s.Post("/v2"+path, order).Expect(t, http.StatusNotFound, "")
	}
	s.Get("/v2").Expect(t, http.StatusOK, "the code")
}

func TestAKilledServerLosesNoWriteAndLeavesNoProcess(t *testing.T) {
	s := startNode(t)
	s.Create("parent.js", `
		const child = (detached) => require('child_process').spawn('sleep', ['600'], { detached, stdio: 'ignore' }).pid;
		module.exports = async ({ request }) => String(child('detached' in request.query));`)
	pids := []int{pidOf(t, s.Get("/parent"))}
	if runtime.GOOS == "linux" {
		pids = append(pids, pidOf(t, s.Get("/parent?detached")))
	}
	s.Create("f.js", probe)
	s.Get("/f?log=before").Expect(t, http.StatusOK, "")
	awaitOutput(t, s, "before", "fn", "log", "f")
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
	awaitGone(t, pids...)

	s.Launch()
	pidOf(t, s.Get("/f"))
	for name := range acknowledged {
		_, err := s.Client.HTTPTriggers("default").Await(t.Context(), name, isReady)
		stoketest.Must(t, err)
		pidOf(t, s.Get("/"+name))
	}
	wantText(t, s.Run("fn", "log", "f", "--detail"), "f-v1 node-", "stdout before")
}

func TestSIGTERMDrains(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "process.on('SIGTERM', () => console.log('goodbye'));"+probe, "--concurrency=1")
	g := newGate(t)
	held := g.hold(t, s, "/f", 1)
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
	g.open()
	distinct(t, held())
	if state := s.Wait(); !state.Success() {
		t.Errorf("the server ended with %v", state)
	}
	for _, in := range instances {
		if signal(in.PID, 0) == nil {
			t.Errorf("%s outlived the server", in.Name)
		}
	}
	wantText(t, s.Fail("fn", "list"), "no server is running")

	s.Launch()
	wantText(t, s.Run("fn", "log", "f"), "goodbye")
	wantText(t, s.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), "another server is using")
	pidOf(t, s.Get("/f"))
	s.Run("fn", "list")
}
