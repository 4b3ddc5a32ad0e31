//go:build !cluster

package workflows

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// identityWorkflow is a workflow in code whose output is its input.
const identityWorkflow = `module.exports = Stoke.workflow((step, input) => step.run('same', () => input));`

// acceptedRunID returns the id of the run that a request to a route has started.
func acceptedRunID(t *testing.T, response stoketest.Response) string {
	t.Helper()
	var body struct{ ID string }
	stoketest.Must(t, json.Unmarshal([]byte(response.Expect(t, http.StatusAccepted, "").Body), &body))
	stoketest.Equal(t, "the id in the header", response.Header.Get("X-Stoke-Run-Id"), body.ID)
	return body.ID
}

// postChunked sends a body without saying how long it is.
func postChunked(stoke *stoketest.Platform, path, body string, headers ...string) stoketest.Response {
	return stoke.Do(stoke.Request(http.MethodPost, path, io.MultiReader(strings.NewReader(body)), headers...))
}

func expectAcceptedInput(t *testing.T, stoke *stoketest.Platform, response stoketest.Response, want string) {
	t.Helper()
	if got := endingOf(awaitEndedRun(t, stoke, acceptedRunID(t, response))); got != "Succeeded "+want {
		t.Errorf("the run has ended as %.100s (%d bytes), want the output %.100s", got, len(got), want)
	}
}

func TestTriggersStartRunsOfCode(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Run("deploy", stoketest.File(t, "same.js", identityWorkflow))
	checkTimerAndTopicStartRuns(t, stoke)
	checkRouteStartsRuns(t, stoke)
}

func TestTriggersStartRunsOfAStateMachine(t *testing.T) {
	stoke := harness.StartEmptyServer(t).Platform
	stoke.Apply(machineYAML("same", succeedingStates))
	checkTimerAndTopicStartRuns(t, stoke)
	checkRouteStartsRuns(t, stoke)
	stoketest.Equal(t, "the WorkflowRuns", runObjectNames(t, stoke), nil)
}

func checkTimerAndTopicStartRuns(t *testing.T, stoke *stoketest.Platform) {
	awaitRuns := func(count int) (ids []string) {
		stoketest.Eventually(t, "a trigger has started a run", func() bool {
			ids = storedRunIDs(t, stoke, client.RunFilter{Status: "succeeded"})
			return len(ids) >= count
		})
		return ids
	}
	stoke.Run("mqtrigger", "create", "orders", "--function=same", "--mqtype=statestore", "--topic=orders")
	stoke.Run("topic", "publish", "orders", `--data={"order":1}`)
	stoketest.Equal(t, "the topic's run", endingOf(awaitEndedRun(t, stoke, awaitRuns(1)[0])), `Succeeded {"order":1}`)

	stoke.Run("timer", "create", "often", "--function=same", "--cron=@every 1s")
	awaitRuns(2)
	stoke.Run("timer", "delete", "often")
}

func checkRouteStartsRuns(t *testing.T, stoke *stoketest.Platform) {
	const isJSON = "Content-Type: application/json"
	stoke.Run("route", "create", "same", "--function=same", "--url=/same", "--method=ANY")
	large := strings.Repeat("x", 500<<10)
	for body, want := range map[string]string{`{"a": 1}`: `{"a":1}`, "\uFEFF[1]\r\n": "[1]", "a=1": `"a=1"`, large: `"` + large + `"`} {
		expectAcceptedInput(t, stoke, stoke.Post("/same", body), want)
		expectAcceptedInput(t, stoke, postChunked(stoke, "/same", body), want)
	}
	stoke.Post("/same", "{", isJSON).Expect(t, http.StatusBadRequest, "not JSON")
	stoke.Post("/same", "\xff").Expect(t, http.StatusBadRequest, "JSON or text")
	stoke.Do(stoke.Request(http.MethodOptions, "/same", nil)).Expect(t, http.StatusMethodNotAllowed, "POST")
	postChunked(stoke, "/same", strings.Repeat("x", 1<<20+1)).Expect(t, http.StatusRequestEntityTooLarge, "--max-async-body")

	first := stoke.Post("/same", "1", "X-Fission-Dedup-Key: a")
	expectAcceptedInput(t, stoke, first, "1")
	stoketest.Equal(t, "the id for the same key", acceptedRunID(t, stoke.Post("/same", "2", "X-Fission-Dedup-Key: a")), acceptedRunID(t, first))
	expectAcceptedInput(t, stoke, stoke.Post("/same", "3", "X-Fission-Dedup-Key: b"), "3")
}

// Stoke learns that a function is a workflow only when its code loads, which is after the first request has been sent on.
func TestTheFirstRequestToAWorkflowThatHasNeverLoadedStartsARun(t *testing.T) {
	stoke := harness.StartNode(t)
	large := `"` + strings.Repeat("x", 500<<10) + `"`
	stoke.Create("small.js", identityWorkflow)
	first := stoke.Post("/small", "1", "X-Fission-Dedup-Key: a")
	expectAcceptedInput(t, stoke, first, "1")
	stoketest.Equal(t, "the id for the same key", acceptedRunID(t, stoke.Post("/small", "2", "X-Fission-Dedup-Key: a")), acceptedRunID(t, first))

	stoke.Create("chunked.js", identityWorkflow)
	expectAcceptedInput(t, stoke, postChunked(stoke, "/chunked", large), large)

	stoke.Create("queued.js", identityWorkflow)
	id := harness.CallAsync(t, stoke, "/queued", "[3]")
	stoketest.Equal(t, "the run of an asynchronous call", endingOf(awaitEndedRun(t, stoke, id)), "Succeeded [3]")
}
