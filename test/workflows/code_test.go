package workflows

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestANodeWorkflowSleepsWaitsCallsAndStarts(t *testing.T) {
	checkTour(t, harness.StartNode(t), ".js", `
module.exports = Stoke.workflow(async (step, input) => {
	if (input.isChild) return step.run('child', () => 'from the child');
	await step.sleep('nap', '10ms');
	const event = await step.waitFor('go');
	const started = await step.call('call', 'starter', { run: step.runId });
	return [input.word, event, started, await step.waitFor('started'), await step.call('child', 'tour', { isChild: true })];
});`, `
module.exports = async ({ request: { body } }) => {
	const id = await Stoke.start('tour', { isChild: true }, { id: 'second' });
	await Stoke.signal(body.run, 'started', 'from the function');
	return { body: { id } };
};`)
}

func TestAPythonWorkflowSleepsWaitsCallsAndStarts(t *testing.T) {
	checkTour(t, harness.StartFlask(t), ".py", `
import stoke

@stoke.workflow
def main(step, input):
    if "isChild" in input:
        return step.run("child", lambda: "from the child")
    step.sleep("nap", "10ms")
    event = step.wait_for("go")
    started = step.call("call", "starter", {"run": step.run_id})
    return [input["word"], event, started, step.wait_for("started"), step.call("child", "tour", {"isChild": True})]
`, `
import stoke
from flask import request

def main():
    id = stoke.start("tour", {"isChild": True}, id="second")
    stoke.signal(request.get_json()["run"], "started", "from the function")
    return {"id": id}
`)
}

// checkTour starts a run through a route. The run takes each kind of step, and calls a function that starts another run.
func checkTour(t *testing.T, stoke *stoketest.Platform, extension, workflow, starter string) {
	stoke.Run("deploy", stoketest.File(t, "tour"+extension, workflow), "--url=/tour")
	stoke.Run("deploy", stoketest.File(t, "starter"+extension, starter), "--no-route")
	post := func(word string) string {
		answer := stoke.Post("/tour", `{"word": "`+word+`"}`, "Content-Type: application/json", "X-Fission-Dedup-Key: once")
		var accepted struct{ ID string }
		stoketest.Must(t, json.Unmarshal([]byte(answer.Expect(t, http.StatusAccepted, "").Body), &accepted))
		return accepted.ID
	}
	id := post("first")
	stoketest.Equal(t, "the id for the same key", post("second"), id)

	tour := runner{t, stoke, "tour"}
	tour.awaitSuspended(id)
	stoke.Run("workflow", "signal", id, "go", "--data=7")
	run := tour.expectOutput(id, `["first", 7, {"id": "second"}, "from the function", "from the child"]`)
	stoketest.Equal(t, "the child's parent", tour.get(run.Steps[4].Child).Parent, id)
	tour.expectOutput("second", `"from the child"`)
}
