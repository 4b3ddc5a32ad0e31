//go:build !cluster

package workflows

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// This file has the methods of a runner that only the tests on one machine use.

func (r runner) start(id string, input any) {
	r.t.Helper()
	_, err := r.runs().Start(r.t.Context(), v1.RunRequest{Workflow: r.workflow, ID: id, Input: r.encode(input)}, 0)
	stoketest.Must(r.t, err)
}

func (r runner) signal(id, event string, data any) {
	r.t.Helper()
	stoketest.Must(r.t, r.runs().Signal(r.t.Context(), id, event, r.encode(data)))
}

func (r runner) history(id string) []v1.RunEvent {
	r.t.Helper()
	events, err := r.runs().History(r.t.Context(), id, true)
	stoketest.Must(r.t, err)
	return events
}

// expectFailure waits until a run has ended, and checks that it has failed with an error whose type or message has each text.
func (r runner) expectFailure(id string, texts ...string) v1.Run {
	r.t.Helper()
	run := r.awaitEnd(id)
	if run.Phase != v1.RunFailed {
		r.t.Fatalf("run %s has ended as %s, with the output %s", id, run.Phase, run.Output)
	}
	stoketest.Contains(r.t, run.Error.Summary(), texts...)
	return run
}
