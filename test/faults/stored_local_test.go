//go:build !cluster

package faults

import (
	"archive/zip"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// storedDir has a directory for each storage format, with what a past version of Stoke stored.
// These directories must never be edited or regenerated.
const storedDir = "../testdata/stored"

const (
	firstFormatWithProjects = 2
	// firstFormatWithState also has volumes, and its dump has data.
	firstFormatWithState = 3
	firstFormatWithRuns  = 4
)

var newStored = flag.String("new-stored", "", "add a directory with this `number` to test/testdata/stored, with what this version stores")

// createOneOfEverything makes a server store one of each kind of data. It returns the secret of a token that may call routes.
func createOneOfEverything(t *testing.T, stoke *stoketest.Server) (secret string) {
	stoke.Run("secret", "create", "keys", "--from-literal=N=2")
	stoke.Run("configmap", "create", "settings", "--from-literal=colour=green")
	stoke.Create("f.js", harness.AnsweringWithN("one"))
	stoke.Run("fn", "publish", "f", "--alias=old")
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.AnsweringWithN("two")), "--env-from=secret/keys", "--configmap=settings")
	stoke.Run("route", "create", "old", "--function=f:old", "--url=/old", "--require-token")
	stoke.Run("timer", "create", "yearly", "--function=f", "--cron", harness.LeapDayCron)
	stoke.Run("watch", "create", "aliases", "--function=f", "--type=functionaliases")
	stoke.Deploy("built", stoketest.Dir(t, map[string]string{"build.sh": "#!/bin/sh\nprintf '#!/bin/sh\\necho built' >main; chmod +x main\n"}))
	stoke.Create("py.py", "def main():\n    print('said long ago')\n    return 'python'\n", "-n", "other")
	stoke.Get("/py").Expect(t, http.StatusOK, "python")
	stoke.AwaitOutput("said long ago", "fn", "log", "py", "-n", "other")

	for _, n := range []string{"1", "2"} {
		stoke.Run("deploy", stoketest.Dir(t, map[string]string{
			"stoke.yaml": "name: shop\nfunctions: {cart: {path: cart.js, env-file: .env}}", "cart.js": harness.AnsweringWithN("cart" + n), ".env": "N=" + n,
		}))
	}

	stoke.Create("events.js", harness.Receiver, "--async-retry-backoff=5m")
	stoke.Run("mqtrigger", "create", "orders", "--function=f", "--mqtype=statestore", "--topic=orders")
	stoke.Run("topic", "publish", "orders", `--data="an order"`)
	stoke.AwaitOutput(" 0 events", "check")
	harness.CallAsync(t, stoke.Platform, "/events?fail=422", "rejected")
	harness.AwaitDeadLetters(t, stoke.Platform, "events", 1)
	harness.CallAsync(t, stoke.Platform, "/events?fail=500", "waiting")
	harness.AwaitDeliveries(t, stoke.Platform, "events", 2)

	stoke.Create("keeper.js", keeper, "--state", "--volume=files")
	stoke.Get("/keeper").Expect(t, http.StatusOK, "1 x")
	createRuns(t, stoke)
	return stoke.Run("token", "create", "caller", "--call-only")
}

// approval is a workflow that sleeps until it is woken, and then takes an event. With the input "fail", a step fails unless a key is set.
// The result of its first step depends on that key too, which shows whether the step is repeated.
const approval = `
module.exports = Stoke.workflow(async (step, input) => {
	const first = await step.run('first', () => Stoke.state.get('later').then((isLater) => isLater ? 'repeated' : 'stored'));
	if (input === 'fail') {
		await step.run('check', async () => { if (!await Stoke.state.get('later')) throw new Stoke.FinalError('too early'); });
		return first;
	}
	await Promise.race([step.sleep('long', '365d'), step.waitFor('wake')]);
	return [first, await step.waitFor('approved')];
});`

// createRuns stores a run that sleeps and has a kept event, a run that has failed, and a finished run of a state machine.
func createRuns(t *testing.T, stoke *stoketest.Server) {
	stoke.Run("deploy", stoketest.File(t, "approval.js", approval), "--state")
	stoke.Run("workflow", "run", "approval", "--id=sleeping")
	stoke.Run("workflow", "signal", "sleeping", "approved", `--data="kept"`)
	stoke.AwaitOutput("wake", "workflow", "runs", "describe", "sleeping")
	stoketest.Contains(t, stoke.Fail("workflow", "run", "approval", "--id=failed", `--input="fail"`, "--wait"), "too early")

	stoke.Apply(harness.Manifest("Workflow", "machine", `startAt: each, states: {each: {type: Map, itemsPath: $, end: true,
		branches: [{startAt: call, states: {call: {type: Task, function: {name: f, alias: old}, end: true}}}]}}`) +
		harness.Manifest("WorkflowRun", "finished", "workflowRef: machine, input: [1, 2]"))
	awaitFinishedObject(t, stoke)
}

func awaitFinishedObject(t *testing.T, stoke *stoketest.Server) {
	stoketest.Eventually(t, "the WorkflowRun has its output", func() bool {
		object, err := stoke.Client.WorkflowRuns(stoke.Namespace).Get(t.Context(), "finished")
		stoketest.Must(t, err)
		return string(object.Status.Output) == `["one","one"]`
	})
}

func checkStoredRuns(t *testing.T, stoke *stoketest.Server) {
	stoke.Run("fn", "state", "set", "approval", "--key=later", "--value=true")
	// The sleep ends by itself a year after it was stored. The run has then ended, and refuses this event.
	stoke.Try("workflow", "signal", "sleeping", "wake")
	stoketest.Equal(t, "the run that slept", stoke.Run("workflow", "run", "approval", "--id=sleeping", "--wait"), `["stored","kept"]`)
	stoketest.Equal(t, "the run that failed", stoke.Run("workflow", "runs", "retry", "failed", "--wait"), `"stored"`)

	awaitFinishedObject(t, stoke)
	stoketest.Contains(t, stoke.Run("workflow", "runs", "history", "finished", "--io"), "call[1]", "BranchesJoined", `["one","one"]`)
	stoketest.Equal(t, "a new run", stoke.Run("workflow", "run", "machine", "--input=[1]", "--wait"), `["one"]`)
}

// keeper counts its calls in its state and in a file on its volume.
const keeper = `
const fs = require('node:fs');
const file = process.env.STOKE_VOLUME + '/calls';
module.exports = async () => {
	fs.appendFileSync(file, 'x');
	return await Stoke.state.update('calls', (calls = 0) => calls + 1) + ' ' + fs.readFileSync(file);
};`

// recordStoredFormat creates dir, and saves in it a data directory and a dump that this version of Stoke wrote.
func recordStoredFormat(t *testing.T, dir string) {
	stoketest.Must(t, os.Mkdir(dir, 0o755)) // this fails if the directory exists, which protects recorded data
	stoke := stoketest.Start(t)
	harness.WriteFile(t, dir, "caller", createOneOfEverything(t, stoke))
	stoke.Run("dump", filepath.Join(dir, "dump.zip"), "--secrets", "--data")
	stoke.Stop()
	stoketest.Must(t, os.RemoveAll(filepath.Join(stoke.DataDir, "build-cache")))
	f, err := os.Create(filepath.Join(dir, "data.zip"))
	stoketest.Must(t, err)
	w := zip.NewWriter(f)
	stoketest.Must(t, w.AddFS(os.DirFS(stoke.DataDir)))
	stoketest.Must(t, w.Close())
	stoketest.Must(t, f.Close())
}

func checkStoredResources(t *testing.T, stoke *stoketest.Server, secret string) {
	for path, answer := range map[string]string{"/f": "two2", "/old": "one", "/built": "built", "/py": "python"} {
		stoke.Get(path, "Authorization: Bearer "+secret).Expect(t, http.StatusOK, answer)
	}
	stoke.Get("/old").Expect(t, http.StatusUnauthorized, "")
	stoketest.Equal(t, "the versions", harness.VersionNumbers(stoke.Platform, "f"), "1 2")
	stoketest.Equal(t, "the timer's answer", stoke.Run("timer", "run", "yearly"), "two2")
	stoketest.Contains(t, stoke.Run("configmap", "get", "settings", "-o", "yaml")+stoke.Run("mqtrigger", "list")+stoke.Run("watch", "list"), "colour: green", "orders", "aliases")
	stoke.Run("fn", "rollback", "f")
	stoke.Get("/f").Expect(t, http.StatusOK, "one")
}

func checkStoredEvents(t *testing.T, stoke *stoketest.Server) {
	deadLetters, err := stoke.Client.DeadLetters(t.Context(), stoke.Namespace, client.DeadLetterOptions{}, 1)
	stoketest.Must(t, err)
	stoketest.Contains(t, stoke.Run("fn", "dlq", "show", deadLetters[0].ID, "--show-credentials"), "POST /?fail=422", "rejected")
	stoketest.Eventually(t, "the call that waited has not been lost", func() bool {
		return regexp.MustCompile(`(?s) (1 event,.* 1|0 events,.* 2) dead`).MatchString(stoke.Run("check"))
	})
}

func TestWhatEarlierVersionsStoredOpensWhole(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Python)
	if *newStored != "" {
		recordStoredFormat(t, filepath.Join(storedDir, *newStored))
	}
	dirs, _ := filepath.Glob(storedDir + "/*")
	if len(dirs) == 0 {
		t.Fatal(storedDir, " is empty")
	}
	for _, dir := range dirs {
		format, err := strconv.Atoi(filepath.Base(dir))
		stoketest.Must(t, err)
		t.Run(filepath.Base(dir)+"/data", func(t *testing.T) {
			t.Parallel()
			setup := stoketest.Setup{DataDir: t.TempDir(), Flags: []string{"--log-retention=0", "--run-retention=0"}}
			packed, err := zip.OpenReader(filepath.Join(dir, "data.zip"))
			stoketest.Must(t, err)
			stoketest.Must(t, os.CopyFS(setup.DataDir, packed))
			stoketest.Must(t, packed.Close())
			stoke := setup.Start(t)
			stoketest.Contains(t, stoke.Run("fn", "log", "py", "-n", "other")+stoke.Run("topic", "peek", "orders"), "said long ago", "an order")
			checkStoredEvents(t, stoke)
			checkStoredResources(t, stoke, harness.ReadFile(t, filepath.Join(dir, "caller")))
			if format >= firstFormatWithState {
				stoke.Get("/keeper").Expect(t, http.StatusOK, "2 xx")
			}
			if format >= firstFormatWithRuns {
				checkStoredRuns(t, stoke)
			}
			if format >= firstFormatWithProjects {
				stoke.Get("/cart").Expect(t, http.StatusOK, "cart22")
				stoke.Run("rollback", "--project=shop")
				stoke.Get("/cart").Expect(t, http.StatusOK, "cart11")
			}
		})
		t.Run(filepath.Base(dir)+"/dump", func(t *testing.T) {
			stoke := harness.StartEmptyServer(t, "--run-retention=0")
			stoke.Run("restore", filepath.Join(dir, "dump.zip"))
			if format < firstFormatWithState {
				checkStoredResources(t, stoke, stoke.Token)
				return
			}
			checkStoredEvents(t, stoke)
			checkStoredResources(t, stoke, harness.ReadFile(t, filepath.Join(dir, "caller")))
			stoke.Get("/keeper").Expect(t, http.StatusOK, "2 xx")
			if format >= firstFormatWithRuns {
				checkStoredRuns(t, stoke)
			}
		})
	}
}
