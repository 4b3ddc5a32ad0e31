//go:build !cluster

package runtimes

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// slowNodeLoad makes a Node function slow enough to load to be suspended.
const slowNodeLoad = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);\n"

// countingApps are slow to load. Each answers with the number of its requests, and logs a line on SIGTERM.
var countingApps = map[string]struct {
	files sourceFiles
	flags []string
}{
	"node": {files: sourceFiles{"app.js": slowNodeLoad + `let count = 0;
process.on('SIGTERM', () => { console.log('shutting down'); process.exit(); });
module.exports = async () => 'request ' + ++count;`}},
	"python": {files: sourceFiles{"app.py": `import itertools, signal, time
time.sleep(0.05)
count = itertools.count(1)
signal.signal(signal.SIGTERM, lambda *_: print('shutting down'))
def main():
    return f'request {next(count)}'`}},
	"command": {flags: []string{"--command", "true; node server.js"}, files: sourceFiles{"./server.js": `let count = 0;
process.on('SIGTERM', () => { console.log('shutting down'); process.exit(); });
require('http').createServer((_, response) => response.end('request ' + ++count)).listen(process.env.PORT);`}},
}

// withAndWithoutSandbox runs a test on a server with its defaults, and on a server that has neither namespaces nor cgroups.
func withAndWithoutSandbox(t *testing.T, test func(*testing.T, *stoketest.Server)) {
	t.Parallel()
	for _, mode := range []string{"auto", "off"} {
		t.Run("sandbox "+mode, func(t *testing.T) { test(t, harness.StartServer(t, "--sandbox="+mode)) })
	}
}

// awaitSuspended waits until a function's only instance is suspended, and returns that instance.
func awaitSuspended(t *testing.T, stoke *stoketest.Server, function string) v1.Instance {
	t.Helper()
	var instances []v1.Instance
	stoketest.Eventually(t, function+" is suspended", func() bool {
		instances = stoke.Instances(function)
		return len(instances) == 1 && instances[0].State == v1.InstanceSuspended
	})
	return instances[0]
}

// statesOfTree returns the scheduler's state of a process and of each of its descendants, as one letter each.
func statesOfTree(t *testing.T, pid int) string {
	processes, err := procfs.AllProcs()
	stoketest.Must(t, err)
	states := ""
	for _, process := range processes {
		stat, _ := process.Stat() // A process that has ended matches neither case.
		if stat.PID == pid {
			states += stat.State
		} else if stat.PPID == pid {
			states += statesOfTree(t, stat.PID)
		}
	}
	return states
}

func TestAnIdleAppIsFrozenAndKeepsItsMemory(t *testing.T) {
	stoketest.Need(t, stoketest.Flask)
	withAndWithoutSandbox(t, func(t *testing.T, stoke *stoketest.Server) {
		for name, app := range countingApps {
			stoke.Run(app.files.deployArgs(t, name, append(app.flags, "--idletimeout=1", "-e", "MODE=old")...)...)
			stoke.Get("/"+name).Expect(t, http.StatusOK, "request 1")
		}
		for name := range countingApps {
			states := statesOfTree(t, awaitSuspended(t, stoke, name).PID)
			if states == "" || strings.Trim(states, "T") != "" {
				t.Errorf("the processes of %s have the states %q, want only T for stopped", name, states)
			}
			stoketest.Contains(t, stoke.Run("fn", "pods", name), v1.InstanceSuspended)
			stoke.Get("/"+name).Expect(t, http.StatusOK, "request 2")
		}

		metrics := harness.ScrapeMetrics(t, stoke.Platform, stoke.Token).Body
		for name := range countingApps {
			stoketest.Contains(t, metrics, fmt.Sprintf(`stoke_wake_up_seconds_count{function=%q,namespace="default"} 1`, name))
			awaitSuspended(t, stoke, name)
			stoke.Run("fn", "update", name, "-e", "MODE=new")
			functionChecker{stoke.Platform, name}.awaitLog(t, "shutting down")
		}
	})
}

// databaseApps each query PostgreSQL through a connection that stays open. Both ignore the errors of an idle connection.
// The single client never connects again, so it would fail every request once its connection is closed.
var databaseApps = map[string]string{
	"pool":   "new pg.Pool({ connectionString: process.env.DATABASE_URL, idleTimeoutMillis: 0 }).on('error', () => {});",
	"client": "new pg.Client(process.env.DATABASE_URL).on('error', () => {}); database.connect();",
}

func TestADatabaseThatRestartsDuringASuspensionFailsNoRequest(t *testing.T) {
	withAndWithoutSandbox(t, func(t *testing.T, stoke *stoketest.Server) {
		database := stoketest.StartPostgres(t)
		var names []string
		for kind, connect := range databaseApps {
			dir := stoketest.Dir(t, sourceFiles{"server.js": slowNodeLoad + `const pg = require('pg');
const database = ` + connect + `
let count = 0;
require('http').createServer((_, response) => database.query('select 1').then(
  () => response.end('query ' + ++count), (error) => response.writeHead(500).end(error.message),
)).listen(process.env.PORT ?? 3000);`})
			stoketest.NeedNodeLibrary(t, dir, "pg", "pg")
			flags := []string{"--idletimeout=1", "--no-build", "-e", "DATABASE_URL=" + database.URL}
			stoke.Deploy(kind, dir, flags...)
			stoke.Deploy(kind+"-command", dir, append(flags, "--command", "true; node server.js")...)
			names = append(names, kind, kind+"-command")
		}
		expectAnswers := func(want string) {
			for _, name := range names {
				stoke.Get("/"+name).Expect(t, http.StatusOK, want)
			}
			for _, name := range names {
				awaitSuspended(t, stoke, name)
			}
		}

		expectAnswers("query 1")
		expectAnswers("query 2") // An open connection does not stop a wake-up.
		database.Kill()
		database.Launch()
		expectAnswers("query 1")
		functionChecker{stoke.Platform, "pool"}.awaitLog(t, "one of its connections was closed")
	})
}

func TestAnInstanceIsNotFrozenDuringBackgroundWorkOrAStream(t *testing.T) {
	stoke := harness.StartServer(t)
	code := slowNodeLoad + `module.exports = async ({ request, response }) => {
  const work = fetch(request.headers.gate);
  if (!request.query.stream) { Stoke.waitUntil(work.then(() => console.log('work ended'))); return 'accepted'; }
  response.write('first');
  await work;
  response.end('last');
};`
	// The function named idle is called last. Once it is suspended, the idle timeout has passed for the others too.
	for _, name := range []string{"works", "streams", "idle"} {
		stoke.Run(sourceFiles{"app.js": code}.deployArgs(t, name, "--idletimeout=1")...)
	}
	work := stoke.NewGate(t)
	stoke.Get("/works", "Gate: "+work.URL).Expect(t, http.StatusOK, "accepted")
	functionChecker{stoke.Platform, "streams"}.checkStreaming(t, "?stream=1", func() {
		stoke.Get("/idle", "Gate: "+stoke.Router).Expect(t, http.StatusOK, "accepted")
		awaitSuspended(t, stoke, "idle")
		for _, name := range []string{"works", "streams"} {
			stoketest.Equal(t, "the state of "+name, stoke.Instances(name)[0].State, v1.InstanceReady)
		}
	})
	work.Open()
	functionChecker{stoke.Platform, "works"}.awaitLog(t, "work ended")
	awaitSuspended(t, stoke, "works")
	awaitSuspended(t, stoke, "streams")
}

func TestOnlyDeployTurnsSuspensionOn(t *testing.T) {
	stoke := harness.StartServer(t)
	app := countingApps["node"].files
	stoke.Create("created.js", app["app.js"], "--idletimeout=1")
	stoke.Run(app.deployArgs(t, "off", "--idletimeout=1", "--suspend=0")...)
	stoke.Run(app.deployArgs(t, "off")...) // A later deploy keeps the setting.
	stoke.Run(app.deployArgs(t, "on", "--idletimeout=1")...)
	for _, name := range []string{"created", "off"} {
		stoke.Get("/"+name).Expect(t, http.StatusOK, "request 1")
	}
	stoke.AwaitInstances("created", 0)
	stoke.AwaitInstances("off", 0)
	awaitSuspended(t, stoke, "on")
	stoketest.Contains(t, stoke.Run("fn", "describe", "on"), "suspended for up to 24h")
}

func TestAnInstanceThatKeepsRunningIsNotKeptAsSuspended(t *testing.T) {
	stoke := harness.StartServer(t)
	// The first function's event loop is stuck after its first request. The second function computes whenever it is allowed to run.
	stuck := sourceFiles{"app.js": slowNodeLoad + "module.exports = async () => { setTimeout(() => { for (;;); }, 100); return 'ok'; };"}
	thawed := sourceFiles{"app.js": slowNodeLoad + "process.on('SIGCONT', () => { for (;;); }); module.exports = async () => 'ok';"}
	stoke.Run(stuck.deployArgs(t, "stuck", "--idletimeout=1", "--fntimeout=1")...)
	stoke.Run(thawed.deployArgs(t, "thawed", "--idletimeout=1")...)
	stoke.Get("/stuck").Expect(t, http.StatusOK, "ok")
	stoketest.Must(t, syscall.Kill(awaitSuspended(t, stoke, "thawed").PID, syscall.SIGCONT))

	functionChecker{stoke.Platform, "thawed"}.awaitLog(t, "SIGCONT and it kept running")
	functionChecker{stoke.Platform, "stuck"}.awaitLog(t, "its runtime has not responded for 1s")
	stoke.KillInstance(stoke.InstanceNames("stuck")[0]) // It would use a core for its whole grace period.
}

func TestGunicornDoesNotTakeItsFrozenWorkersForStuck(t *testing.T) {
	stoketest.Need(t, stoketest.Flask, stoketest.Gunicorn)
	stoke := harness.StartServer(t)
	// The request is slow, so the master checks its workers during the request.
	files := sourceFiles{"./app.py": "import flask, time\napp = flask.Flask('app')\n@app.get('/')\ndef index():\n    time.sleep(1.1)\n    return 'ok'"}
	stoke.Run(files.deployArgs(t, "app", "--idletimeout=1", "--command", "gunicorn app:app --workers 3 --timeout 4 --bind 0.0.0.0:$PORT")...)
	processes := statesOfTree(t, awaitSuspended(t, stoke, "app").PID)
	time.Sleep(4 * time.Second) // This is gunicorn's timeout.
	stoke.Get("/app").Expect(t, http.StatusOK, "ok")
	stoketest.Equal(t, "the processes after the next suspension", statesOfTree(t, awaitSuspended(t, stoke, "app").PID), processes)
	if log := harness.ReadLog(stoke.Platform, "app"); strings.Contains(log, "TIMEOUT") {
		t.Errorf("gunicorn killed a worker:\n%s", log)
	}
}

func TestATracingLibrarySeesEachRequestOnce(t *testing.T) {
	stoke := harness.StartServer(t)
	tracing := slowNodeLoad + `const http = require('http'), { emit } = http.Server.prototype;
let seen = 0;
http.Server.prototype.emit = function (event, ...args) { seen += event === 'request'; return emit.call(this, event, ...args); };
`
	functions := map[string]string{
		"app":     "http.createServer((_, response) => response.end('seen ' + seen)).listen(3000);",
		"handler": "module.exports = async () => 'seen ' + seen;",
	}
	for name, code := range functions {
		stoke.Run(sourceFiles{"app.js": tracing + code}.deployArgs(t, name, "--idletimeout=1")...)
	}
	for name := range functions {
		awaitSuspended(t, stoke, name)
		stoke.Get("/"+name).Expect(t, http.StatusOK, "seen 1")
	}
}

func TestAKilledServerOfASuspendedCommandFailsNoRequest(t *testing.T) {
	stoke := harness.StartServer(t, "--sandbox=off") // Without namespaces, the server knows its real pid.
	files := sourceFiles{"./server.js": "require('http').createServer((_, response) => response.end(String(process.pid))).listen(process.env.PORT);"}
	stoke.Run(files.deployArgs(t, "app", "--idletimeout=1", "--command", "true; node server.js")...)
	pid, err := strconv.Atoi(stoke.Get("/app").Body)
	stoketest.Must(t, err)
	awaitSuspended(t, stoke, "app")
	stoketest.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	stoketest.Eventually(t, "the server has ended", func() bool { return statesOfTree(t, pid) == "Z" })
	stoke.Get("/app").Expect(t, http.StatusOK, "")
}
