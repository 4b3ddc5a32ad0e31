package test

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

const never = "0 0 29 2 *"

// awaitTimer waits until a timer's status is as some test wants.
func awaitTimer(t *testing.T, s *stoketest.Platform, name, what string, done func(v1.TimeTriggerStatus) bool) (status v1.TimeTriggerStatus) {
	t.Helper()
	stoketest.Eventually(t, "timer "+name+" "+what, func() bool {
		timer, err := s.Client.TimeTriggers(s.Namespace).Get(t.Context(), name)
		stoketest.Must(t, err)
		status = timer.Status
		return done(status)
	})
	return status
}

func lastRan(result string) func(v1.TimeTriggerStatus) bool {
	return func(s v1.TimeTriggerStatus) bool { return s.LastRun != nil && s.LastRun.Result == result }
}

// dueAt returns the scheduled time that a firing's id holds.
func dueAt(t *testing.T, d delivery) time.Time {
	t.Helper()
	_, text, _ := strings.Cut(d.id(), "@")
	due, err := time.Parse(time.RFC3339, text)
	stoketest.Must(t, err)
	return due
}

func TestATimerFiresOnItsSchedule(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver)
	s.Apply(manifest("TimeTrigger", "tick", "cron: '*/2 * * * * *', method: PUT, subpath: '/a?b=c', functionref: {type: name, name: f}"))

	firings := deliveries(t, s, "f", 2)
	d, due := firings[1], dueAt(t, firings[1])
	stoketest.Equal(t, "the request", d.Method+" "+d.URL, "PUT /a?b=c")
	d.expect(t, "x-fission-timer-name", "tick", "ce-id", d.id(), "ce-type", "io.fission.timer", "ce-time", due.Format(time.RFC3339))
	if due.Second()%2 != 0 || due.Equal(dueAt(t, firings[0])) || d.At < due.UnixMilli() {
		t.Errorf("after %s came %s, at %v", firings[0].id(), d.id(), time.UnixMilli(d.At))
	}
	s.AwaitOutput(v1.FiringSucceeded, "timer", "list")

	s.Run("timer", "update", "tick", "--cron", "CRON_TZ=Asia/Tokyo "+never)
	stoketest.Contains(t, s.Run("timer", "list", "-o", "json"), `-02-28T15:00:00Z"`)
	stoketest.Contains(t, s.Run("timer", "showschedule", "tick", "--round=2"), "-02-29T00:00:00+09:00\n")
}

func TestATimerCanBeRunByHand(t *testing.T) {
	s := startNode(t)
	s.Deploy("f", stoketest.File(t, "f.js", receiver), "--cron", never)
	stoketest.Equal(t, "the answer", s.Run("timer", "run", "f"), "{}")

	s.Run("timer", "update", "f", "--subpath=/?fail=500", "--maxretries=1")
	stoketest.Contains(t, s.Fail("timer", "run", "f"), "answered 500")
	stoketest.Contains(t, s.Run("timer", "list", "-o", "wide"), v1.FiringFailed, "answered 500")
	letter := deadLetters(t, s, "f", 1)[0]
	stoketest.Equal(t, "the attempts", letter.Attempts, 2)
	s.Run("fn", "dlq", "redrive", letter.ID)
	stoketest.Equal(t, "the redriven firing", deliveries(t, s, "f", 4)[3].id(), letter.ID)

	s.Deploy("f", stoketest.File(t, "f.js", receiver), "--cron=")
	stoketest.Contains(t, s.Fail("timer", "get", "f"), "does not exist")
}

// The tests in internal/events/timer cover what each value of --overlap does, with exact times.
func TestOverlapIsASetting(t *testing.T) {
	s := startNode(t)
	g := s.NewGate(t)
	s.Create("f.js", receiver, "--rpp=100", "--concurrency=1")
	s.Run("timer", "create", "t", "--function=f", "--cron=@every 1s", "--overlap=skip", "--subpath=/?gate="+g.URL)
	g.Await(1)
	stoketest.Contains(t, awaitTimer(t, s, "t", "has skipped", lastRan(v1.FiringSkipped)).LastRun.Message, "is still running")
	stoketest.Contains(t, s.Fail("timer", "run", "t"), "is still running")
	stoketest.Equal(t, "the firings that began", len(deliveries(t, s, "f", 1)), 1)

	s.Run("timer", "update", "t", "--overlap=wait")
	awaitTimer(t, s, "t", "holds a firing back", func(status v1.TimeTriggerStatus) bool { return len(status.Pending) == 2 })
	stoketest.Equal(t, "the firings that began", len(deliveries(t, s, "f", 1)), 1)

	s.Run("timer", "update", "t", "--overlap=allow")
	g.Await(3)
}

func TestAFunctionIsLoadedBeforeItIsDue(t *testing.T) {
	s := startWithPool(t)
	s.Create("f.js", "const loaded = Date.now();"+strings.Replace(receiver, "at: Date.now()", "at: loaded", 1))
	s.AwaitWarm("node", 3)
	s.Run("timer", "create", "t", "--function=f", "--cron=@every 7s")
	if d := deliveries(t, s, "f", 1)[0]; d.At >= dueAt(t, d).UnixMilli() {
		t.Errorf("%s found a function that was loaded at %v", d.id(), time.UnixMilli(d.At))
	}
}
