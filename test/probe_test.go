package test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// probe is a Node function that misbehaves on request, and answers with its pid.
const probe = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request: { query } }) => {
	if (query.log) console.log(query.log);
	if (query.gate) await get(query.gate);
	if (query.crash) process.exit(7);
	if (query.spin) for (;;);
	if (query.hang) await new Promise(() => {});
	if (query.flood) for (let i = 0; i < 60000; i++) console.log('flood '.repeat(20));
	return String(process.pid);
};`

// A gate holds the functions that call it until it is opened.
type gate struct {
	url     string
	arrived atomic.Int32
	open    func()
}

func newGate(t *testing.T) *gate {
	opened := make(chan struct{})
	g := &gate{open: sync.OnceFunc(func() { close(opened) })}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		g.arrived.Add(1)
		<-opened
	}))
	t.Cleanup(server.Close)
	t.Cleanup(g.open)
	g.url = server.URL
	return g
}

func (g *gate) await(t *testing.T, n int) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(n, " requests are at the gate"), func() bool { return int(g.arrived.Load()) >= n })
}

// hold sends n requests that wait at the gate, and returns once they are there.
func (g *gate) hold(t *testing.T, s *stoketest.Server, path string, n int) (answers func() []stoketest.Response) {
	t.Helper()
	before := int(g.arrived.Load())
	answers = inParallel(n, func(int) stoketest.Response { return s.Get(path + "?gate=" + g.url) })
	g.await(t, before+n)
	return answers
}

// inParallel starts n calls, and returns a function that waits for their results.
func inParallel(n int, call func(i int) stoketest.Response) func() []stoketest.Response {
	results := make([]stoketest.Response, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { results[i] = call(i) })
	}
	return func() []stoketest.Response {
		wg.Wait()
		return results
	}
}

// distinct expects every answer to be a success, and counts the different ones.
func distinct(t *testing.T, answers []stoketest.Response) int {
	t.Helper()
	bodies := map[string]bool{}
	for _, answer := range answers {
		bodies[answer.Expect(t, http.StatusOK, "").Body] = true
	}
	return len(bodies)
}

func pidOf(t *testing.T, answer stoketest.Response) int {
	t.Helper()
	pid, err := strconv.Atoi(answer.Expect(t, http.StatusOK, "").Body)
	stoketest.Must(t, err)
	return pid
}

func awaitGone(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		stoketest.Eventually(t, fmt.Sprint("process ", pid, " has ended"), func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return errors.Is(signal(pid, 0), os.ErrProcessDone) || strings.Contains(string(stat), ") Z ")
		})
	}
}

func signal(pid int, sig syscall.Signal) error {
	p, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return p.Signal(sig)
}

func awaitInstances(t *testing.T, s *stoketest.Server, function string, n int) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(function, " has ", n, " instances"), func() bool { return len(s.Instances(function)) == n })
}

// awaitOutput waits until a command prints a text.
func awaitOutput(t *testing.T, s *stoketest.Server, text string, args ...string) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(args, " prints ", text), func() bool { return strings.Contains(s.Run(args...), text) })
}

// steadyLoad calls a path from several connections until the function that it
// returns is called, which fails the test if any call did.
func steadyLoad(t *testing.T, s *stoketest.Server, path string) (stop func()) {
	var stopped atomic.Bool
	var served atomic.Int64
	const most = 1_000_000
	wait := inParallel(4, func(int) (last stoketest.Response) {
		for last.Status = http.StatusOK; last.Status == http.StatusOK && last.Err == nil && !stopped.Load() && served.Add(1) < most; {
			last = s.Get(path)
		}
		return last
	})
	t.Cleanup(func() { stopped.Store(true) })
	stoketest.Eventually(t, "the load has begun", func() bool { return served.Load() > 4 || t.Failed() })
	return func() {
		t.Helper()
		stopped.Store(true)
		distinct(t, wait())
	}
}
