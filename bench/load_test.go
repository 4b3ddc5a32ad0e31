package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	connections = 32
	loadTime    = 2 * time.Second
	loadRounds  = 7
)

// wrkSummaryScript makes wrk print a last line with the number of requests, the duration, the p99 and the longest latency,
// the number of broken requests, and the number of responses with a status of 400 or more. Times are in microseconds.
const wrkSummaryScript = `done = function(s, latency)
  local e = s.errors
  io.write(string.format("\nsummary %d %d %d %d %d %d", s.requests, s.duration, latency:percentile(99), latency.max,
    e.connect + e.read + e.write + e.timeout, e.status))
end`

// A throughput is a rate in requests a second, and the requests' p99 latency and longest latency in milliseconds.
type throughput struct{ rate, p99, longest float64 }

// runWrk loads a URL with wrk for loadTime, and returns the throughput. Any failed request ends the benchmark.
func runWrk(b *testing.B, url string) throughput { return load{url: url, duration: loadTime}.run(b) }

// A load is one run of wrk.
type load struct {
	url      string
	duration time.Duration
	// expectsRefusals is set if every response must have a status of 400 or more. Otherwise none may.
	expectsRefusals bool
}

func (l load) run(b *testing.B) throughput {
	stoketest.Need(b, stoketest.DebianProgram("wrk", "wrk"))
	out, err := exec.Command("wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", l.duration), "--timeout=30s", "-s", stoketest.File(b, "summary.lua", wrkSummaryScript), l.url).Output()
	stoketest.Must(b, err)
	_, last, _ := strings.Cut(string(out), "\nsummary ")
	var requests, duration, p99, longest, broken, refused, wantRefused float64
	_, err = fmt.Sscan(last, &requests, &duration, &p99, &longest, &broken, &refused)
	if l.expectsRefusals {
		wantRefused = requests
	}
	if err != nil || broken > 0 || refused != wantRefused {
		b.Fatalf("requests to %s failed:\n%s", l.url, out)
	}
	return throughput{rate: requests / duration * 1e6, p99: p99 / 1e3, longest: longest / 1e3}
}

// compareThroughput loads each URL in turn for several rounds, and returns each URL's median throughput.
// The first round is a warm-up and is not counted. Each URL must respond with "hello".
func compareThroughput(b *testing.B, urls ...string) (medians []throughput) {
	rates := make([][]float64, len(urls))
	p99s := make([][]float64, len(urls))
	for range loadRounds + 1 {
		for i, url := range urls {
			stoketest.Eventually(b, url+" says hello", func() bool { return fetch(noKeepAliveClient, url, "hello") == nil })
			result := runWrk(b, url)
			rates[i] = append(rates[i], result.rate)
			p99s[i] = append(p99s[i], result.p99)
		}
	}
	for i := range urls {
		medians = append(medians, throughput{rate: median(rates[i][1:]), p99: median(p99s[i][1:])})
	}
	return medians
}

// startDaemon runs a program until the benchmark ends, and returns its process ID.
// It stops the program with SIGTERM, so that the program also stops its children.
func startDaemon(b *testing.B, dir string, command ...string) (pid int) {
	stoketest.Need(b, stoketest.NewRequirement(command[0], "see CONTRIBUTING.md", "which", command[0]))
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Stderr = os.Stderr
	stoketest.Must(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	return cmd.Process.Pid
}
