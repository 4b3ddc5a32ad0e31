//go:build !cluster

package events

import (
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
	"github.com/stokefn/stoke/test/harness"
)

func TestNoAcceptedEventIsLostToKills(t *testing.T) {
	t.Parallel()
	const events, senders, kills = 1000, 16, 5
	for _, queue := range []string{"embedded", "external"} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			// The race detector would spend most of its time in the embedded NATS server.
			// So the embedded case runs the stoke on PATH, and not the race build that `make test RACE=1` provides.
			setup := stoketest.Setup{Program: "stoke"}
			restartQueue := func() {}
			if queue == "external" {
				nats := brokertest.StartNATS(t, "127.0.0.1")
				setup = stoketest.Setup{Flags: []string{"--queue-url", nats.URL}}
				restartQueue = func() {
					nats.Kill()
					nats.Launch()
				}
			}
			stoketest.Need(t, stoketest.Node)
			stoke := setup.Start(t)
			calls := harness.NewInbox(t, "127.0.0.1")
			messages := harness.NewInbox(t, "127.0.0.1")
			stoke.Deploy("calls", stoketest.File(t, "f.js", calls.Relay))
			stoke.Deploy("messages", stoketest.File(t, "f.js", messages.Relay))
			stoke.Run("mqtrigger", "create", "m", "--function=messages", "--mqtype=statestore", "--topic=m", "--parallelism=32")

			// Each sender retries an event until it is accepted, as a client would.
			// platform holds a copy of the server's current addresses, because the server restarts on new ports.
			var platform atomic.Pointer[stoketest.Platform]
			platform.Store(new(*stoke.Platform))
			var accepted atomic.Int64
			retryUntilAccepted := func(send func(*stoketest.Platform) bool) {
				for t.Context().Err() == nil && !send(platform.Load()) {
					time.Sleep(10 * time.Millisecond)
				}
			}
			awaitSenders := stoketest.InParallel(senders, func(sender int) (none stoketest.Response) {
				for n := sender; n < events; n += senders {
					retryUntilAccepted(func(p *stoketest.Platform) bool {
						return p.Post("/calls", strconv.Itoa(n), harness.AsyncHeader, "Content-Type: text/plain").Status == http.StatusAccepted
					})
					retryUntilAccepted(func(p *stoketest.Platform) bool {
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
				stoke.Kill()
				stoke.Launch()
				platform.Store(new(*stoke.Platform))
			}
			awaitSenders()

			stoke.AwaitOutput(" 0 events and 0 dead letters", "check")
			for name, inbox := range map[string]*harness.Inbox{"calls": calls, "messages": messages} {
				distinct, duplicates := inbox.Total()
				stoketest.Equal(t, "the number of "+name+" that arrived", distinct, events)
				t.Logf("%d %s came twice", duplicates, name)
			}
		})
	}
}

func TestTheQueueStartsOnlyWhenItIsNeeded(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Receiver), "--cron", harness.LeapDayCron)
	stoke.Run("timer", "run", "f")
	stoke.Run("fn", "dlq", "list")
	stoketest.Contains(t, stoke.Run("check"), "starts when it is first needed")
	if _, err := os.Stat(filepath.Join(stoke.DataDir, "queue")); err == nil {
		t.Error("the queue has been started")
	}
}

func TestAFullQueueRefusesEventsUntilItDrains(t *testing.T) {
	stoke := harness.StartServer(t, "--max-queued=3")
	stoke.Create("f.js", harness.Receiver)
	stoke.Create("other.js", harness.Receiver)
	stoke.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in")
	gate := stoke.NewGate(t)
	for range 3 {
		harness.CallAsync(t, stoke.Platform, "/f?gate="+gate.URL, "")
		stoke.Run("topic", "publish", "in", `--data={"gate":"`+gate.URL+`"}`)
	}
	if refused := stoke.Post("/f", "", harness.AsyncHeader).Expect(t, http.StatusTooManyRequests, "--max-queued"); refused.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	stoketest.Contains(t, stoke.Fail("topic", "publish", "in", "--data={}"), "the queue is full")
	harness.CallAsync(t, stoke.Platform, "/other", "")
	gate.Open()
	stoke.AwaitOutput(" 0 events", "check")
	harness.CallAsync(t, stoke.Platform, "/f", "")
}

func TestAStopFinishesCallsAndAKillRepeatsThem(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", harness.Receiver, "--async-parallelism=1")
	gate := stoke.NewGate(t)
	first := harness.CallAsync(t, stoke.Platform, "/f?gate="+gate.URL, "")
	second := harness.CallAsync(t, stoke.Platform, "/f", "")
	gate.Await(1)
	stoke.Signal(os.Interrupt)
	stoketest.Eventually(t, "the server drains", func() bool { return stoke.Get("/none", "Connection: close").Err != nil })
	gate.Open()
	stoke.Wait()
	stoke.Launch()
	got := harness.AwaitDeliveries(t, stoke.Platform, "f", 2)
	stoketest.Equal(t, "the deliveries", got[0].ID()+" "+got[1].ID(), first+" "+second)

	gate = stoke.NewGate(t)
	harness.CallAsync(t, stoke.Platform, "/f?gate="+gate.URL, "")
	gate.Await(1)
	stoke.Kill()
	stoke.Launch()
	gate.Await(2)
}

func TestAsyncCallsAreRefusedWhileAnExternalQueueIsDown(t *testing.T) {
	nats := brokertest.StartNATS(t, "127.0.0.1")
	stoke := harness.StartServer(t, "--queue-url", nats.URL)
	stoke.Create("f.js", harness.Receiver, "--async-retry-max-attempts=1")
	id := harness.CallAsync(t, stoke.Platform, "/f?fail=500", strings.Repeat("x", 1<<20)) // larger than a single NATS message can be
	harness.AwaitDeadLetters(t, stoke.Platform, "f", 1)

	nats.Kill()
	stoke.Post("/f", "", harness.AsyncHeader).Expect(t, http.StatusServiceUnavailable, "queue_unavailable")
	stoke.Get("/f").Expect(t, http.StatusOK, "")
	nats.Launch()
	stoketest.Eventually(t, "the queue is back", func() bool {
		deadLetters, _ := stoke.Client.DeadLetters(t.Context(), stoke.Namespace, client.DeadLetterOptions{}, 1)
		return len(deadLetters) == 1
	})
	deadLetter, err := stoke.Client.DeadLetter(t.Context(), stoke.Namespace, id)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the body's length", len(deadLetter.Request.Body), 1<<20)
}
