//go:build linux

package bench

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A sleeper is a server's workflow of that name, from testdata. Its instances stop after an idle second.
type sleeper struct {
	*stoketest.Server
	b    *testing.B
	runs client.Runs
	// starter sends the requests that start runs. Unlike the API's client, it keeps a connection for each caller.
	starter *http.Client
}

func deploySleeper(b *testing.B, stoke *stoketest.Server) sleeper {
	stoke.Run("deploy", "testdata/workflows/sleeper.js", "--name=sleeper", "--idletimeout=1", "--suspend=0")
	return sleeper{stoke, b, stoke.Client.Runs(stoke.Namespace), newWorkflowClient(b)}
}

// start starts a run that sleeps until it is due.
func (s sleeper) start(due time.Time) (run v1.Run, err error) {
	input := json.RawMessage(strconv.FormatInt(due.UnixMilli(), 10))
	err = postJSON(s.starter, runsURL(s.Server), s.Token, v1.RunRequest{Workflow: "sleeper", Input: input}, &run)
	return run, err
}

// add starts n runs that sleep for a day or more, and waits until they need no instance.
func (s sleeper) add(n int) {
	// Starting a run is quicker than executing it. Batches keep each wait well within its timeout.
	const batch = 10_000
	tomorrow := time.Now().Add(24 * time.Hour)
	for added := 0; added < n; added += batch {
		stoketest.Must(s.b, forEachParallel(min(batch, n-added), connections, func(i int) error {
			_, err := s.start(tomorrow.Add(time.Duration(added+i) * time.Second))
			return err
		}))
		stoketest.Eventually(s.b, "the newest runs sleep", func() bool {
			page, err := s.runs.List(s.b.Context(), client.RunFilter{}, 100, "")
			stoketest.Must(s.b, err)
			return countAsleep(page.Items) == len(page.Items)
		})
	}
	s.AwaitInstances("sleeper", 0)
}

// countAsleep returns how many of the runs say that they wait in the workflow's sleep step.
func countAsleep(runs []v1.Run) (count int) {
	for _, run := range runs {
		if run.Phase == v1.RunRunning && strings.Contains(run.Message, `sleeping in "until due"`) {
			count++
		}
	}
	return count
}

// expectAsleep marks the benchmark as failed unless exactly n runs sleep.
func (s sleeper) expectAsleep(n int) {
	asleep := 0
	for cursor := ""; ; {
		page, err := s.runs.List(s.b.Context(), client.RunFilter{}, 1000, cursor)
		stoketest.Must(s.b, err)
		asleep += countAsleep(page.Items)
		cursor = page.Cursor
		if cursor == "" {
			break
		}
	}
	stoketest.Equal(s.b, "the number of sleeping runs", asleep, n)
}

// measureIdleMemory returns the memory of the server's own process, and of all its processes, in MiB.
func (s sleeper) measureIdleMemory() (server, total float64) {
	time.Sleep(15 * time.Second) // the server releases its garbage after 10 quiet seconds
	return processPSS(s.b, s.ServerPID()), treePSS(s.b, s.ServerPID())
}

// measureLateness starts 100 runs that are due 50 ms apart, and returns how late each run began the step after its sleep.
// The workflow has no instance when the first run is due, so that run's lateness includes a cold start.
func (s sleeper) measureLateness() (lateness []time.Duration) {
	const samples, interval = 100, 50 * time.Millisecond
	firstDue := time.Now().Add(10 * time.Second)
	var ids []string
	for i := range samples {
		run, err := s.start(firstDue.Add(time.Duration(i) * interval))
		stoketest.Must(s.b, err)
		ids = append(ids, run.ID)
	}
	time.Sleep(time.Until(firstDue) - time.Second)
	stoketest.Equal(s.b, "the number of instances before the first run is due", len(s.Instances("sleeper")), 0)

	// Ask for no run until all are due, so that only its timer can wake it.
	time.Sleep(time.Until(firstDue.Add(samples*interval + time.Second)))
	for _, id := range ids {
		run, err := s.runs.Await(s.b.Context(), id)
		stoketest.Must(s.b, err)
		late, err := time.ParseDuration(string(run.Output) + "ms")
		if err != nil || late < 0 {
			s.b.Fatalf("a run is %s, with the lateness %q: %s", run.Phase, run.Output, run.Message)
		}
		lateness = append(lateness, late)
	}
	return lateness
}

// BenchmarkWorkflowSleep measures a server that has 100,000 sleeping runs: its memory, its instances, and how late other runs wake.
// The baseline for memory is the same server when it had 10,000 sleeping runs.
func BenchmarkWorkflowSleep(b *testing.B) {
	const few, many = 10_000, 100_000
	useNode22(b)
	workflow := deploySleeper(b, stoketest.Start(b))

	workflow.add(few)
	serverFew, totalFew := workflow.measureIdleMemory()
	workflow.add(many - few)
	serverMany, totalMany := workflow.measureIdleMemory()
	reportMetrics(b, serverMany, "server-MiB", serverFew, "server-10k-MiB", totalMany, "total-MiB", totalFew, "total-10k-MiB")
	reportAtMost(b, 1.2, serverMany/serverFew, "memory/10k")
	reportAtMost(b, 0, float64(len(workflow.Instances("sleeper"))), "instances")

	lateness := workflow.measureLateness()
	reportMetrics(b, percentileMS(lateness, 50), "late-ms")
	reportAtMost(b, 1000, percentileMS(lateness, 100), "max-late-ms")
	workflow.expectAsleep(many)
}
