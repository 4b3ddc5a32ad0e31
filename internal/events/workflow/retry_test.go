package workflow_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestARetryRepeatsOnlyWhatHasFailed(t *testing.T) {
	var isFixed atomic.Bool
	// The step "slow" ends after the failure, and "mail" even begins after it.
	body := all(failingUntil("ship", &isFixed), do("slow", time.Minute), sequence(do("pack", time.Second), do("mail", 0)))
	withServer(t, sequence(do("charge", 0), compensate(body, do("refund", 2*time.Second))), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Equal(t, "phase", s.await("r").Phase, v1.RunFailed)
		s.retry("r", workflow.RetryOptions{})
		stoketest.Equal(t, "phase after a retry in vain", s.await("r").Phase, v1.RunFailed)

		isFixed.Store(true)
		s.retry("r", workflow.RetryOptions{})
		stoketest.Equal(t, "output", s.outcome("r"), "charge [ship,slow,pack mail]")
		for name, want := range map[string]int{"charge": 1, "ship": 3, "slow": 1, "pack": 1, "mail": 1, "refund": 1} {
			stoketest.Equal(t, "attempts of "+name, len(s.attemptTimes("r/"+name)), want)
		}
		_, err := s.Retry(t.Context(), storetest.Key("r"), workflow.RetryOptions{})
		stoketest.Contains(t, fmt.Sprint(err), "only a run that has failed")
	})
}

func TestARetryGivesAWaitItsTimeAgainAndRetriesAChild(t *testing.T) {
	var isFixed atomic.Bool
	withServer(t, sequence(waitFor("go", "1m"), call("a", "child")), func(t *testing.T, s *server) {
		s.deploy("child", failingUntil("inner", &isFixed))
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "Fission.Timeout")
		s.retry("r", workflow.RetryOptions{})
		stoketest.Advance(59 * time.Second)
		s.signal("r", "go", "yes")
		stoketest.Equal(t, "outcome", s.outcome("r"), "Failed Error: this is final")

		stoketest.Advance(time.Second)
		isFixed.Store(true)
		s.retry("r", workflow.RetryOptions{})
		stoketest.Equal(t, "output", s.outcome("r"), "yes inner")
	})
}

func TestARunKeepsItsVersionUnlessItIsRetriedOnTheLatest(t *testing.T) {
	withServer(t, sequence(do("a", 0), sleep("nap", "1m"), failing("b")), func(t *testing.T, s *server) {
		s.start("r")
		first := storetest.Get[*v1.FunctionVersion](t, s.store, "w-v1")
		s.setCode("w-v2", sequence(do("a", 0), sleep("nap", "1m"), do("b", 0), do("new", 0)))
		storetest.Release(t, s.store, "w", "w-v2")
		stoketest.Equal(t, "phase", s.await("r").Phase, v1.RunFailed)
		stoketest.Equal(t, "whether a failed run needs its version", s.NeedsVersion(first), true)

		s.retry("r", workflow.RetryOptions{OnLatest: true})
		stoketest.Equal(t, "output", s.outcome("r"), "a b new")
		stoketest.Equal(t, "whether the first version is still needed", s.NeedsVersion(first), false)
	})
}

// settleEach runs its parts in turn, and then fails with the first of their errors.
func settleEach(parts ...code) code {
	if len(parts) == 1 {
		return parts[0]
	}
	rest := settleEach(parts[1:]...)
	return sequence(compensate(parts[0], rest), rest)
}

func TestARetryGivesNoStepTheResultOfAnotherWithItsName(t *testing.T) {
	for name, want := range map[string]string{
		"same %.0s": `Failed Stoke.ReplayMismatch: the retry has reached step "same saved"`,
		"item %s":   "item a item a saved item b item b saved",
	} {
		var isFixed atomic.Bool
		nameOf := func(item string) string { return strings.TrimSpace(fmt.Sprintf(name, item)) }
		first := sequence(failingUntil(nameOf("a"), &isFixed), do(nameOf("a")+" saved", 0))
		second := sequence(do(nameOf("b"), 0), do(nameOf("b")+" saved", 0))
		withServer(t, settleEach(first, second), func(t *testing.T, s *server) {
			s.start("r")
			stoketest.Equal(t, "outcome", s.outcome("r"), "Failed Error: this is final")
			isFixed.Store(true)
			s.retry("r", workflow.RetryOptions{})
			stoketest.Contains(t, s.outcome("r"), want)
		})
	}
}

func TestARetryKeepsTheStepsThatBeganBeforeTheProgramKnewOfTheFailure(t *testing.T) {
	// The program gets the results of both sleeps and of the timeout together.
	chain := sequence(sleep("same nap", "1m"), do("same save", 0))
	withServer(t, all(chain, chain, waitFor("go", "1m")), func(t *testing.T, s *server) {
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "Fission.Timeout")
		s.retry("r", workflow.RetryOptions{})
		s.signal("r", "go", "yes")
		stoketest.Equal(t, "output", s.outcome("r"), "[same save,same save,yes]")
		stoketest.Equal(t, "attempts to save", len(s.attemptTimes("r/same save")), 2)
	})
}

func callWith(input string) code {
	return func(s *fakeSession, then continuation) {
		s.begin(protocol.Message{Name: "a", Input: quoted(input), Options: protocol.Options{Kind: v1.StepCall, Target: "echo"}}, nil, then)
	}
}

func TestARetriedCallHasTheInputThatTheCodeNowGivesIt(t *testing.T) {
	withServer(t, callWith(strings.Repeat("x", 2000)), func(t *testing.T, s *server) {
		s.limits.RunValue.Max = 1000
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "Stoke.LimitExceeded: the input")
		s.retry("r", workflow.RetryOptions{})
		stoketest.Contains(t, s.outcome("r"), "Stoke.LimitExceeded: the input")

		s.setCode("w-v2", callWith("small"))
		storetest.Release(t, s.store, "w", "w-v2")
		s.retry("r", workflow.RetryOptions{OnLatest: true})
		stoketest.Equal(t, "output", s.outcome("r"), "small")
	})
}

func TestARetriedJoinEnds(t *testing.T) {
	withServer(t, nil, func(t *testing.T, s *server) {
		s.limits.RunValue.Max = 10
		branch := v1.WorkflowBranch{StartAt: "b", States: map[string]v1.BranchState{"b": {Type: v1.StateSucceed}}}
		both := v1.WorkflowState{BranchState: v1.BranchState{Type: v1.StateParallel, End: true}, Branches: []v1.WorkflowBranch{branch, branch}}
		spec := v1.WorkflowSpec{StartAt: "both", States: map[string]v1.WorkflowState{"both": both}}
		storetest.Create(t, s.store, &v1.Workflow{ObjectMeta: storetest.Named("w"), Spec: spec})
		s.start("r")
		stoketest.Contains(t, s.outcome("r"), "Stoke.LimitExceeded")

		s.drain()
		s.limits.RunValue.Max = 100
		s.boot()
		s.retry("r", workflow.RetryOptions{})
		stoketest.Equal(t, "output", string(s.await("r").Output), "[null,null]")
	})
}

func TestARetryFindsAChildThatBeganAfterTheFailure(t *testing.T) {
	var isFixed atomic.Bool
	// The clean-up takes the number 3, so the call has another number after the retry.
	body := all(compensate(failingUntil("a", &isFixed), do("undo", time.Hour)), sequence(do("b", time.Second), call("c", "child")))
	withServer(t, body, func(t *testing.T, s *server) {
		s.deploy("child", waitFor("go", ""))
		s.start("r")
		stoketest.Equal(t, "phase", s.await("r").Phase, v1.RunFailed)
		child := s.describe("r").Steps[3].Child
		isFixed.Store(true)
		s.retry("r", workflow.RetryOptions{})
		stoketest.Advance(time.Minute)
		s.signal(child, "go", "yes")
		stoketest.Equal(t, "output", s.outcome("r"), "[a,b yes]")
		stoketest.Equal(t, "runs", s.storedIDs(), []string{child, "r"})
	})
}

func TestARetryReplacesAChildThatWasCancelled(t *testing.T) {
	withServer(t, call("a", "child"), func(t *testing.T, s *server) {
		s.deploy("child", sequence(sleep("nap", "1h"), do("b", 0)))
		s.start("r")
		stoketest.Advance(time.Minute)
		s.cancel(s.describe("r").Steps[0].Child, false)
		stoketest.Contains(t, s.outcome("r"), "Failed Stoke.ChildCancelled")
		s.retry("r", workflow.RetryOptions{})
		stoketest.Equal(t, "output", s.outcome("r"), "b")
	})
}
