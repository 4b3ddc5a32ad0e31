//go:build !cluster

package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestNoAcceptedEventIsLostToKills(t *testing.T) {
	t.Parallel()
	const events, senders, kills = 5000, 16, 5
	for _, queue := range []string{"embedded", "external"} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			// The race detector would spend most of its time in the embedded NATS server.
			// So that case runs the stoke on PATH, and not the server that `make test RACE=1` names.
			setup := stoketest.Setup{Program: "stoke"}
			restartQueue := func() {}
			if queue == "external" {
				nats := brokertest.StartNATS(t, "127.0.0.1")
				setup = stoketest.Setup{Flags: []string{"--queue-url", nats.URL}}
				restartQueue = func() { nats.Kill(); nats.Launch() }
			}
			stoketest.Need(t, stoketest.Node)
			s, calls, messages := setup.Start(t), newInbox(t, "127.0.0.1"), newInbox(t, "127.0.0.1")
			s.Deploy("calls", stoketest.File(t, "f.js", calls.relay))
			s.Deploy("messages", stoketest.File(t, "f.js", messages.relay))
			s.Run("mqtrigger", "create", "m", "--function=messages", "--mqtype=statestore", "--topic=m", "--parallelism=32")

			// A sender repeats what was not accepted, as a client would. The server comes back on new ports.
			var platform atomic.Pointer[stoketest.Platform]
			platform.Store(new(*s.Platform))
			var accepted atomic.Int64
			until := func(send func(*stoketest.Platform) bool) {
				for t.Context().Err() == nil && !send(platform.Load()) {
					time.Sleep(10 * time.Millisecond)
				}
			}
			sent := stoketest.InParallel(senders, func(sender int) (none stoketest.Response) {
				for n := sender; n < events; n += senders {
					until(func(p *stoketest.Platform) bool {
						return p.Post("/calls", strconv.Itoa(n), asyncMode, "Content-Type: text/plain").Status == http.StatusAccepted
					})
					until(func(p *stoketest.Platform) bool {
						_, err := p.Client.PublishMessage(t.Context(), p.Namespace, v1.TopicReference{Topic: "m"}, "text/plain", strings.NewReader(strconv.Itoa(n)))
						return err == nil
					})
					accepted.Add(1)
				}
				return none
			})
			for kill := range int64(kills) {
				stoketest.Eventually(t, "more has been accepted", func() bool { return accepted.Load() > (kill+1)*events/(kills+1) })
				if kill%2 == 1 {
					restartQueue()
				}
				s.Kill()
				s.Launch()
				platform.Store(new(*s.Platform))
			}
			sent()

			s.AwaitOutput(" 0 events and 0 dead letters", "check")
			for name, in := range map[string]*inbox{"calls": calls, "messages": messages} {
				distinct, duplicates := in.total()
				stoketest.Equal(t, "the number of "+name+" that arrived", distinct, events)
				t.Logf("%d %s came twice", duplicates, name)
			}
		})
	}
}

func TestTheQueueStartsOnlyWhenItIsNeeded(t *testing.T) {
	s := startServer(t)
	s.Deploy("f", stoketest.File(t, "f.js", receiver), "--cron", never)
	s.Run("timer", "run", "f")
	s.Run("fn", "dlq", "list")
	stoketest.Contains(t, s.Run("check"), "starts when it is first needed")
	if _, err := os.Stat(filepath.Join(s.DataDir, "queue")); err == nil {
		t.Error("the queue has been started")
	}
}

func TestAFullQueueTellsCallersAndDrains(t *testing.T) {
	s := startServer(t, "--max-queued=3")
	s.Create("f.js", receiver)
	s.Create("other.js", receiver)
	s.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in")
	g := s.NewGate(t)
	for range 3 {
		callLater(t, s.Platform, "/f?gate="+g.URL, "")
		s.Run("topic", "publish", "in", `--data={"gate":"`+g.URL+`"}`)
	}
	if refused := s.Post("/f", "", asyncMode).Expect(t, http.StatusTooManyRequests, "--max-queued"); refused.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	stoketest.Contains(t, s.Fail("topic", "publish", "in", "--data={}"), "the queue is full")
	callLater(t, s.Platform, "/other", "")
	g.Open()
	s.AwaitOutput(" 0 events", "check")
	callLater(t, s.Platform, "/f", "")
}

func TestAStopFinishesCallsAndAKillRepeatsThem(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", receiver, "--async-parallelism=1")
	g := s.NewGate(t)
	first, second := callLater(t, s.Platform, "/f?gate="+g.URL, ""), callLater(t, s.Platform, "/f", "")
	g.Await(1)
	s.Signal(os.Interrupt)
	stoketest.Eventually(t, "the server drains", func() bool { return s.Get("/none", "Connection: close").Err != nil })
	g.Open()
	s.Wait()
	s.Launch()
	got := deliveries(t, s.Platform, "f", 2)
	stoketest.Equal(t, "the deliveries", got[0].id()+" "+got[1].id(), first+" "+second)

	g = s.NewGate(t)
	callLater(t, s.Platform, "/f?gate="+g.URL, "")
	g.Await(1)
	s.Kill()
	s.Launch()
	g.Await(2)
}

func TestATimerNeitherDoublesNorDropsAFiringAcrossRestarts(t *testing.T) {
	s := startServer(t)
	p, g := s.Platform, s.NewGate(t)
	for _, name := range []string{"each", "held", "late", "missed"} {
		s.Create(name+".js", receiver)
	}
	s.Run("timer", "create", "each", "--function=each", "--cron=@every 1s")
	s.Run("timer", "create", "held", "--function=held", "--cron=@every 1s", "--overlap=skip", "--subpath=/?gate="+g.URL)
	held := deliveries(t, p, "held", 1)[0].id()
	s.Kill()
	s.Launch()
	stoketest.Equal(t, "the firing that was broken off", deliveries(t, p, "held", 2)[1].id(), held)
	g.Open()
	s.Run("timer", "delete", "held")

	// These are due twice while the server is away, and then not for a day.
	first := time.Now().Truncate(time.Minute).Add(time.Duration(time.Now().Second()/2*2+6) * time.Second).UTC()
	cron := fmt.Sprintf("CRON_TZ=UTC %d,%d %d %d * * *", first.Second(), first.Second()+1, first.Minute(), first.Hour())
	s.Apply(manifest("TimeTrigger", "late", "functionref: {name: late}, cron: "+strconv.Quote(cron)) +
		manifest("TimeTrigger", "missed", "functionref: {name: missed}, deadline: 1s, cron: "+strconv.Quote(cron)))
	before := len(deliveries(t, p, "each", 1))
	s.Stop()
	stoketest.Eventually(t, "both are past their deadline", func() bool { return time.Since(first) > 2*time.Second })
	s.Launch()

	stoketest.Equal(t, "the firing that is made up for", dueAt(t, deliveries(t, p, "late", 1)[0]), first.Add(time.Second))
	stoketest.Contains(t, awaitTimer(t, p, "missed", "has missed", lastRan(v1.FiringMissed)).LastRun.Message, "the deadline is 1s")
	seen := map[string]bool{}
	for _, d := range deliveries(t, p, "each", before+3)[before-1:] {
		if seen[d.id()] {
			t.Errorf("%s was delivered twice", d.id())
		}
		seen[d.id()] = true
	}
}

func TestCallersAreToldWhileTheUsersQueueIsAway(t *testing.T) {
	nats := brokertest.StartNATS(t, "127.0.0.1")
	s := startServer(t, "--queue-url", nats.URL)
	s.Create("f.js", receiver, "--async-retry-max-attempts=1")
	id := callLater(t, s.Platform, "/f?fail=500", strings.Repeat("x", 1<<20)) // more than one of its messages holds
	deadLetters(t, s.Platform, "f", 1)

	nats.Kill()
	s.Post("/f", "", asyncMode).Expect(t, http.StatusServiceUnavailable, "queue_unavailable")
	s.Get("/f").Expect(t, http.StatusOK, "")
	nats.Launch()
	stoketest.Eventually(t, "the queue is back", func() bool {
		letters, _ := s.Client.DeadLetters(t.Context(), s.Namespace, client.DeadLetterOptions{}, 1)
		return len(letters) == 1
	})
	letter, err := s.Client.DeadLetter(t.Context(), s.Namespace, id)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the body's length", len(letter.Request.Body), 1<<20)
}
