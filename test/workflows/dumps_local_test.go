//go:build !cluster

package workflows

import (
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// dumpedWorkflow draws a random number, and then waits for two events. If its input is "fail", it fails unless $FIXED is set.
const dumpedWorkflow = `module.exports = Stoke.workflow(async (step, input) => {
	const drawn = await step.run('draw', () => Math.random());
	if (input === 'fail') return step.run('check', () => { if (!process.env.FIXED) throw new Stoke.FinalError('not yet'); return drawn; });
	await Promise.race([step.sleep('long', '1d'), step.waitFor('wake')]);
	return [drawn, await step.waitFor('kept')];
});`

// awaitDumpedSteps returns a run once it has a number of steps.
func awaitDumpedSteps(t *testing.T, stoke *stoketest.Platform, id string, count int) (run v1.Run) {
	t.Helper()
	stoketest.Eventually(t, "run "+id+" has reached its steps", func() bool {
		var err error
		run, err = stoke.Client.Runs(stoke.Namespace).Get(t.Context(), id)
		stoketest.Must(t, err)
		return len(run.Steps) >= count
	})
	return run
}

func TestADumpWithDataCarriesRunsToAnotherServer(t *testing.T) {
	old := harness.StartNode(t)
	old.Run("deploy", stoketest.File(t, "order.js", dumpedWorkflow))
	old.Run("workflow", "run", "order", "--id=waiting")
	old.Run("workflow", "signal", "waiting", "kept", `--data="kept"`)
	waiting := awaitDumpedSteps(t, old, "waiting", 3)
	failed := runToEnd(t, old, "order", "failed", `"fail"`)
	// The run that waits is on a version that no longer serves.
	old.Run("fn", "update", "order", "--code", stoketest.File(t, "order.js", "process.env.FIXED = 1;\n"+strings.Replace(dumpedWorkflow, "[drawn,", "['new',", 1)))

	old.Apply(machineYAML("hour", sleepingStates) + runObjectYAML("hour", "hour") + machineYAML("moment", "a: {type: Wait, duration: 1s, end: true}"))
	hour := awaitDumpedSteps(t, old, "hour", 1)
	awaitRunObject(t, old, "hour", v1.RunRunning)
	// On a slow machine this run may end before the dump. It must have the same ending either way.
	old.Run("workflow", "run", "moment", "--id=moment", "--input=7")
	file := filepath.Join(t.TempDir(), "all.zip")
	old.Run("dump", file, "--data")

	fresh := stoketest.Start(t).Platform
	stdout, stderr, _ := fresh.Try("restore", file)
	stoketest.Contains(t, stdout+stderr, "4 workflow runs")

	fresh.Run("workflow", "signal", "waiting", "wake")
	stoketest.Equal(t, "the run that waited", endingOf(awaitEndedRun(t, fresh, "waiting")), "Succeeded ["+string(waiting.Steps[0].Output)+`,"kept"]`)
	stoketest.Equal(t, "the run that failed", awaitEndedRun(t, fresh, "failed"), failed)
	stoketest.Equal(t, "its output after a retry", fresh.Run("workflow", "runs", "retry", "failed", "--latest", "--wait"), string(failed.Steps[0].Output))
	stoketest.Equal(t, "the short sleep", endingOf(awaitEndedRun(t, fresh, "moment")), "Succeeded 7")
	stoketest.Equal(t, "the long sleep", awaitDumpedSteps(t, fresh, "hour", 1).Steps, hour.Steps)

	awaitRunObject(t, fresh, "hour", v1.RunRunning)
	fresh.Run("workflow", "runs", "cancel", "hour")
	awaitRunObject(t, fresh, "hour", v1.RunCancelled)
}

func TestADumpWithoutDataStartsNoWorkflowRunAgain(t *testing.T) {
	old := harness.StartEmptyServer(t).Platform
	old.Apply(machineYAML("same", succeedingStates) + machineYAML("sleeping", sleepingStates) +
		runObjectYAML("finished", "same", "input: 7") + runObjectYAML("running", "sleeping"))
	createRunObject(t, old, "pending", v1.WorkflowRunSpec{WorkflowRef: "late"})
	awaitRunObject(t, old, "finished", v1.RunSucceeded)
	awaitRunObject(t, old, "running", v1.RunRunning)

	// The second round restores a dump of the first round's server.
	stoke := old
	for range 2 {
		file := filepath.Join(t.TempDir(), "dump.zip")
		stoke.Run("dump", file)
		stoke = stoketest.Start(t).Platform
		stoketest.Contains(t, stoke.Fail("restore", file), "every resource was restored", "the run has started before")
		stoketest.Equal(t, "the output", string(awaitRunObject(t, stoke, "finished", v1.RunSucceeded).Status.Output), "7")
		running := awaitRunObject(t, stoke, "running", v1.RunPending)
		stoketest.Equal(t, "the reason", condition.Of(running, v1.ConditionAccepted).Reason, v1.ReasonHistoryNotFound)
	}

	stoke.Apply(machineYAML("late", succeedingStates))
	awaitRunObject(t, stoke, "pending", v1.RunSucceeded)
	stoketest.Equal(t, "the runs that have finished here", storedRunIDs(t, stoke, client.RunFilter{Status: v1.RunSucceeded}), []string{"pending"})
	stoketest.Equal(t, "the runs in progress", storedRunIDs(t, stoke, client.RunFilter{Status: v1.RunRunning}), nil)
}
