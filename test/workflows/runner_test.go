package workflows

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A runner starts and follows the runs of one workflow. Its methods end the test on an error.
type runner struct {
	t        *testing.T
	stoke    *stoketest.Platform
	workflow string
}

func (r runner) runs() client.Runs { return r.stoke.Client.Runs(r.stoke.Namespace) }

func (r runner) encode(value any) json.RawMessage {
	r.t.Helper()
	encoded, err := json.Marshal(value)
	stoketest.Must(r.t, err)
	return encoded
}

// get returns a run with its steps.
func (r runner) get(id string) v1.Run {
	r.t.Helper()
	run, err := r.runs().Get(r.t.Context(), id)
	stoketest.Must(r.t, err)
	return run
}

// awaitSuspended waits until a run has no session, and so can go on only by a replay. A list says what a run waits for only then.
func (r runner) awaitSuspended(id string) {
	r.t.Helper()
	stoketest.Eventually(r.t, "run "+id+" is suspended", func() bool {
		list, err := r.runs().List(r.t.Context(), client.RunFilter{Workflow: r.workflow}, 1000, "")
		stoketest.Must(r.t, err)
		i := slices.IndexFunc(list.Items, func(run v1.Run) bool { return run.ID == id })
		if i >= 0 && list.Items[i].HasEnded() {
			r.t.Fatalf("run %s has ended early, as %s: %s", id, list.Items[i].Phase, list.Items[i].Message)
		}
		return i >= 0 && strings.Contains(list.Items[i].Message, "waiting for event")
	})
}

// awaitEnd returns a run with its steps, once the run has ended.
func (r runner) awaitEnd(id string) v1.Run {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 90*time.Second)
	defer cancel()
	if _, err := r.runs().Await(ctx, id); err != nil {
		run := r.get(id)
		r.t.Fatalf("run %s has not ended: %v\nits message: %s\nits steps: %s", id, err, run.Message, summarizeSteps(run))
	}
	return r.get(id)
}

// expectOutput waits until a run has ended, and checks that it has succeeded with some JSON.
func (r runner) expectOutput(id, want string) v1.Run {
	r.t.Helper()
	run := r.awaitEnd(id)
	if run.Phase != v1.RunSucceeded {
		r.t.Fatalf("run %s has ended as %s: %+v", id, run.Phase, run.Error)
	}
	var got, wanted any
	if run.Output != nil {
		stoketest.Must(r.t, json.Unmarshal(run.Output, &got))
	}
	stoketest.Must(r.t, json.Unmarshal([]byte(want), &wanted))
	stoketest.Equal(r.t, "the output of run "+id, string(r.encode(got)), string(r.encode(wanted)))
	return run
}

// summarizeSteps describes a run's steps, as in "charge, ship x4 Failed". It leaves out a single attempt, and success.
func summarizeSteps(run v1.Run) string {
	var summaries []string
	for _, step := range run.Steps {
		summary := step.Name
		if step.Attempts > 1 {
			summary += fmt.Sprint(" x", step.Attempts)
		}
		if step.Status != v1.StepSucceeded {
			summary += " " + step.Status
		}
		summaries = append(summaries, summary)
	}
	return strings.Join(summaries, ", ")
}
