//go:build !cluster

package workflows

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// This file tests WorkflowRun objects.

func runObjectYAML(name, workflow string, fields ...string) string {
	return harness.Manifest("WorkflowRun", name, "workflowRef: "+workflow+", "+strings.Join(fields, ", "))
}

// createRunObject creates a WorkflowRun through the API, which does not wait for it to start.
func createRunObject(t *testing.T, stoke *stoketest.Platform, name string, spec v1.WorkflowRunSpec) {
	t.Helper()
	object := &v1.WorkflowRun{Spec: spec}
	object.Name = name
	_, err := stoke.Client.WorkflowRuns(stoke.Namespace).Create(t.Context(), object)
	stoketest.Must(t, err)
}

// awaitRunObject returns a WorkflowRun once it has a phase. For the phase Running, it also waits for an active state.
func awaitRunObject(t *testing.T, stoke *stoketest.Platform, name, phase string) (object *v1.WorkflowRun) {
	t.Helper()
	stoketest.Eventually(t, "WorkflowRun "+name+" is "+phase, func() bool {
		var err error
		object, err = stoke.Client.WorkflowRuns(stoke.Namespace).Get(t.Context(), name)
		stoketest.Must(t, err)
		return object.Status.Phase == phase && (phase != v1.RunRunning || len(object.Status.ActiveStates) > 0)
	})
	return object
}

func runObjectNames(t *testing.T, stoke *stoketest.Platform) (names []string) {
	t.Helper()
	list, err := stoke.Client.WorkflowRuns(stoke.Namespace).List(t.Context(), client.ListOptions{})
	stoketest.Must(t, err)
	for _, object := range list.Items {
		names = append(names, object.Name)
	}
	return names
}

// storedRunIDs returns the ids of the runs that a filter selects, in alphabetical order.
func storedRunIDs(t *testing.T, stoke *stoketest.Platform, filter client.RunFilter) (ids []string) {
	t.Helper()
	list, err := stoke.Client.Runs(stoke.Namespace).List(t.Context(), filter, 100, "")
	stoketest.Must(t, err)
	for _, run := range list.Items {
		ids = append(ids, run.ID)
	}
	slices.Sort(ids)
	return ids
}

func TestAWorkflowRunShowsAndControlsItsRun(t *testing.T) {
	stoke := harness.StartEmptyServer(t).Platform
	const (
		numbers = "[123456789012345678901234567890,1.10]"
		pausing = "{startAt: b, states: {b: {type: Wait, duration: 1ms, end: true}}}"
	)
	large := `"` + strings.Repeat("x", 64<<10) + `"`
	stoke.Apply(runObjectYAML("small", "same", "input: "+numbers) + runObjectYAML("large", "same", "input: "+large) +
		runObjectYAML("failed", "failing") + runObjectYAML("busy", "each", "input: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]") +
		runObjectYAML("cancelled", "sleeping") + runObjectYAML("deleted", "sleeping") +
		machineYAML("same", succeedingStates) + machineYAML("failing", failingStates) + machineYAML("sleeping", sleepingStates) +
		machineYAML("each", "a: {type: Map, itemsPath: $, end: true, branches: ["+pausing+"]}"))

	t.Run("status", func(t *testing.T) {
		small := awaitRunObject(t, stoke, "small", v1.RunSucceeded)
		stoketest.Equal(t, "the output", string(small.Status.Output), numbers)
		stoketest.Equal(t, "the observed generation", small.Status.ObservedGeneration, small.Generation)
		stoketest.Equal(t, "Accepted", condition.Of(small, v1.ConditionAccepted).IsTrue(), true)
		if small.Status.StartedAt.IsZero() || small.Status.FinishedAt.Before(&small.Status.StartedAt) || small.Status.FinishedAt.IsZero() {
			t.Errorf("the status has wrong times: %+v", small.Status)
		}
		failed := awaitRunObject(t, stoke, "failed", v1.RunFailed).Status
		stoketest.Equal(t, "the error", failed.ErrorType+" "+failed.Cause, `Fission.Failed "the run has reached state a"`)
		events := awaitRunObject(t, stoke, "busy", v1.RunSucceeded).Status.RecentEvents
		stoketest.Equal(t, "the number of events", len(events), 20)
		stoketest.Equal(t, "the last event", events[len(events)-1].Type, v1.EventRunSucceeded)
	})

	t.Run("a large output", func(t *testing.T) {
		status := awaitRunObject(t, stoke, "large", v1.RunSucceeded).Status
		stoketest.Equal(t, "the size of the output in the status", len(status.Output), 0)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, stoke.API+status.OutputRef, nil)
		stoketest.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+stoke.Token)
		stoke.Do(request).Expect(t, http.StatusOK, `"output":`+large)
	})

	t.Run("the spec cannot change", func(t *testing.T) {
		stoke.Apply(runObjectYAML("small", "same", "input: "+numbers))
		changed := stoketest.File(t, "run.yaml", runObjectYAML("small", "same", "input: 2"))
		stoketest.Contains(t, stoke.Fail("apply", "-f", changed), "a run cannot change")
	})

	t.Run("cancelling", func(t *testing.T) {
		stoketest.Equal(t, "the active states", awaitRunObject(t, stoke, "cancelled", v1.RunRunning).Status.ActiveStates, []string{"a"})
		stoke.Apply(runObjectYAML("cancelled, annotations: {fission.io/cancel-requested: 'true'}", "sleeping"))
		stoketest.Equal(t, "the active states", awaitRunObject(t, stoke, "cancelled", v1.RunCancelled).Status.ActiveStates, nil)
	})

	t.Run("deletion", func(t *testing.T) {
		awaitRunObject(t, stoke, "deleted", v1.RunRunning)
		for _, name := range []string{"deleted", "failed"} {
			stoketest.Must(t, stoke.Client.WorkflowRuns(stoke.Namespace).Delete(t.Context(), name, client.DeleteOptions{}))
		}
		// An object that takes a deleted object's name gets a new run.
		createRunObject(t, stoke, "failed", v1.WorkflowRunSpec{WorkflowRef: "same"})
		awaitRunObject(t, stoke, "failed", v1.RunSucceeded)
		stoketest.Eventually(t, "the run has been deleted", func() bool {
			_, err := stoke.Client.Runs(stoke.Namespace).Get(t.Context(), "deleted")
			return apierrors.IsNotFound(err)
		})
	})

	t.Run("before its workflow", func(t *testing.T) {
		createRunObject(t, stoke, "early", v1.WorkflowRunSpec{WorkflowRef: "late"})
		createRunObject(t, stoke, "unwanted", v1.WorkflowRunSpec{WorkflowRef: "late"})
		early := awaitRunObject(t, stoke, "early", v1.RunPending)
		stoketest.Equal(t, "the reason", condition.Of(early, v1.ConditionAccepted).Reason, v1.ReasonWorkflowNotFound)
		awaitRunObject(t, stoke, "unwanted", v1.RunPending)
		stoke.Run("workflow", "runs", "cancel", "unwanted")
		awaitRunObject(t, stoke, "unwanted", v1.RunCancelled)
		stoke.Apply(machineYAML("late", succeedingStates))
		awaitRunObject(t, stoke, "early", v1.RunSucceeded)
		stoketest.Equal(t, "the runs", storedRunIDs(t, stoke, client.RunFilter{Workflow: "late"}), []string{"early"})
	})

	t.Run("runs that cannot start", func(t *testing.T) {
		stoke.Apply(machineYAML("failing", succeedingStates))
		createRunObject(t, stoke, "stale", v1.WorkflowRunSpec{WorkflowRef: "failing", WorkflowGeneration: 1})
		stoketest.Contains(t, awaitRunObject(t, stoke, "stale", v1.RunFailed).Status.Cause, "has generation 2")

		runToEnd(t, stoke, "same", "taken", "1")
		createRunObject(t, stoke, "taken", v1.WorkflowRunSpec{WorkflowRef: "same", Input: json.RawMessage("2")})
		stoketest.Contains(t, awaitRunObject(t, stoke, "taken", v1.RunFailed).Status.Cause, "has the id taken")
		stoketest.Equal(t, "the run that had the id", endingOf(awaitEndedRun(t, stoke, "taken")), "Succeeded 1")
	})
}

func TestASpecDirectoryStartsItsWorkflowRunOnce(t *testing.T) {
	stoke := harness.StartEmptyServer(t).Platform
	dir := filepath.Join(t.TempDir(), "specs")
	stoke.Run("spec", "init", "--specdir", dir)
	stoke.Run("workflow", "create", "-f", stoketest.File(t, "same.yaml", machineYAML("same", succeedingStates)), "--spec", "--specdir", dir)
	harness.WriteFile(t, dir, "run.yaml", runObjectYAML("once", "same", "input: {b: 1.10, a: '<'}"))

	stoke.Run("spec", "apply", "--specdir", dir)
	stoketest.Equal(t, "the run", endingOf(awaitEndedRun(t, stoke, "once")), `Succeeded {"a":"\u003c","b":1.10}`)
	stoketest.Contains(t, stoke.Run("spec", "apply", "--specdir", dir, "--delete"), "Everything up to date.")

	stoke.Run("spec", "destroy", "--specdir", dir)
	stoketest.Eventually(t, "the run has been deleted", func() bool { return storedRunIDs(t, stoke, client.RunFilter{}) == nil })
}

func TestAServerThatStartsDeletesOldRuns(t *testing.T) {
	t.Parallel()
	var flags []string
	stoke := stoketest.Setup{Prepare: func(serve *exec.Cmd) { serve.Args = append(serve.Args, flags...) }}.Start(t)
	const sleepsIfTrue = "a: {type: Choice, choices: [{variable: $, booleanEquals: true, next: b}], default: c}, " +
		"b: {type: Wait, duration: 1h, end: true}, c: {type: Succeed}"
	stoke.Apply(machineYAML("counted", sleepsIfTrue, "historyRetention: {maxCount: 2}") +
		machineYAML("aged", sleepsIfTrue, "historyRetention: {maxAge: 1ms}") +
		machineYAML("plain", sleepsIfTrue) +
		runObjectYAML("counted-object", "counted") + runObjectYAML("plain-object", "plain") + runObjectYAML("sleeping", "aged", "input: true"))
	awaitEndedRun(t, stoke.Platform, "counted-object")
	awaitEndedRun(t, stoke.Platform, "plain-object")
	for _, id := range []string{"counted-1", "counted-2", "counted-3", "aged-1", "plain-1"} {
		workflow, _, _ := strings.Cut(id, "-")
		runToEnd(t, stoke.Platform, workflow, id, "")
	}

	stoke.Stop()
	flags = []string{"--run-retention=1ms"}
	stoke.Launch()
	stoketest.Eventually(t, "only the runs to keep are left", func() bool {
		return slices.Equal(storedRunIDs(t, stoke.Platform, client.RunFilter{}), []string{"counted-2", "counted-3", "plain-object", "sleeping"})
	})
	stoketest.Equal(t, "the WorkflowRuns", runObjectNames(t, stoke.Platform), []string{"plain-object", "sleeping"})
}
