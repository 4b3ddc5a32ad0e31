package timer_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/events/delivery/deliverytest"
	"github.com/stokefn/stoke/internal/events/timer"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// everyMinute is due on each whole minute. The clock of testing/synctest begins at midnight, UTC.
const everyMinute = "CRON_TZ=UTC * * * * *"

// A fixture is a controller with one timer, named t.
type fixture struct {
	*deliverytest.Server
	t          *testing.T
	controller *timer.Controller

	mu    sync.Mutex
	loads []string // The times at which the controller preloaded the function.
}

// withTimer runs a test under testing/synctest.
func withTimer(t *testing.T, spec v1.TimeTriggerSpec, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Server: deliverytest.New(t, sqlstoretest.Open(t)), t: t}
		f.start()
		spec.FunctionReference.Name = "f"
		storetest.Create(t, f.Store, &v1.TimeTrigger{ObjectMeta: storetest.Named("t"), Spec: spec})
		test(t, f)
	})
}

func (f *fixture) start() {
	f.Start(func() func(context.Context) {
		f.controller = timer.New(f.View, f.Deliverer, f.load)
		return f.controller.Run
	})
}

func (f *fixture) load(context.Context, *v1.FunctionVersion) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loads = append(f.loads, clock(time.Now()))
	return nil
}

func (f *fixture) status() v1.TimeTriggerStatus {
	return storetest.Get[*v1.TimeTrigger](f.t, f.Store, "t").Status
}

// expectCalls checks every call so far. Each call is written as "DUE at STARTED", which are two times.
func (f *fixture) expectCalls(want ...string) {
	f.t.Helper()
	var got []string
	for _, call := range f.Function.Calls() {
		due, err := time.Parse("t@"+time.RFC3339, call.ID)
		stoketest.Must(f.t, err)
		got = append(got, clock(due)+" at "+clock(call.At))
	}
	stoketest.Equal(f.t, "the list of calls", got, want)
}

// clock formats a time as minutes and seconds.
func clock(t time.Time) string { return t.UTC().Format("04:05.999") }

func TestATimerFiresAtEachDueTime(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute}, func(t *testing.T, f *fixture) {
		stoketest.Advance(3*time.Minute + 30*time.Second)
		f.expectCalls("01:00 at 01:00", "02:00 at 02:00", "03:00 at 03:00")
		stoketest.Equal(t, "the next run", clock(f.status().NextRun.Time), "04:00")
		stoketest.Equal(t, "the last result", f.status().LastRun.Result, v1.FiringSucceeded)
	})
}

func TestAFunctionIsLoadedBeforeItIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		idleTimeout int
		loads       []string
	}{
		"five seconds before":                     {120, []string{"00:55", "01:55"}},
		"later, if it would be stopped when idle": {4, []string{"00:58", "01:58"}},
		"at least a moment before":                {0, []string{"00:59.75", "01:59.75"}},
	} {
		t.Run(name, func(t *testing.T) {
			withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute}, func(t *testing.T, f *fixture) {
				storetest.Edit(t, f.Store, "f", func(fn *v1.Function) { fn.Spec.IdleTimeout = &c.idleTimeout })
				stoketest.Advance(2 * time.Minute)
				f.Stop()
				stoketest.Equal(t, "the list of loads", f.loads, c.loads)
			})
		})
	}
}

// slowOnce makes the first call last from 01:00 to 03:30. Later calls return at once.
var slowOnce = []deliverytest.Answer{{After: 150 * time.Second}, {}}

func TestOverlapAllowBeginsEveryFiring(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute, Overlap: v1.OverlapAllow}, func(t *testing.T, f *fixture) {
		f.Function.Answer(deliverytest.Answer{After: time.Hour})
		stoketest.Advance(3 * time.Minute)
		f.expectCalls("01:00 at 01:00", "02:00 at 02:00", "03:00 at 03:00")
		stoketest.Equal(t, "the number of pending firings", len(f.status().Pending), 3)
	})
}

func TestOverlapSkipDropsFiringsWhileOneRuns(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute, Overlap: v1.OverlapSkip}, func(t *testing.T, f *fixture) {
		f.Function.Answer(slowOnce...)
		stoketest.Advance(3 * time.Minute)
		manual, err := f.controller.Fire(t.Context(), storetest.Key("t"))
		stoketest.Must(t, err)
		for _, run := range []v1.FiringResult{*f.status().LastRun, manual.FiringResult} {
			stoketest.Equal(t, "the result", run.Result+": "+run.Message, "Skipped: t@2000-01-01T00:01:00Z is still running")
		}
		stoketest.Advance(time.Minute)
		f.expectCalls("01:00 at 01:00", "04:00 at 04:00")
	})
}

func TestOverlapWaitHoldsBackOnlyTheLatestFiring(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute, Overlap: v1.OverlapWait}, func(t *testing.T, f *fixture) {
		f.Function.Answer(slowOnce...)
		stoketest.Advance(3 * time.Minute)
		var pending []string
		for _, firing := range f.status().Pending {
			pending = append(pending, clock(firing.Time.Time))
		}
		stoketest.Equal(t, "the list of pending firings", pending, []string{"01:00", "03:00"})
		stoketest.Advance(time.Minute)
		f.expectCalls("01:00 at 01:00", "03:00 at 03:30", "04:00 at 04:00")
	})
}

func TestOnlyTheLatestFiringIsMadeUpForAfterDowntime(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute}, func(_ *testing.T, f *fixture) {
		stoketest.Advance(90 * time.Second)
		f.Stop()
		stoketest.Advance(3 * time.Minute)
		f.start()
		stoketest.Advance(30 * time.Second)
		f.expectCalls("01:00 at 01:00", "04:00 at 04:30", "05:00 at 05:00")
	})
}

func TestAFiringThatIsPastItsDeadlineIsMissed(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute, Deadline: &metav1.Duration{Duration: time.Second}}, func(t *testing.T, f *fixture) {
		f.Stop()
		stoketest.Advance(62 * time.Second)
		f.start()
		run := f.status().LastRun
		stoketest.Equal(t, "the result", run.Result+": "+run.Message, "Missed: it was 2s late, and the deadline is 1s")
		stoketest.Advance(time.Minute)
		f.expectCalls("02:00 at 02:00")
	})
}

func TestAFiringThatWasInterruptedIsRepeatedOnce(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute}, func(_ *testing.T, f *fixture) {
		f.Function.Answer(slowOnce...)
		stoketest.Advance(70 * time.Second)
		for range 2 {
			f.Stop()
			f.start()
			stoketest.Advance(10 * time.Second)
		}
		f.expectCalls("01:00 at 01:00", "01:00 at 01:10")
	})
}

func TestAFailedFiringIsRetriedAndThenKept(t *testing.T) {
	withTimer(t, v1.TimeTriggerSpec{Cron: everyMinute, MaxRetries: 2}, func(t *testing.T, f *fixture) {
		f.Function.Answer(deliverytest.Answer{Status: http.StatusInternalServerError})
		stoketest.Advance(90 * time.Second)
		f.expectCalls("01:00 at 01:00", "01:00 at 01:00.5", "01:00 at 01:01.5")
		stoketest.Equal(t, "the last result", f.status().LastRun.Result, v1.FiringFailed)
		deadLetter := f.DeadLetters()[0]
		stoketest.Equal(t, "the dead letter", fmt.Sprint(deadLetter.Reason, " ", deadLetter.Attempts), v1.DeadRetriesExhausted+" 3")
	})
}
