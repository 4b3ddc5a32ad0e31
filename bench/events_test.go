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

// counter is a Node function that notes when each event comes. Its query asks for what it has noted.
const counter = `
const delays = [];
module.exports = async ({ request: { query, body } }) => {
	if (query.count) return String(delays.length);
	if (query.take) return delays.splice(0).join(' ');
	delays.push(Math.round((performance.timeOrigin + performance.now()) * 1000 - body));
	return 'ok';
};`

// A way is one of sending a body to the function f, which returns once that is accepted.
type way struct {
	name string
	send func(s *stoketest.Server, body string) error
}

var ways = []way{
	{"http", func(s *stoketest.Server, body string) error { return post(s, "/f", body, http.StatusOK) }},
	{"async", func(s *stoketest.Server, body string) error {
		return post(s, "/f", body, http.StatusAccepted, "X-Fission-Invoke-Mode: async")
	}},
	{"topic", func(s *stoketest.Server, body string) error {
		_, err := s.Client.PublishMessage(context.Background(), s.Namespace, v1.TopicReference{Topic: "f"}, "text/plain", strings.NewReader(body))
		return err
	}},
}

func post(s *stoketest.Server, path, body string, status int, headers ...string) error {
	answer := s.Post(path, body, append(headers, "Content-Type: text/plain")...)
	if answer.Err == nil && answer.Status != status {
		return fmt.Errorf("got %d %s", answer.Status, answer.Body)
	}
	return answer.Err
}

// BenchmarkEvents measures the time from sending to the function's start, one at
// a time, and then the rate until all of a burst have arrived. The baseline is plain HTTP.
func BenchmarkEvents(b *testing.B) {
	const singles, burst = 500, 20_000
	stoketest.Need(b, stoketest.Node)
	s := stoketest.Start(b)
	s.Deploy("f", stoketest.File(b, "f.js", counter), "--concurrency=1")
	s.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=f", fmt.Sprint("--parallelism=", connections))
	stamp := func() string { return fmt.Sprintf("%-100d", time.Now().UnixMicro()) }
	await := func(n int) {
		stoketest.Eventually(b, "all have arrived", func() bool { return s.Get("/f?count=1").Body == strconv.Itoa(n) })
	}

	var baseRate, baseDelay float64
	for _, w := range ways {
		b.Run(w.name, func(b *testing.B) {
			began := time.Now()
			stoketest.Must(b, each(burst, connections, func(int) error { return w.send(s, stamp()) }))
			await(burst)
			rate := burst / time.Since(began).Seconds()
			s.Get("/f?take=1")

			var delays []time.Duration
			for range singles {
				stoketest.Must(b, w.send(s, stamp()))
				await(1)
				delay, err := time.ParseDuration(s.Get("/f?take=1").Body + "us")
				stoketest.Must(b, err)
				delays = append(delays, delay)
			}
			if w.name == "http" {
				baseRate, baseDelay = rate, milliseconds(delays, 50)
			}
			delay := milliseconds(delays, 50)
			figures(b, rate, "events/s", rate/baseRate, "rate/http", delay, "delay-ms", milliseconds(delays, 99), "p99-ms", delay/baseDelay, "delay/http")
		})
	}
}

// BenchmarkBacklog holds a function up while calls are queued, and then lets them all
// through. The baseline is a server that had a tenth as many.
func BenchmarkBacklog(b *testing.B) {
	const backlog = 100_000
	stoketest.Need(b, stoketest.Node)
	peak := func(n int) float64 {
		s := stoketest.Start(b)
		defer s.Stop()
		g := s.NewGate(b)
		s.Deploy("f", stoketest.File(b, "f.js", "const open = fetch('"+g.URL+"'); module.exports = async () => (await open, 'ok');"), "--concurrency=1", "--fntimeout=600")
		stoketest.Must(b, each(n, connections, func(int) error { return ways[1].send(s, strings.Repeat("x", 100)) }))
		g.Open()
		for left := n; left > 0; {
			left = max(0, left-backlog/10) // in steps, since each wait has a limit
			stoketest.Eventually(b, "the backlog shrinks", func() bool { return queued(b, s) <= left })
		}
		return peakOf(s.ServerPID())
	}
	small, large := peak(backlog/10), peak(backlog)
	figures(b, large, "server-MiB")
	atMost(b, 1.2, large/small, "large/small")
}

func queued(b *testing.B, s *stoketest.Server) int {
	time.Sleep(100 * time.Millisecond) // asking is work too
	found := regexp.MustCompile(`(\d+) events? and 0 dead`).FindStringSubmatch(s.Run("check"))
	if found == nil {
		b.Fatal("some calls have failed")
	}
	n, _ := strconv.Atoi(found[1])
	return n
}
