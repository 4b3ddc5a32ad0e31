//go:build !cluster || disposable

package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// A soak sends requests, events, writes and releases concurrently while it kills processes.
// The seed determines what each goroutine does, but not how the goroutines interleave.
type soak struct {
	t *testing.T
	// platform is replaced whenever the server restarts on new ports.
	platform atomic.Pointer[stoketest.Platform]
	inbox    *harness.Inbox
	// killInstance kills an instance, and returns when the instance has gone.
	killInstance func(v1.Instance)
	// serverKills has a function for each of Stoke's own processes. The function kills that process and waits for its replacement.
	serverKills []func()
	// awaitClean waits until no process, pod or file of any function remains.
	awaitClean func()

	// serverIsSpared is true during a round that kills only instances. Stoke must then accept every event and write.
	serverIsSpared bool

	seed      uint64
	functions []*soakFunction

	accepted []string // the bodies of the events that were accepted
	written  []string // the names of the config maps that were created

	requests, excusedFailures, changes atomic.Int64
	kills                              int
}

func (s *soak) run() {
	t := s.t
	length, err := time.ParseDuration(cmp.Or(os.Getenv("STOKE_SOAK_TIME"), "30s"))
	stoketest.Must(t, err)
	s.seed, err = strconv.ParseUint(cmp.Or(os.Getenv("STOKE_SOAK_SEED"), "1"), 10, 64)
	stoketest.Must(t, err)

	// A restart would hide a leak, so only the first round kills Stoke's own processes. The second round grows caches
	// and pools to their working size. The third round must then leave the footprint about as it was.
	s.runRound(length/2, s.serverKills)
	s.runRound(length/6, nil)
	before := s.settledFootprint()
	s.runRound(length/3, nil)
	after := s.settledFootprint()
	leaksGoroutines := after.goroutines > before.goroutines+5
	leaksDescriptors := after.descriptors > before.descriptors+5
	leaksMemory := after.heap > before.heap*3/2+16<<20
	if leaksGoroutines || leaksDescriptors || leaksMemory {
		t.Errorf("the server went from %+v to %+v", before, after)
	}
	_, duplicates := s.inbox.Total()
	t.Logf("seed %d: %d requests, of which %d failed on a killed process; %d releases; %d events, %d duplicates; %d writes; %d kills; footprint %+v, then %+v",
		s.seed, s.requests.Load(), s.excusedFailures.Load(), s.changes.Load(), len(s.accepted), duplicates, len(s.written), s.kills, before, after)
}

// settledFootprint returns the server's footprint once its goroutines and descriptors have not decreased for two seconds.
func (s *soak) settledFootprint() (lowest footprint) {
	platform := s.platform.Load()
	since := time.Now()
	stoketest.Eventually(s.t, "the server is at rest", func() bool {
		platform.HTTP.CloseIdleConnections()
		now := measureFootprint(s.t, platform)
		if lowest.goroutines == 0 || now.goroutines < lowest.goroutines || now.descriptors < lowest.descriptors {
			lowest = now
			since = time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
	return lowest
}

// runRound creates functions, loads and changes them while it kills processes, and finally verifies and deletes them.
// On a slow machine it runs for longer than length, until it has used each of serverKills and made nine changes.
func (s *soak) runRound(length time.Duration, serverKills []func()) {
	t := s.t
	platform := s.platform.Load()
	s.serverIsSpared = serverKills == nil
	platform.Deploy("relay", stoketest.File(t, "f.js", s.inbox.Relay), "--cron=@every 1s", "--concurrency=1")
	s.functions = []*soakFunction{newSoakFunction(s, "plain", ".js"), newSoakFunction(s, "built", ".js"), newSoakFunction(s, "snake", ".py")}

	ctx, stop := context.WithCancel(t.Context())
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop()
	startActor := func(pause time.Duration, turn func(*rand.Rand)) {
		random := s.random()
		actors.Go(func() {
			for ; ctx.Err() == nil && !t.Failed(); time.Sleep(pause) { // the pause limits the load
				turn(random)
			}
		})
	}
	for _, f := range s.functions {
		startActor(200*time.Millisecond, f.change)
		startActor(10*time.Millisecond, f.call)
		startActor(10*time.Millisecond, f.call)
	}
	startActor(50*time.Millisecond, s.callAsync)
	startActor(200*time.Millisecond, s.write)

	random := s.random()
	changes := s.changes.Load()
	end := time.Now().Add(length)
	for turn := 0; !t.Failed(); turn++ {
		hasUsedEveryKill := turn >= 2*len(serverKills)
		hasEnoughChanges := s.changes.Load() >= changes+9
		if !time.Now().Before(end) && hasUsedEveryKill && hasEnoughChanges {
			break
		}
		requests := s.requests.Load() + 100 + random.Int64N(400)
		stoketest.Eventually(t, "more requests have been made", func() bool { return s.requests.Load() > requests || t.Failed() })
		if turn%2 == 1 && serverKills != nil {
			s.killServer(serverKills[turn/2%len(serverKills)])
		} else {
			s.killRandomInstance(random)
		}
	}
	stop()
	actors.Wait()
	if t.Failed() {
		t.FailNow()
	}
	s.verifyAndCleanUp()
}

// killServer calls kill, which kills one of Stoke's processes.
// It first waits for starved changes to finish, because kills can come faster than a build completes.
func (s *soak) killServer(kill func()) {
	for _, f := range s.functions {
		stoketest.Eventually(s.t, f.name+" has been changed", func() bool { return !f.isStarved.Load() })
	}
	s.killAndExcuse("", kill)
}

// killRandomInstance kills an instance of any function, if there is one. It leaves warm runtimes alone.
func (s *soak) killRandomInstance(random *rand.Rand) {
	live := slices.DeleteFunc(s.platform.Load().Instances(""), func(in v1.Instance) bool { return in.Function == "" })
	if len(live) == 0 {
		return
	}
	victim := live[random.IntN(len(live))]
	s.killAndExcuse(victim.Function, func() { s.killInstance(victim) })
}

// randomStreams counts the random generators that have been created, so that each gets a different stream.
var randomStreams atomic.Uint64

func (s *soak) random() *rand.Rand { return rand.New(rand.NewPCG(s.seed, randomStreams.Add(1))) }

// killAndExcuse calls kill. Requests to the named function may fail while kill runs. An empty name means every function.
func (s *soak) killAndExcuse(function string, kill func()) {
	mark := func() {
		for _, f := range s.functions {
			if function == "" || function == f.name {
				f.killCounter.Add(1)
			}
		}
	}
	mark()
	defer mark()
	kill()
	s.kills++
}

// runUntilSuccess repeats a stoke command until it succeeds, as a user would while the server restarts.
// The test fails after two minutes, or at once if no kill can explain a failure.
func (s *soak) runUntilSuccess(f *soakFunction, args ...string) {
	defer f.isStarved.Store(false)
	for began := time.Now(); !s.t.Failed(); time.Sleep(100 * time.Millisecond) {
		wasKilled := f.watchKills()
		_, stderr, ok := s.platform.Load().Try(append(args, "--timeout=1m")...)
		if ok {
			return
		}
		hadToSucceed := s.serverIsSpared && !wasKilled()
		if hadToSucceed || time.Since(began) > 2*time.Minute {
			s.t.Errorf("stoke %s failed:\n%s", strings.Join(args, " "), stderr)
		}
		f.isStarved.Store(time.Since(began) > 10*time.Second)
	}
}

func (s *soak) callAsync(random *rand.Rand) {
	text := fmt.Sprint(random.Uint64())
	if got := s.platform.Load().Post("/relay", text, harness.AsyncHeader, "Content-Type: text/plain"); got.Status == http.StatusAccepted {
		s.accepted = append(s.accepted, text)
	} else if s.serverIsSpared {
		s.t.Errorf("an event was refused: %+v", got)
	}
}

func (s *soak) write(random *rand.Rand) {
	platform := s.platform.Load()
	configMap := &v1.ConfigMap{}
	configMap.Name = fmt.Sprint("written-", random.Uint64())
	if _, err := platform.Client.ConfigMaps(platform.Namespace).Create(s.t.Context(), configMap); err == nil {
		s.written = append(s.written, configMap.Name)
	} else if s.serverIsSpared {
		s.t.Errorf("a write was refused: %v", err)
	}
}

// verifyAndCleanUp checks that no accepted event or write was lost, and then deletes the functions and their packages.
func (s *soak) verifyAndCleanUp() {
	t := s.t
	platform := s.platform.Load()
	if len(s.accepted) == 0 || len(s.written) == 0 {
		t.Fatal("no event or no write was accepted")
	}
	stoketest.Eventually(t, "every accepted event has arrived", func() bool {
		// Kills can use up an event's attempts, so redrive the dead letters.
		_, _ = platform.Client.RedriveDeadLetters(t.Context(), platform.Namespace, client.DeadLetterOptions{Function: "relay"})
		return !slices.ContainsFunc(s.accepted, func(text string) bool { return !s.inbox.Has(text) })
	})
	stored := strings.Fields(platform.Run("configmap", "list"))
	for _, name := range s.written {
		if !slices.Contains(stored, name) {
			t.Errorf("%s was lost", name)
		}
	}
	// On a cluster, other tests may have left events in their own namespaces.
	backlog := regexp.MustCompile(`(?m)^stoke_events_waiting\{.*namespace="` + platform.Namespace + `".*\} [1-9]`)
	stoketest.Eventually(t, "the namespace's queues are empty", func() bool {
		metrics := harness.ScrapeMetrics(t, platform, platform.Token)
		return metrics.Status == http.StatusOK && !backlog.MatchString(metrics.Body)
	})
	arrived, _ := s.inbox.Total()
	stoketest.Eventually(t, "the timer still fires", func() bool {
		now, _ := s.inbox.Total()
		return now > arrived
	})

	platform.Run("timer", "delete", "relay")
	platform.Run("fn", "delete", "relay", "--force")
	for _, f := range s.functions {
		platform.Run("fn", "delete", f.name, "--force", "--ignorenotfound")
	}
	platform.Run("pkg", "delete", "--orphan")
	s.awaitClean()
}
