package workflow_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func (s *server) cancel(id string, isForced bool) {
	s.t.Helper()
	stoketest.Must(s.t, s.Cancel(s.t.Context(), storetest.Key(id), isForced))
}

// failingUntil is a step that fails for good until isFixed is set.
func failingUntil(name string, isFixed *atomic.Bool) code {
	return try(name, protocol.Options{}, func(int) error {
		if isFixed.Load() {
			return nil
		}
		return errFinal
	})
}

func TestCancellingLetsTheAttemptEndAndTheCodeCleanUp(t *testing.T) {
	// The sleep that loses the race is still pending, and must not swallow the cancellation.
	body := sequence(race(sleep("lost", "1h"), do("won", 0)), do("charge", time.Minute), do("ship", 0))
	withServer(t, compensate(body, sequence(sleep("pause", "5m"), do("refund", 0))), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(time.Second)
		s.cancel("r", false)
		stoketest.Equal(t, "phase", s.await("r").Phase, v1.RunCancelled)
		var statuses []string
		for _, step := range s.describe("r").Steps {
			statuses = append(statuses, step.Name+" "+step.Status)
		}
		stoketest.Equal(t, "steps", statuses, []string{"lost Failed", "won Succeeded", "charge Succeeded", "ship Failed", "pause Succeeded", "refund Succeeded"})
		stoketest.Equal(t, "attempts to ship", len(s.attemptTimes("r/ship")), 0)
	})
}

func TestACleanUpThatFailsCanBeRetried(t *testing.T) {
	var isFixed atomic.Bool
	withServer(t, catch(waitFor("go", ""), failingUntil("refund", &isFixed)), func(t *testing.T, s *server) {
		s.start("r")
		s.cancel("r", false)
		stoketest.Equal(t, "phase", s.await("r").Phase, v1.RunFailed)
		isFixed.Store(true)
		s.retry("r", workflow.RetryOptions{})
		stoketest.Equal(t, "phase after the retry", s.await("r").Phase, v1.RunCancelled)
	})
}

func TestCancellingReachesChildrenAndCanBeForced(t *testing.T) {
	for _, isForced := range []bool{false, true} {
		withServer(t, compensate(call("a", "child"), do("undo", 0)), func(t *testing.T, s *server) {
			s.deploy("child", compensate(waitFor("go", ""), do("undo", 0)))
			s.start("r")
			stoketest.Advance(time.Minute)
			child := s.describe("r").Steps[0].Child
			s.cancel("r", isForced)
			for _, id := range []string{"r", child} {
				stoketest.Equal(t, "phase of "+id, s.await(id).Phase, v1.RunCancelled)
				stoketest.Equal(t, "whether "+id+" has cleaned up", len(s.attemptTimes(id+"/undo")) == 1, !isForced)
			}
		})
	}
}

func TestCancellingReachesAChildThatIsStillBeingStarted(t *testing.T) {
	for cancelAt := range int64(6) {
		withServer(t, all(call("a", "child"), call("b", "child")), func(t *testing.T, s *server) {
			s.deploy("child", waitFor("go", ""))
			var messages atomic.Int64
			s.onMessage = func() bool {
				if messages.Add(1) == cancelAt+1 {
					go s.cancel("r", true)
				}
				return false
			}
			s.start("r")
			stoketest.Advance(time.Minute)
			for _, id := range s.storedIDs() {
				stoketest.Equal(t, "phase of "+id, s.describe(id).Phase, v1.RunCancelled)
			}
		})
	}
}

func TestARunFailsSoonAfterItsVersionIsDeleted(t *testing.T) {
	withServer(t, waitFor("go", ""), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(time.Second)
		storetest.Delete[*v1.FunctionVersion](t, s.store, "w-v1")
		stoketest.Advance(time.Second)
		stoketest.Contains(t, outcomeOf(s.describe("r").Run), "Failed Stoke.CodeMissing: version w-v1")
	})
}

func TestADrainStoresTheAttemptsInProgressAndBeginsNoOthers(t *testing.T) {
	withServer(t, sequence(all(do("a", 20*time.Second), call("b", "slow")), do("c", 0)), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Advance(time.Second)
		s.drain()
		stoketest.Equal(t, "attempts of the next step", len(s.attemptTimes("r/c")), 0)
		s.boot()
		stoketest.Equal(t, "output", s.outcome("r"), "[a,b] c")
		for _, step := range s.describe("r").Steps[:2] {
			stoketest.Equal(t, "attempts of "+step.Name, step.Attempts, 1)
		}
	})
}

func TestOneWorkflowsBacklogDelaysNoOtherWorkflow(t *testing.T) {
	withServer(t, do("a", time.Minute), func(t *testing.T, s *server) {
		s.limits.ActiveRuns.Max = 2
		s.deploy("other", do("b", 0))
		began := time.Now()
		for i := range 6 {
			s.start(fmt.Sprint(i))
		}
		stoketest.Must(t, s.tryStart("other", "o"))
		s.await("o")
		stoketest.Equal(t, "time of the other workflow", time.Since(began).Round(time.Second), 0)
		for i := range 6 {
			s.await(fmt.Sprint(i))
		}
		stoketest.Equal(t, "time of the backlog", time.Since(began).Round(time.Second), 3*time.Minute)
	})
}

func (s *server) storedIDs() (ids []string) {
	page, err := s.List(s.t.Context(), runstore.Filter{}, 100)
	stoketest.Must(s.t, err)
	for _, run := range page.Items {
		ids = append(ids, run.ID)
	}
	return ids
}

func TestRunsThatHaveEndedAreDeletedInTime(t *testing.T) {
	withServer(t, waitFor("go", ""), func(t *testing.T, s *server) {
		s.retention = 10 * time.Minute
		s.start("waiting")
		s.start("ended")
		s.signal("ended", "go", "")
		stoketest.Advance(9 * time.Minute)
		stoketest.Equal(t, "runs", s.storedIDs(), []string{"ended", "waiting"})
		stoketest.Advance(3 * time.Minute)
		stoketest.Equal(t, "runs after the retention", s.storedIDs(), []string{"waiting"})
	})
}

func TestAStateMachineTimesOutAndKeepsItsNewestRuns(t *testing.T) {
	withServer(t, nil, func(t *testing.T, s *server) {
		wait := v1.BranchState{Type: v1.StateWait, Duration: &metav1.Duration{Duration: 3 * time.Minute}, End: true}
		storetest.Create(t, s.store, &v1.Workflow{ObjectMeta: storetest.Named("w"), Spec: v1.WorkflowSpec{
			StartAt:          "wait",
			States:           map[string]v1.WorkflowState{"wait": {BranchState: wait}},
			Timeout:          &metav1.Duration{Duration: 2 * time.Minute},
			HistoryRetention: &v1.HistoryRetention{MaxCount: new(2)},
		}})
		for _, id := range []string{"1", "2", "3"} {
			s.start(id)
		}
		run := s.await("3")
		stoketest.Equal(t, "phase", run.Phase, v1.RunTimedOut)
		stoketest.Equal(t, "time", run.FinishedAt.Sub(run.StartedAt).Round(time.Second), 2*time.Minute)
		s.retry("3", workflow.RetryOptions{})
		stoketest.Equal(t, "phase after a retry", s.await("3").Phase, v1.RunSucceeded)
		stoketest.Advance(2 * time.Minute)
		stoketest.Equal(t, "runs", s.storedIDs(), []string{"3", "2"})
	})
}
