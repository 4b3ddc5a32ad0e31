//go:build !cluster

package workflows

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// reportInNode defines report, which tells an executionLog of one execution of a step, and returns that execution's ticket.
const reportInNode = `
const http = require('node:http');
const agent = new http.Agent({ keepAlive: true });
const report = (execution) => new Promise((resolve, reject) => {
	const request = http.request(process.env.LOG_URL, { method: 'POST', agent }, (response) => {
		response.toArray().then((chunks) => resolve(Number(chunks.join(''))), reject);
	});
	request.on('error', reject).end(JSON.stringify({ ...execution, began: Date.now() }));
});`

// reportingWorkflow has its version in the name of a step, so that a replay on another version is a mismatch.
// Each of its steps reports the results that the workflow has seen so far.
const reportingWorkflow = reportInNode + `
module.exports = Stoke.workflow(async (step, n) => {
	const version = process.env.VERSION;
	const seen = {};
	const run = async (name) => (seen[name] = await step.run(name, ({ key }) => report({ run: step.runId, step: name, key, seen })));
	await run('first on ' + version);
	await Promise.all([run('left'), run('right')]);
	if (n < 0) return n;
	await step.sleep('nap', '5ms');
	seen.call = (await step.call('call', 'reporter', { seen }, { retries: 20, backoff: '10ms', maxBackoff: '100ms' })).ticket;
	const child = n % 10 === 0 ? await step.call('child', 'flow:' + version, -1) : 0;
	const event = await step.waitFor('go');
	await run('last');
	return { n, event, child, version };
});`

const reportingFunction = reportInNode + `
module.exports = async ({ request: { headers, body } }) => {
	const execution = { run: headers['x-stoke-run-id'], step: headers['x-stoke-step'], key: headers['x-stoke-step-key'], seen: body.seen };
	return { body: { ticket: await report(execution) } };
};`

// A stepExecution is one execution of a step's code, as that code has reported it.
type stepExecution struct {
	Run, Step, Key string
	// Began is in Unix milliseconds.
	Began int64
	// Seen maps the names of earlier steps to the tickets that the workflow has got as their results.
	Seen   map[string]int
	ticket int
}

// An executionLog receives the reports of steps. It is in the test's process, so it survives every kill.
type executionLog struct {
	mu    sync.Mutex
	count int
	byRun map[string][]stepExecution
	// The execution whose ticket is holdAt closes isHeld, and gets no response until isReleased is closed.
	holdAt             int
	isHeld, isReleased chan struct{}
}

func (l *executionLog) receive(w http.ResponseWriter, r *http.Request) {
	var execution stepExecution
	if json.NewDecoder(r.Body).Decode(&execution) != nil {
		return // The sender has been killed.
	}
	l.mu.Lock()
	l.count++
	execution.ticket = l.count
	l.byRun[execution.Run] = append(l.byRun[execution.Run], execution)
	holdAt, isHeld, isReleased := l.holdAt, l.isHeld, l.isReleased
	l.mu.Unlock()
	if execution.ticket == holdAt {
		close(isHeld)
		select {
		case <-isReleased:
		case <-r.Context().Done():
		}
	}
	fmt.Fprint(w, execution.ticket)
}

// hold keeps the nth execution from now in progress, until release is called. isHeld is closed once that execution has arrived.
func (l *executionLog) hold(n int) (isHeld <-chan struct{}, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isReleased := make(chan struct{})
	l.holdAt = l.count + n
	l.isHeld = make(chan struct{})
	l.isReleased = isReleased
	return l.isHeld, func() { close(isReleased) }
}

// check compares the executions of a run's steps with the results that are recorded. It returns how many executions were repeats.
func (l *executionLog) check(t *testing.T, run v1.Run) (repeats int) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	steps := map[string]v1.RunStep{}
	tickets := map[string]int{}
	for _, step := range run.Steps {
		var response struct{ Ticket int }
		switch {
		case step.Kind == v1.StepRun:
			stoketest.Must(t, json.Unmarshal(step.Output, &response.Ticket))
		case step.Target == "reporter":
			stoketest.Must(t, json.Unmarshal(step.Output, &response))
		default:
			continue
		}
		steps[step.Name] = step
		tickets[step.Name] = response.Ticket
	}

	keys := map[string]string{}
	recordedCount := 0
	for _, execution := range l.byRun[run.ID] {
		what := fmt.Sprintf("step %q of run %s", execution.Step, run.ID)
		if recordedAt := steps[execution.Step].FinishedAt; execution.Began > recordedAt.UnixMilli() {
			t.Errorf("%s ran at %v, after its result was recorded at %v", what, time.UnixMilli(execution.Began), recordedAt)
		}
		// This finds a result that the workflow was given, and that was then lost and made again.
		for name, ticket := range execution.Seen {
			stoketest.Equal(t, fmt.Sprintf("the result of %q that %s saw", name, what), ticket, tickets[name])
		}
		if key, isRepeat := keys[execution.Step]; isRepeat {
			stoketest.Equal(t, "the key of a repeat of "+what, execution.Key, key)
			repeats++
		}
		keys[execution.Step] = execution.Key
		if execution.ticket == tickets[execution.Step] {
			recordedCount++
		}
	}
	stoketest.Equal(t, "the number of results of run "+run.ID+" that came from its own executions", recordedCount, len(steps))
	return repeats
}

func TestRunsSurviveKillsAndDeploysAndRepeatNoRecordedStep(t *testing.T) {
	t.Parallel()
	for seed, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			stoketest.Need(t, stoketest.Node)
			// The race detector would spend most of its time in SQLite. So this runs the stoke on PATH, and not the race build.
			setup := stoketest.Setup{Program: "stoke"}
			if database == "PostgreSQL" {
				setup.Flags = []string{"--database-url", stoketest.StartPostgres(t).URL}
			}
			test := faultTest{t: t, stoke: setup.Start(t), log: executionLog{byRun: map[string][]stepExecution{}}}
			test.run(rand.New(rand.NewPCG(uint64(seed), 0)))
		})
	}
}

// A faultTest goes in rounds. Each round starts some runs, sends the previous round's runs their event, and has one fault meanwhile.
type faultTest struct {
	t     *testing.T
	stoke *stoketest.Server
	log   executionLog
	// client is replaced after each kill, because the server restarts on new ports.
	client atomic.Pointer[client.Client]

	version, serverKills, instanceKills int
}

const runsPerRound = 50

func (f *faultTest) run(random *rand.Rand) {
	rounds := 20
	if isQuickRun() {
		rounds = 5
	}
	f.stoke.SetPoolSize(1, "node")
	f.client.Store(f.stoke.Client)
	logURL := "--env-var=LOG_URL=" + stoketest.Serve(f.t, "127.0.0.1", f.log.receive)
	f.stoke.Run("deploy", stoketest.File(f.t, "reporter.js", reportingFunction), logURL)
	deploy := func() {
		f.version++
		f.stoke.Run("deploy", stoketest.File(f.t, "flow.js", reportingWorkflow), logURL, "--retain-versions=1", fmt.Sprint("--env-var=VERSION=", f.version))
	}
	deploy()

	faults := []func(){f.killServer, f.killServer, f.killInstances, f.killInstances, deploy}
	for round := range rounds {
		if round%len(faults) == 0 {
			random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		// Each of this round's runs has four executions before its wait.
		isHeld, release := f.log.hold(1 + random.IntN(4*runsPerRound))
		awaitSenders := f.sendRound(round, rounds)
		select {
		case <-isHeld:
		case <-time.After(90 * time.Second):
			f.t.Fatalf("the runs of round %d make no progress", round)
		}
		faults[round%len(faults)]()
		release()
		awaitSenders()
	}
	f.sendRound(rounds, rounds)()
	f.checkRuns(rounds * runsPerRound)
}

func (f *faultTest) killServer() {
	f.stoke.Kill()
	f.stoke.Launch()
	f.client.Store(f.stoke.Client)
	f.serverKills++
}

func (f *faultTest) killInstances() {
	for _, instance := range append(f.stoke.Instances("flow"), f.stoke.Instances("reporter")...) {
		if instance.PID <= 0 {
			continue
		}
		// An instance may end by itself after it has been listed.
		if process, err := os.FindProcess(instance.PID); err == nil && process.Kill() == nil {
			f.instanceKills++
		}
	}
}

// sendRound begins to send a round's requests. The round after the last starts no runs.
func (f *faultTest) sendRound(round, rounds int) (await func() []stoketest.Response) {
	const senders = 10
	return stoketest.InParallel(senders, func(sender int) (none stoketest.Response) {
		for n := round*runsPerRound + sender; n < (round+1)*runsPerRound; n += senders {
			if round < rounds {
				f.sendUntilAccepted(func(runs client.Runs) error {
					_, err := runs.Start(f.t.Context(), v1.RunRequest{Workflow: "flow", ID: fmt.Sprint("run-", n), Input: []byte(strconv.Itoa(n))}, 0)
					return err
				})
			}
			if earlier := n - runsPerRound; earlier >= 0 {
				f.sendUntilAccepted(func(runs client.Runs) error {
					err := runs.Signal(f.t.Context(), fmt.Sprint("run-", earlier), "go", []byte(strconv.Itoa(2*earlier)))
					if apierrors.IsConflict(err) {
						return nil // The event was stored before a kill, and the run has ended since.
					}
					return err
				})
			}
		}
		return none
	})
}

// sendUntilAccepted repeats a request that fails, as a client would.
func (f *faultTest) sendUntilAccepted(send func(client.Runs) error) {
	deadline := time.Now().Add(90 * time.Second)
	for f.t.Context().Err() == nil && !f.t.Failed() {
		err := send(f.client.Load().Runs("default"))
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			f.t.Errorf("a request keeps failing: %v", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (f *faultTest) checkRuns(count int) {
	flow := runner{f.t, f.stoke.Platform, "flow"}
	children, repeats := 0, 0
	for n := 0; n < count && !f.t.Failed(); n++ {
		id := fmt.Sprint("run-", n)
		version := flow.get(id).Version[len("flow-v"):]
		hasChild := n%10 == 0
		childOutput := 0
		if hasChild {
			childOutput = -1
		}
		run := flow.expectOutput(id, fmt.Sprintf(`{"n": %d, "event": %d, "child": %d, "version": %q}`, n, 2*n, childOutput, version))
		repeats += f.log.check(f.t, run)
		if hasChild {
			repeats += f.log.check(f.t, flow.get(run.Steps[5].Child))
			children++
		}
	}

	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	stoketest.Equal(f.t, "the number of runs that have executed steps", len(f.log.byRun), count+children)
	if repeats == 0 {
		f.t.Error("no fault has cut off an attempt")
	}
	f.t.Logf("%d runs and %d child runs, %d kills of the server, %d kills of instances, %d deploys, %d executions, %d of them repeats",
		count, children, f.serverKills, f.instanceKills, f.version-1, f.log.count, repeats)
}
