package bench

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// delayRecorder is a Node function that records each event's delay in microseconds. An event's body is the time when it was sent.
// The query parameter count returns the number of delays. The parameter take returns the delays and clears them.
const delayRecorder = `
const delays = [];
module.exports = async ({ request: { query, body } }) => {
	if (query.count) return String(delays.length);
	if (query.take) return delays.splice(0).join(' ');
	delays.push(Math.round((performance.timeOrigin + performance.now()) * 1000 - body));
	return 'ok';
};`

// A sendMethod is a way to send a body to the function f. send returns once Stoke has accepted the body.
type sendMethod struct {
	name string
	send func(s *stoketest.Server, body string) error
}

var sendMethods = []sendMethod{
	{"http", func(s *stoketest.Server, body string) error { return post(s, "/f", body, http.StatusOK) }},
	{"async", func(s *stoketest.Server, body string) error {
		return post(s, "/f", body, http.StatusAccepted, "X-Fission-Invoke-Mode: async")
	}},
	{"topic", func(s *stoketest.Server, body string) error {
		_, err := s.Client.PublishMessage(context.Background(), s.Namespace, v1.TopicReference{Topic: "f"}, "text/plain", strings.NewReader(body))
		return err
	}},
}

func post(stoke *stoketest.Server, path, body string, status int, headers ...string) error {
	answer := stoke.Post(path, body, append(headers, "Content-Type: text/plain")...)
	if answer.Err == nil && answer.Status != status {
		return fmt.Errorf("got %d %s", answer.Status, answer.Body)
	}
	return answer.Err
}

// BenchmarkEvents measures two things for each send method: the rate at which a burst of events arrives,
// and the delay from sending a single event until the function starts. The baseline is plain HTTP.
func BenchmarkEvents(b *testing.B) {
	const singles, burst = 500, 20_000
	stoketest.Need(b, stoketest.Node)
	stoke := stoketest.Start(b)
	stoke.Deploy("f", stoketest.File(b, "f.js", delayRecorder), "--concurrency=1")
	stoke.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=f", fmt.Sprint("--parallelism=", connections))
	stamp := func() string { return fmt.Sprintf("%-100d", time.Now().UnixMicro()) }
	await := func(n int) {
		stoketest.Eventually(b, "all have arrived", func() bool { return stoke.Get("/f?count=1").Body == strconv.Itoa(n) })
	}

	var baseRate, baseDelay float64
	for _, method := range sendMethods {
		b.Run(method.name, func(b *testing.B) {
			began := time.Now()
			stoketest.Must(b, forEachParallel(burst, connections, func(int) error { return method.send(stoke, stamp()) }))
			await(burst)
			rate := burst / time.Since(began).Seconds()
			stoke.Get("/f?take=1")

			var delays []time.Duration
			for range singles {
				stoketest.Must(b, method.send(stoke, stamp()))
				await(1)
				delay, err := time.ParseDuration(stoke.Get("/f?take=1").Body + "us")
				stoketest.Must(b, err)
				delays = append(delays, delay)
			}
			if method.name == "http" {
				baseRate = rate
				baseDelay = percentileMS(delays, 50)
			}
			delay := percentileMS(delays, 50)
			reportMetrics(b, rate, "events/s", rate/baseRate, "rate/http", delay, "delay-ms", percentileMS(delays, 99), "p99-ms", delay/baseDelay, "delay/http")
		})
	}
}

// BenchmarkBacklog measures the server's peak memory while 100,000 calls queue for a blocked function and then drain.
// The baseline is a server with a tenth as many calls.
func BenchmarkBacklog(b *testing.B) {
	const backlog = 100_000
	stoketest.Need(b, stoketest.Node)
	peak := func(n int) float64 {
		stoke := stoketest.Start(b)
		defer stoke.Stop()
		gate := stoke.NewGate(b)
		stoke.Deploy("f", stoketest.File(b, "f.js", "const open = fetch('"+gate.URL+"'); module.exports = async () => (await open, 'ok');"), "--concurrency=1", "--fntimeout=600")
		stoketest.Must(b, forEachParallel(n, connections, func(int) error { return sendMethods[1].send(stoke, strings.Repeat("x", 100)) }))
		gate.Open()
		for left := n; left > 0; {
			// Wait in steps, because a single wait for the whole backlog could time out.
			left = max(0, left-backlog/10)
			stoketest.Eventually(b, "the backlog shrinks", func() bool { return countQueued(b, stoke) <= left })
		}
		return peakRSS(stoke.ServerPID())
	}
	small := peak(backlog / 10)
	large := peak(backlog)
	reportMetrics(b, large, "server-MiB")
	reportAtMost(b, 1.2, large/small, "large/small")
}

func countQueued(b *testing.B, stoke *stoketest.Server) int {
	time.Sleep(100 * time.Millisecond) // frequent checks would slow the server
	found := regexp.MustCompile(`(\d+) events? and 0 dead`).FindStringSubmatch(stoke.Run("check"))
	if found == nil {
		b.Fatal("some calls have failed")
	}
	n, _ := strconv.Atoi(found[1])
	return n
}
