//go:build linux

package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A workflowEngine is Stoke or Restate, with the workflow count from testdata.
type workflowEngine struct {
	serverPID int
	// rootPIDs lists the processes whose trees hold both the server and the workflow's code.
	rootPIDs []int
	// count starts a run of a number of steps, waits for it to end, and returns its output.
	count func(id string, steps int) (string, error)
}

// useNode22 makes Node.js 22, which Restate's SDK needs, the node on PATH until the benchmark ends. It returns the exact version.
func useNode22(b *testing.B) (version string) {
	stoketest.Need(b, stoketest.Node, stoketest.Node22)
	program, err := exec.LookPath("node22")
	stoketest.Must(b, err)
	dir := b.TempDir()
	stoketest.Must(b, os.Symlink(program, filepath.Join(dir, "node")))
	b.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	output, err := exec.Command(program, "--version").Output()
	stoketest.Must(b, err)
	return strings.TrimSpace(string(output))
}

// newWorkflowClient returns an HTTP/1.1 client that keeps a connection open for each caller.
func newWorkflowClient(b *testing.B) *http.Client {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}, Timeout: time.Minute}
	b.Cleanup(client.CloseIdleConnections)
	return client
}

// postJSON posts input as JSON, with a bearer token unless token is empty. It decodes a successful response into output.
func postJSON(client *http.Client, url, token string, input, output any) error {
	body, err := json.Marshal(input)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("got %s %s", response.Status, answer)
	}
	return json.Unmarshal(answer, output)
}

// runsURL returns the URL at which the API starts runs.
func runsURL(stoke *stoketest.Server) string {
	return stoke.API + "/apis/stoke/v1/namespaces/" + stoke.Namespace + "/runs"
}

// deployCount deploys the workflow count with the default settings.
func deployCount(b *testing.B, stoke *stoketest.Server) workflowEngine {
	stoke.Run("deploy", "testdata/workflows/count.js", "--name=count")
	client := newWorkflowClient(b)
	url := runsURL(stoke) + "?wait=30s"
	return workflowEngine{
		serverPID: stoke.ServerPID(),
		rootPIDs:  []int{stoke.ServerPID()},
		count: func(id string, steps int) (output string, err error) {
			request := v1.RunRequest{Workflow: "count", ID: id, Input: json.RawMessage(strconv.Itoa(steps))}
			var run v1.Run
			if err := postJSON(client, url, stoke.Token, request, &run); err != nil {
				return "", err
			}
			if run.Phase != v1.RunSucceeded {
				return "", fmt.Errorf("a run of %d steps is %s: %s", steps, run.Phase, run.Message)
			}
			err = json.Unmarshal(run.Output, &output)
			return output, err
		},
	}
}

// A workflowLoad is a number of runs of the same length. Each caller starts its next run when its last run has ended.
type workflowLoad struct {
	runs, steps, callers int
	// nodeVersion is the version of Node.js that each run must report.
	nodeVersion string
}

// measure returns the median time of a run in milliseconds, and the runs a second. Any wrong output ends the benchmark.
func (l workflowLoad) measure(b *testing.B, engine workflowEngine) (runMS, rate float64) {
	want := fmt.Sprintf("%d steps on %s", l.steps, l.nodeVersion)
	times := make([]time.Duration, l.runs)
	loadBegan := time.Now()
	stoketest.Must(b, forEachParallel(l.runs, l.callers, func(i int) error {
		id := rand.Text()
		runBegan := time.Now()
		output, err := engine.count(id, l.steps)
		times[i] = time.Since(runBegan)
		if err == nil && output != want {
			return fmt.Errorf("a run returned %q, want %q", output, want)
		}
		return err
	}))
	rate = float64(l.runs) / time.Since(loadBegan).Seconds()
	return percentileMS(times, 50), rate
}

// workflowFigures are the figures that Stoke and Restate are compared by.
type workflowFigures struct {
	// stepMS is the time of a run of 200 steps, divided by 200. runMS is the time of a run of three steps, alone.
	stepMS, runMS float64
	// rate is the runs of three steps that end each second, with 32 callers.
	rate float64
	// serverMiB is the memory of the server's own process. totalMiB adds every other process, such as those of Node.js.
	serverMiB, totalMiB float64
}

// measureRound puts each load on an engine once. It reads the memory at once, before an idle server can release any.
func measureRound(b *testing.B, engine workflowEngine, nodeVersion string) (figures workflowFigures) {
	long := workflowLoad{runs: 5, steps: 200, callers: 1, nodeVersion: nodeVersion}
	alone := workflowLoad{runs: 200, steps: 3, callers: 1, nodeVersion: nodeVersion}
	parallel := workflowLoad{runs: 2000, steps: 3, callers: connections, nodeVersion: nodeVersion}

	longMS, _ := long.measure(b, engine)
	figures.stepMS = longMS / float64(long.steps)
	figures.runMS, _ = alone.measure(b, engine)
	_, figures.rate = parallel.measure(b, engine)
	figures.serverMiB = processPSS(b, engine.serverPID)
	for _, pid := range engine.rootPIDs {
		figures.totalMiB += treePSS(b, pid)
	}
	return figures
}

// summarizeRounds returns the median of each speed, and the memory after the last round.
func summarizeRounds(rounds []workflowFigures) workflowFigures {
	var stepMS, runMS, rates []float64
	for _, round := range rounds {
		stepMS = append(stepMS, round.stepMS)
		runMS = append(runMS, round.runMS)
		rates = append(rates, round.rate)
	}
	summary := rounds[len(rounds)-1]
	summary.stepMS = median(stepMS)
	summary.runMS = median(runMS)
	summary.rate = median(rates)
	return summary
}

// BenchmarkWorkflow measures a Node.js workflow whose steps do nothing. The baseline is the same workflow on Restate.
// Both servers sync each step to disk. They take turns for a warm-up round, and then for three rounds that count.
func BenchmarkWorkflow(b *testing.B) {
	nodeVersion := useNode22(b)
	stoketest.Need(b, needsRestate...)
	onEachDatabase(b, func(b *testing.B, server *stoketest.Server, isDefault bool) {
		stokeEngine := deployCount(b, server)
		restateEngine := startRestate(b)
		var stokeRounds, restateRounds []workflowFigures
		for range 1 + 3 {
			stokeRounds = append(stokeRounds, measureRound(b, stokeEngine, nodeVersion))
			restateRounds = append(restateRounds, measureRound(b, restateEngine, nodeVersion))
		}
		stoke := summarizeRounds(stokeRounds[1:])
		restate := summarizeRounds(restateRounds[1:])

		stepRatio := stoke.stepMS / restate.stepMS
		runRatio := stoke.runMS / restate.runMS
		rateRatio := stoke.rate / restate.rate
		reportMetrics(b, stoke.stepMS, "step-ms", restate.stepMS, "restate-step-ms", stepRatio, "step/restate")
		reportMetrics(b, stoke.runMS, "run-ms", restate.runMS, "restate-run-ms", runRatio, "run/restate")
		reportMetrics(b, stoke.rate, "runs/s", restate.rate, "restate-runs/s", rateRatio, "rate/restate")
		if !isDefault {
			return // Stoke's memory would leave out PostgreSQL's, and the targets are for SQLite.
		}
		reportMetrics(b, stoke.serverMiB, "server-MiB", restate.serverMiB, "restate-server-MiB")
		reportMetrics(b, stoke.totalMiB, "total-MiB", restate.totalMiB, "restate-total-MiB", stoke.totalMiB/restate.totalMiB, "total/restate")
		reportAtMost(b, 0.5, stepRatio, "step/restate")
		reportAtMost(b, 0.5, runRatio, "run/restate")
		reportAtLeast(b, 3, rateRatio, "rate/restate")
		reportAtMost(b, 1.0/3, stoke.serverMiB/restate.serverMiB, "memory/restate")
	})
}

// BenchmarkWorkflowLong measures the time for each step in a run of 10,000 steps. The baseline is a run of 1,000 steps.
// The two lengths take turns, and each figure is the median of three rounds.
func BenchmarkWorkflowLong(b *testing.B) {
	nodeVersion := useNode22(b)
	engine := deployCount(b, stoketest.Start(b))
	stepMS := func(runs, steps int) float64 {
		runMS, _ := workflowLoad{runs: runs, steps: steps, callers: 1, nodeVersion: nodeVersion}.measure(b, engine)
		return runMS / float64(steps)
	}
	stepMS(3, 1000) // This warms up the runtime's code.
	var small, large []float64
	for range 3 {
		small = append(small, stepMS(3, 1000))
		large = append(large, stepMS(1, 10_000))
	}
	reportMetrics(b, median(large), "step-ms", median(small), "step-1k-ms")
	reportAtMost(b, 1.2, median(large)/median(small), "large/small")
}
