package events

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// awaitTimer waits until done returns true for a timer's status, and returns that status. what describes the condition.
func awaitTimer(t *testing.T, stoke *stoketest.Platform, name, what string, done func(v1.TimeTriggerStatus) bool) (status v1.TimeTriggerStatus) {
	t.Helper()
	stoketest.Eventually(t, "timer "+name+" "+what, func() bool {
		timer, err := stoke.Client.TimeTriggers(stoke.Namespace).Get(t.Context(), name)
		stoketest.Must(t, err)
		status = timer.Status
		return done(status)
	})
	return status
}

func lastRunIs(result string) func(v1.TimeTriggerStatus) bool {
	return func(s v1.TimeTriggerStatus) bool { return s.LastRun != nil && s.LastRun.Result == result }
}

// dueAt returns the time for which a timer's firing was scheduled. That time is part of the event's ID.
func dueAt(t *testing.T, d harness.Delivery) time.Time {
	t.Helper()
	_, text, _ := strings.Cut(d.ID(), "@")
	due, err := time.Parse(time.RFC3339, text)
	stoketest.Must(t, err)
	return due
}

func TestATimerFiresOnItsSchedule(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Receiver)
	stoke.Apply(harness.Manifest("TimeTrigger", "tick", "cron: '*/2 * * * * *', method: PUT, subpath: '/a?b=c', functionref: {type: name, name: f}"))

	firings := harness.AwaitDeliveries(t, stoke, "f", 2)
	firing := firings[1]
	due := dueAt(t, firings[1])
	stoketest.Equal(t, "the request", firing.Method+" "+firing.URL, "PUT /a?b=c")
	firing.ExpectHeaders(t, "x-fission-timer-name", "tick", "ce-id", firing.ID(), "ce-type", "io.fission.timer", "ce-time", due.Format(time.RFC3339))
	if due.Second()%2 != 0 || due.Equal(dueAt(t, firings[0])) || firing.At < due.UnixMilli() {
		t.Errorf("after %s came %s, at %v", firings[0].ID(), firing.ID(), time.UnixMilli(firing.At))
	}
	stoke.AwaitOutput(v1.FiringSucceeded, "timer", "list")

	stoke.Run("timer", "update", "tick", "--cron", "CRON_TZ=Asia/Tokyo "+harness.LeapDayCron)
	stoketest.Contains(t, stoke.Run("timer", "list", "-o", "json"), `-02-28T15:00:00Z"`)
	stoketest.Contains(t, stoke.Run("timer", "showschedule", "tick", "--round=2"), "-02-29T00:00:00+09:00\n")
}

func TestATimerCanBeRunByHand(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Receiver), "--cron", harness.LeapDayCron)
	stoketest.Equal(t, "the answer", stoke.Run("timer", "run", "f"), "{}")

	stoke.Run("timer", "update", "f", "--subpath=/?fail=500", "--maxretries=1")
	stoketest.Contains(t, stoke.Fail("timer", "run", "f"), "answered 500")
	stoketest.Contains(t, stoke.Run("timer", "list", "-o", "wide"), v1.FiringFailed, "answered 500")
	deadLetter := harness.AwaitDeadLetters(t, stoke, "f", 1)[0]
	stoketest.Equal(t, "the attempts", deadLetter.Attempts, 2)
	stoke.Run("fn", "dlq", "redrive", deadLetter.ID)
	stoketest.Equal(t, "the redriven firing", harness.AwaitDeliveries(t, stoke, "f", 4)[3].ID(), deadLetter.ID)

	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Receiver), "--cron=")
	stoketest.Contains(t, stoke.Fail("timer", "get", "f"), "does not exist")
}

// The tests in internal/events/timer cover what each value of --overlap does, with exact times.
func TestOverlapIsASetting(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	gate := stoke.NewGate(t)
	stoke.Create("f.js", harness.Receiver, "--rpp=100", "--concurrency=1")
	stoke.Run("timer", "create", "t", "--function=f", "--cron=@every 1s", "--overlap=skip", "--subpath=/?gate="+gate.URL)
	gate.Await(1)
	stoketest.Contains(t, awaitTimer(t, stoke, "t", "has skipped", lastRunIs(v1.FiringSkipped)).LastRun.Message, "is still running")
	stoketest.Contains(t, stoke.Fail("timer", "run", "t"), "is still running")
	stoketest.Equal(t, "the firings that began", len(harness.AwaitDeliveries(t, stoke, "f", 1)), 1)

	stoke.Run("timer", "update", "t", "--overlap=wait")
	awaitTimer(t, stoke, "t", "holds a firing back", func(status v1.TimeTriggerStatus) bool { return len(status.Pending) == 2 })
	stoketest.Equal(t, "the firings that began", len(harness.AwaitDeliveries(t, stoke, "f", 1)), 1)

	stoke.Run("timer", "update", "t", "--overlap=allow")
	gate.Await(3)
}

func TestAFunctionIsLoadedBeforeItIsDue(t *testing.T) {
	stoke := harness.StartWithPool(t)
	stoke.Create("f.js", "const loaded = Date.now();"+strings.Replace(harness.Receiver, "at: Date.now()", "at: loaded", 1))
	stoke.AwaitWarm("node", 3)
	stoke.Run("timer", "create", "t", "--function=f", "--cron=@every 7s")
	if d := harness.AwaitDeliveries(t, stoke, "f", 1)[0]; d.At >= dueAt(t, d).UnixMilli() {
		t.Errorf("%s found a function that was loaded at %v", d.ID(), time.UnixMilli(d.At))
	}
}
