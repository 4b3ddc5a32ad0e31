package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// appGreeting is the response of every app in testdata.
const appGreeting = `{"greeting":"hello"}`

// An app is a real project in testdata.
type app struct {
	name        string
	environment string
	needs       []stoketest.Requirement
	// prepare lists the commands that install and build the app without Stoke. start is the app's own command, without npm.
	prepare []string
	start   string
	// coldTarget is the target for a cold start, as a share of the app's own start. It is 0 if there is no target.
	coldTarget float64
}

var (
	needsNPM   = []stoketest.Requirement{stoketest.Node, stoketest.NPMRegistry}
	expressApp = app{"express", "node", needsNPM, []string{"npm install"}, "node server.js", 0.6}
	honoApp    = app{"hono", "node", needsNPM, []string{"npm install", "npm run build"}, "node dist/index.js", 0.6}
	fastAPIApp = app{"fastapi", "python", []stoketest.Requirement{stoketest.FastAPI, stoketest.Uvicorn}, nil, "uvicorn main:app --port PORT", 0}
)

func (a app) sourceDir() string { return filepath.Join("testdata", a.name) }

// install returns a copy of the app that is ready to start without Stoke.
func (a app) install(b *testing.B) string {
	dir := b.TempDir()
	stoketest.Must(b, os.CopyFS(dir, os.DirFS(a.sourceDir())))
	for _, command := range a.prepare {
		cmd := exec.Command("sh", "-c", command)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%s: %v\n%s", command, err, output)
		}
	}
	return dir
}

// timeOwnStart starts the app in dir with its own command, and returns the time until the app has answered a request.
func (a app) timeOwnStart(b *testing.B, dir string) time.Duration {
	port := stoketest.FreePort(b, "127.0.0.1")
	words := strings.Fields(strings.ReplaceAll(a.start, "PORT", port))
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = dir
	// Node takes much longer to start with NODE_EXTRA_CA_CERTS, and Python without its bytecode. Either would slow the baseline unfairly.
	cmd.Env = append(os.Environ(), "PORT="+port, "NODE_EXTRA_CA_CERTS=", "PYTHONDONTWRITEBYTECODE=")
	took := timeAfterPause(b, func() error {
		if err := cmd.Start(); err != nil {
			return err
		}
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			err := fetch(noKeepAliveClient, "http://127.0.0.1:"+port, appGreeting)
			if !errors.Is(err, syscall.ECONNREFUSED) || time.Now().After(deadline) {
				return err
			}
		}
	})
	stoketest.Must(b, cmd.Process.Kill())
	_ = cmd.Wait()
	return took
}

// countSuspended returns how many instances of a function are suspended. An empty name stands for all functions.
func countSuspended(stoke *stoketest.Server, function string) (count int) {
	for _, instance := range stoke.Instances(function) {
		if instance.State == v1.InstanceSuspended {
			count++
		}
	}
	return count
}

// BenchmarkApp times a real app's first request after a suspension, and with no instance at all.
// The baseline starts the same app with its own command.
func BenchmarkApp(b *testing.B) {
	const samples = 30
	for _, app := range []app{expressApp, honoApp, fastAPIApp} {
		b.Run(app.name, func(b *testing.B) {
			stoketest.Need(b, app.needs...)
			dir := app.install(b)
			stoke := stoketest.Start(b)
			stoke.Deploy("suspends", app.sourceDir(), "--idletimeout=0")
			stoke.Deploy("stops", app.sourceDir(), "--idletimeout=0", "--suspend=0")
			call := func(function string) func() error {
				return func() error { return fetch(noKeepAliveClient, stoke.Router+"/"+function, appGreeting) }
			}
			// An app's first request runs code for the first time. A suspended app has normally been through that.
			stoketest.Must(b, call("suspends")())

			var own, wakeUp, warm, cold []time.Duration
			for range samples {
				stoke.AwaitInstances("stops", 0)
				stoketest.Eventually(b, "the app is suspended", func() bool { return countSuspended(stoke, "suspends") == 1 })
				stoke.AwaitWarm(app.environment, 3)
				own = append(own, app.timeOwnStart(b, dir))
				wakeUp = append(wakeUp, timeAfterPause(b, call("suspends")))
				warm = append(warm, timeAfterPause(b, call("suspends")))
				cold = append(cold, timeAfterPause(b, call("stops")))
			}
			ownMS, wakeUpMS, coldMS := percentileMS(own, 50), percentileMS(wakeUp, 50), percentileMS(cold, 50)
			reportMetrics(b, ownMS, "own-start-ms", wakeUpMS, "wake-up-ms", percentileMS(warm, 50), "warm-ms", coldMS, "cold-ms", coldMS/ownMS, "cold/own")
			reportAtMost(b, 0.0333, wakeUpMS/ownMS, "wake-up/own")
			if app.coldTarget > 0 {
				reportAtMost(b, app.coldTarget, coldMS/ownMS, "cold/own")
			}
		})
	}
}

// BenchmarkSuspended compares a server that has 200 suspended Hono apps with a server that has the same functions and no instances.
func BenchmarkSuspended(b *testing.B) {
	const apps, quietTime = 200, 30 * time.Second
	stoketest.Need(b, honoApp.needs...)
	start := func(suspend string, wantSuspended int) *stoketest.Server {
		stoke := stoketest.Start(b)
		stoke.Deploy("first", honoApp.sourceDir(), "--idletimeout=0", "--suspend=0")
		first, err := stoke.Client.Functions(stoke.Namespace).Get(b.Context(), "first")
		stoketest.Must(b, err)
		for i := range apps {
			name := fmt.Sprint("app", i)
			stoke.Run("fn", "create", name, "--env=node", "--pkg", first.Spec.Package.PackageRef.Name, "--idletimeout=0", "--suspend", suspend)
			stoke.Run("fn", "test", name)
		}
		stoke.Run("deploy", stoketest.File(b, "hello.js", node.hello("hello")), "--onceonly", "--suspend=0")
		stoketest.Must(b, fetch(noKeepAliveClient, stoke.Router+"/hello", "hello"))
		stoketest.Eventually(b, "every app is idle", func() bool {
			return countSuspended(stoke, "") == wantSuspended && len(stoke.Instances("")) == wantSuspended+3
		})
		return stoke
	}
	with, without := start("1h", apps), start("0", 0)

	time.Sleep(70 * time.Second) // The pool goes on checking a version for a minute after its last instance has stopped.
	withBefore, withoutBefore := treeCPUTime(b, with.ServerPID()), treeCPUTime(b, without.ServerPID())
	time.Sleep(quietTime)
	withPercent := 100 * float64(treeCPUTime(b, with.ServerPID())-withBefore) / float64(quietTime)
	withoutPercent := 100 * float64(treeCPUTime(b, without.ServerPID())-withoutBefore) / float64(quietTime)
	reportMetrics(b, withPercent, "cpu-%", withoutPercent, "baseline-cpu-%", treePSS(b, with.ServerPID()), "MiB")
	reportAtMost(b, 0.2, withPercent-withoutPercent, "added-cpu-%")

	coldStarts := map[*stoketest.Server][]time.Duration{}
	for range coldSamples {
		for _, stoke := range []*stoketest.Server{with, without} {
			stoke.AwaitWarm("node", 3)
			took := timeAfterPause(b, func() error { return fetch(noKeepAliveClient, stoke.Router+"/hello", "hello") })
			coldStarts[stoke] = append(coldStarts[stoke], took)
			stoke.AwaitInstances("hello", 0)
			stoke.AwaitWarm("node", 3)
		}
	}
	withMS, withoutMS := percentileMS(coldStarts[with], 50), percentileMS(coldStarts[without], 50)
	reportMetrics(b, withMS, "cold-ms", withoutMS, "baseline-cold-ms")
	reportAtMost(b, 1.1, withMS/withoutMS, "cold/baseline")
}
