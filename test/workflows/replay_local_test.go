//go:build !cluster

package workflows

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// isQuickRun reports whether the seeded tests should make fewer runs.
func isQuickRun() bool { return testing.Short() || os.Getenv("STOKE_TEST_QUICK") != "" }

// A programNode is a part of a program for the workflows in testdata/code/interpreter.*. These are its operations:
//
//   - step returns a value, flaky does so on its second attempt, and sleep sleeps.
//   - sequence and parallel evaluate their nodes, and loop evaluates its first node twice.
//   - catch evaluates its nodes, and then catches the error of a step.
//   - race races its nodes against a long sleep and a wait. It then sends the wait its event, so a replay has both results.
type programNode struct {
	Op    string        `json:"op"`
	Nodes []programNode `json:"nodes,omitempty"`
}

func randomProgram(random *rand.Rand, depth int) programNode {
	pick := func(ops ...string) string { return ops[random.IntN(len(ops))] }
	if depth == 0 {
		return programNode{Op: pick("step", "step", "flaky", "sleep")}
	}
	node := programNode{Op: pick("sequence", "loop", "parallel", "parallel", "catch", "race")}
	// The first node has the full depth, so that no program is trivial.
	node.Nodes = []programNode{randomProgram(random, depth-1)}
	for range 1 + random.IntN(2) {
		node.Nodes = append(node.Nodes, randomProgram(random, random.IntN(depth)))
	}
	return node
}

type interpreterOutput struct {
	Value any
	// Points counts the points at which a session can crash: one in each attempt, and one after each result.
	Points      int
	WasReplayed bool
}

func TestACrashAtAnyPointLeavesTheOutputTheSame(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Python)
	programs := uint64(12)
	if isQuickRun() {
		programs = 6
	}
	// The race detector would spend most of its time in SQLite. So this runs the stoke on PATH, and not the race build.
	stoke := stoketest.Setup{Program: "stoke"}.Start(t).Platform
	stoke.SetPoolSize(1, "node", "python")
	stoke.Run("deploy", "testdata/code/interpreter.js", "--name=node")
	stoke.Run("deploy", "testdata/code/interpreter.py", "--name=python", "--requestsperpod=100")

	crashes := 0
	for seed := range programs {
		program := randomProgram(rand.New(rand.NewPCG(seed, 0)), 3)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			node, python := runner{t, stoke, "node"}, runner{t, stoke, "python"}
			t.Logf("the program: %s", node.encode(program))
			idOf := func(r runner, crashAt int) string { return fmt.Sprint(r.workflow, "-", seed, "-", crashAt) }
			start := func(r runner, crashAt int) {
				r.start(idOf(r, crashAt), map[string]any{"program": program, "crashAt": crashAt})
			}
			outputOf := func(r runner, crashAt int) (output interpreterOutput) {
				run := r.awaitEnd(idOf(r, crashAt))
				if run.Error != nil {
					t.Fatalf("run %s has failed: %+v", run.ID, run.Error)
				}
				stoketest.Must(t, json.Unmarshal(run.Output, &output))
				return output
			}

			const never = 0
			start(node, never)
			start(python, never)
			undisturbed := outputOf(node, never)
			stoketest.Equal(t, "Python's undisturbed value", outputOf(python, never).Value, undisturbed.Value)
			for point := 1; point <= undisturbed.Points; point++ {
				start(node, point)
				start(python, point)
			}
			for point := 1; point <= undisturbed.Points; point++ {
				for _, r := range []runner{node, python} {
					output := outputOf(r, point)
					stoketest.Equal(t, "the value of run "+idOf(r, point), output.Value, undisturbed.Value)
					stoketest.Equal(t, "whether run "+idOf(r, point)+" was replayed", output.WasReplayed, true)
					crashes++
				}
			}
		})
	}
	t.Logf("%d programs, %d crashes", programs, crashes)
}

func TestPythonsSetsOfTasksHaveOneOrderInEverySession(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Run("deploy", stoketest.File(t, "sets.py", `
import asyncio, stoke
from asyncio import as_completed

@stoke.workflow
async def main(step, _):
    async def is_own_result(value):
        return await step.run("same name", lambda: value) == value

    results = [await each for each in as_completed([is_own_result(i) for i in range(20)])]
    done, _ = await asyncio.wait([asyncio.create_task(asyncio.sleep(0, i)) for i in range(20)])
    results += [await is_own_result(task.result()) for task in done]
    await step.wait_for("go")
    return results.count(True)
`))
	sets := runner{t, stoke, "sets"}
	sets.start("replayed", nil)
	sets.awaitSuspended("replayed")
	sets.signal("replayed", "go", nil)
	sets.expectOutput("replayed", "40")
}

func TestMistakesInAnAsyncPythonWorkflowAreNamed(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Run("deploy", stoketest.File(t, "mistakes.py", `
import asyncio, stoke

@stoke.workflow
async def main(step, mistake):
    try:
        await step.wait_for("never", timeout="1ms")
    except TimeoutError:
        pass
    if mistake == "timer":
        await asyncio.wait_for(step.wait_for("approved"), 2)
    elif mistake == "condition" and step.wait_for("approved"):
        await step.run("ship", lambda: None)
    step.run("mail", lambda: None)
`))
	mistakes := runner{t, stoke, "mistakes"}
	for mistake, want := range map[string]string{
		"timer":     "asyncio's timers are not stored",
		"condition": "step 'approved' is used as a condition",
		"await":     `without waiting for step "mail"`,
	} {
		mistakes.start(mistake, mistake)
		mistakes.expectFailure(mistake, want)
	}

	stoketest.Contains(t, stoke.Fail("workflow", "get", "mistakes"), "is a workflow in code")
}
