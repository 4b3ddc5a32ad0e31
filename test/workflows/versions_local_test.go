//go:build !cluster

package workflows

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// numberedWorkflow returns a workflow whose steps return a number.
// The last step fails with no retry while the sum of that number and the step's attempt is at most the input.
func numberedWorkflow(number int) string {
	return fmt.Sprintf(`const number = %d;
module.exports = Stoke.workflow(async (step, limit) => {
	const first = await step.run('first', () => number);
	await step.waitFor('go');
	return [first, await step.run('last', ({ attempt, key }) => {
		if (number + attempt <= limit) throw new Stoke.FinalError('too old for ' + key);
		return number;
	})];
});`, number)
}

func deployNumbered(t *testing.T, stoke *stoketest.Platform, number int, flags ...string) {
	t.Helper()
	stoke.Run(append([]string{"deploy", stoketest.File(t, "flow.js", numberedWorkflow(number))}, flags...)...)
}

func TestARunKeepsItsVersionUntilItNoLongerNeedsIt(t *testing.T) {
	stoke := harness.StartServer(t).Platform
	flow := runner{t, stoke, "flow"}
	deployNumbered(t, stoke, 1, "--retain-versions=1")
	flow.start("fails-once", 2)
	flow.signal("fails-once", "go", nil)
	flow.expectFailure("fails-once", "too old")
	flow.start("needs-latest", 5)
	flow.signal("needs-latest", "go", nil)
	firstFailure := flow.expectFailure("needs-latest", "too old").Error.Message
	deployNumbered(t, stoke, 2)
	flow.start("waiting", 0)
	flow.awaitSuspended("waiting")
	for number := 3; number <= 5; number++ {
		deployNumbered(t, stoke, number)
	}

	// Version 1 has only runs that have failed, and version 4 is the one that a rollback would return to.
	stoke.Run("fn", "gc-versions", "flow", "--keep=1")
	stoketest.Equal(t, "the versions", harness.VersionNumbers(stoke, "flow"), "1 2 4 5")
	flow.signal("waiting", "go", nil)
	stoketest.Equal(t, "the run's version", flow.expectOutput("waiting", "[2, 2]").Version, "flow-v2")
	flow.start("new", 0)
	flow.signal("new", "go", nil)
	flow.expectOutput("new", "[5, 5]")

	stoketest.Equal(t, "the output after a retry", stoke.Run("workflow", "runs", "retry", "fails-once", "--wait"), "[1,1]")
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "retry", "fails-once"), "only a run that has failed")
	// The message has the step's key, which a retry keeps.
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "retry", "needs-latest", "--wait"), firstFailure)
	stoketest.Equal(t, "the output on the latest version", stoke.Run("workflow", "runs", "retry", "needs-latest", "--latest", "--wait"), "[1,5]")
	stoketest.Equal(t, "the retried run's version", flow.get("needs-latest").Version, "flow-v5")

	stoketest.Eventually(t, "the old versions have been collected", func() bool { return harness.VersionNumbers(stoke, "flow") == "4 5" })
}

func TestDeletingAFunctionWithRunsInProgressNeedsForce(t *testing.T) {
	stoke := harness.StartServer(t).Platform
	flow := runner{t, stoke, "flow"}
	deployNumbered(t, stoke, 1)
	flow.start("live", 0)
	flow.awaitSuspended("live")

	stoketest.Contains(t, stoke.Fail("fn", "delete", "flow"), "1 workflow run in progress")
	stoketest.Equal(t, "the run's phase", flow.get("live").Phase, v1.RunRunning)
	stoke.Run("fn", "delete", "flow", "--force")
	flow.expectFailure("live", v1.ErrorCodeMissing)

	// The new function's first version has the name of the run's version, but other code.
	deployNumbered(t, stoke, 2)
	stoketest.Contains(t, stoke.Fail("workflow", "runs", "retry", "live", "--wait"), v1.ErrorCodeMissing)
	stoke.Run("workflow", "runs", "retry", "live", "--latest")
	flow.signal("live", "go", nil)
	flow.expectOutput("live", "[1, 2]")
	stoke.Run("fn", "delete", "flow")
}

func TestADeployGivesAWorkflowARouteOnlyIfAsked(t *testing.T) {
	stoke := harness.StartServer(t).Platform
	for _, number := range []int{1, 1, 2} {
		deployNumbered(t, stoke, number)
		stoke.Post("/flow", "0").Expect(t, http.StatusNotFound, "")
	}
	deployNumbered(t, stoke, 2, "--url=/flow")
	stoke.Post("/flow", "0").Expect(t, http.StatusAccepted, `"id"`)
	deployNumbered(t, stoke, 3)
	stoke.Post("/flow", "0").Expect(t, http.StatusAccepted, `"id"`)
}

func TestAProjectRoutesAWorkflowOnlyIfAskedAndKeepsItForItsRuns(t *testing.T) {
	stoke := harness.StartServer(t).Platform
	dir := stoketest.Dir(t, map[string]string{"flow.js": numberedWorkflow(1), "home.js": harness.Answering("home")})
	release := func(functions string) (report string) {
		t.Helper()
		harness.WriteFile(t, dir, "stoke.yaml", "name: shop\nfunctions: {home: {path: home.js}, "+functions+"}")
		stdout, stderr, ok := stoke.Try("deploy", filepath.Join(dir, "stoke.yaml"))
		if !ok {
			t.Fatalf("the release has failed: %s", stderr)
		}
		return stdout + stderr
	}

	for range 2 {
		release("hidden: {path: flow.js}, public: {path: flow.js, url: /public}")
		stoke.Get("/home").Expect(t, http.StatusOK, "home")
		stoke.Post("/hidden", "0").Expect(t, http.StatusNotFound, "")
	}
	stoke.Post("/public", "0").Expect(t, http.StatusAccepted, `"id"`)

	flow := runner{t, stoke, "hidden"}
	flow.start("live", 0)
	flow.awaitSuspended("live")
	const others = "public: {path: flow.js, url: /public}"
	stoketest.Contains(t, release(others), "hidden has 1 run in progress, so it stays")
	flow.signal("live", "go", nil)
	flow.expectOutput("live", "[1, 1]")
	release(others)
	stoketest.Contains(t, stoke.Fail("fn", "get", "hidden"), "does not exist")
}
