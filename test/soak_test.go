//go:build !cluster || disposable

package test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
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
)

// A soak mixes requests, events, writes and releases while processes are killed. The seed
// picks what each actor does; how they interleave is up to the machine.
type soak struct {
	t *testing.T
	// platform is replaced when the server comes back on new ports.
	platform atomic.Pointer[stoketest.Platform]
	inbox    *inbox
	// killInstance and each of killOwn, which kill Stoke's own processes, return when the process has gone, or been replaced.
	killInstance func(v1.Instance)
	killOwn      []func()
	// awaitClean waits until the backend has nothing left of any function.
	awaitClean func()

	// spared is set while none of Stoke's own processes is killed, so that nothing may be refused.
	spared bool

	seed                       uint64
	subjects                   []*subject
	requests, excused, changes atomic.Int64
	accepted, written          []string
	kills                      int
}

func (s *soak) run() {
	t := s.t
	length, err := time.ParseDuration(cmp.Or(os.Getenv("STOKE_SOAK_TIME"), "30s"))
	stoketest.Must(t, err)
	s.seed, err = strconv.ParseUint(cmp.Or(os.Getenv("STOKE_SOAK_SEED"), "1"), 10, 64)
	stoketest.Must(t, err)

	// A new process would hide a leak, so the last round spares Stoke's own. The one before it brings caches and pools up to size.
	s.round(length/2, s.killOwn)
	s.round(length/6, nil)
	before := s.rest()
	s.round(length/3, nil)
	after := s.rest()
	if after.goroutines > before.goroutines+5 || after.descriptors > before.descriptors+5 || after.heap > before.heap*3/2+16<<20 {
		t.Errorf("the server went from %+v to %+v", before, after)
	}
	_, duplicates := s.inbox.total()
	t.Logf("seed %d: %d requests, of which %d failed on a killed process; %d releases; %d events, %d duplicates; %d writes; %d kills; footprint %+v, then %+v",
		s.seed, s.requests.Load(), s.excused.Load(), s.changes.Load(), len(s.accepted), duplicates, len(s.written), s.kills, before, after)
}

// rest returns the footprint once the number of goroutines has stopped falling.
func (s *soak) rest() (least footprint) {
	p, since := s.platform.Load(), time.Now()
	stoketest.Eventually(s.t, "the server is at rest", func() bool {
		p.HTTP.CloseIdleConnections()
		if now := footprintOf(s.t, p); least.goroutines == 0 || now.goroutines < least.goroutines || now.descriptors < least.descriptors {
			least, since = now, time.Now()
		}
		return time.Since(since) > 2*time.Second
	})
	return least
}

// round starts from nothing, and ends with nothing. Each actor has at least a few turns, however slow the machine.
func (s *soak) round(length time.Duration, killOwn []func()) {
	t, p := s.t, s.platform.Load()
	s.spared = killOwn == nil
	p.Deploy("relay", stoketest.File(t, "f.js", s.inbox.relay), "--cron=@every 1s", "--concurrency=1")
	s.subjects = []*subject{newSubject(s, "plain", ".js"), newSubject(s, "built", ".js"), newSubject(s, "snake", ".py")}

	ctx, stop := context.WithCancel(t.Context())
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop()
	act := func(pause time.Duration, turn func(*rand.Rand)) {
		random := s.random()
		actors.Go(func() {
			for ; ctx.Err() == nil && !t.Failed(); time.Sleep(pause) { // this bounds the load
				turn(random)
			}
		})
	}
	for _, f := range s.subjects {
		act(200*time.Millisecond, f.change)
		act(10*time.Millisecond, f.call)
		act(10*time.Millisecond, f.call)
	}
	act(50*time.Millisecond, s.callLater)
	act(200*time.Millisecond, s.write)

	random, changes := s.random(), s.changes.Load()
	for turn, end := 0, time.Now().Add(length); !t.Failed() && (time.Now().Before(end) || turn < 2*len(killOwn) || s.changes.Load() < changes+9); turn++ {
		requests := s.requests.Load() + 100 + random.Int64N(400)
		stoketest.Eventually(t, "more requests have been made", func() bool { return s.requests.Load() > requests || t.Failed() })
		if turn%2 == 1 && killOwn != nil {
			for _, f := range s.subjects { // kills can come faster than a build ends
				stoketest.Eventually(t, f.name+" has been changed", func() bool { return !f.starved.Load() })
			}
			s.strike("", killOwn[turn/2%len(killOwn)])
		} else if live := slices.DeleteFunc(s.platform.Load().Instances(""), func(in v1.Instance) bool { return in.Function == "" }); len(live) > 0 {
			victim := live[random.IntN(len(live))]
			s.strike(victim.Function, func() { s.killInstance(victim) })
		}
	}
	stop()
	if actors.Wait(); t.Failed() {
		t.FailNow()
	}
	s.settle()
}

var soakActors atomic.Uint64

func (s *soak) random() *rand.Rand { return rand.New(rand.NewPCG(s.seed, soakActors.Add(1))) }

// strike excuses the failures of a function, or of all, while something is killed.
func (s *soak) strike(function string, kill func()) {
	mark := func() {
		for _, f := range s.subjects {
			if function == "" || function == f.name {
				f.blows.Add(1)
			}
		}
	}
	mark()
	defer mark()
	kill()
	s.kills++
}

// insist repeats a command until it succeeds, as a user would whose server was away.
func (s *soak) insist(f *subject, args ...string) {
	defer f.starved.Store(false)
	for began := time.Now(); !s.t.Failed(); time.Sleep(100 * time.Millisecond) {
		struck := f.watchBlows()
		_, stderr, ok := s.platform.Load().Try(append(args, "--timeout=1m")...)
		if ok {
			return
		} else if time.Since(began) > 2*time.Minute || (s.spared && !struck()) {
			s.t.Errorf("stoke %s failed:\n%s", strings.Join(args, " "), stderr)
		}
		f.starved.Store(time.Since(began) > 10*time.Second)
	}
}

func (s *soak) callLater(random *rand.Rand) {
	text := fmt.Sprint(random.Uint64())
	if got := s.platform.Load().Post("/relay", text, asyncMode, "Content-Type: text/plain"); got.Status == http.StatusAccepted {
		s.accepted = append(s.accepted, text)
	} else if s.spared {
		s.t.Errorf("an event was refused: %+v", got)
	}
}

func (s *soak) write(random *rand.Rand) {
	p, m := s.platform.Load(), &v1.ConfigMap{}
	m.Name = fmt.Sprint("written-", random.Uint64())
	if _, err := p.Client.ConfigMaps(p.Namespace).Create(s.t.Context(), m); err == nil {
		s.written = append(s.written, m.Name)
	} else if s.spared {
		s.t.Errorf("a write was refused: %v", err)
	}
}

// settle checks that nothing was lost, and then deletes everything.
func (s *soak) settle() {
	t, p := s.t, s.platform.Load()
	if len(s.accepted) == 0 || len(s.written) == 0 {
		t.Fatal("no event or no write was accepted")
	}
	stoketest.Eventually(t, "every accepted event has arrived", func() bool {
		_, _ = p.Client.RedriveDeadLetters(t.Context(), p.Namespace, client.DeadLetterOptions{Function: "relay"}) // kills can use up its attempts
		return !slices.ContainsFunc(s.accepted, func(text string) bool { return !s.inbox.has(text) })
	})
	stored := strings.Fields(p.Run("configmap", "list"))
	for _, name := range s.written {
		if !slices.Contains(stored, name) {
			t.Errorf("%s was lost", name)
		}
	}
	stoketest.Eventually(t, "the queue is empty", func() bool {
		report, _, _ := p.Try("check") // which fails for a while after an instance was killed
		return strings.Contains(report, " 0 events")
	})
	arrived, _ := s.inbox.total()
	stoketest.Eventually(t, "the timer still fires", func() bool { now, _ := s.inbox.total(); return now > arrived })

	p.Run("timer", "delete", "relay")
	p.Run("fn", "delete", "relay", "--force")
	for _, f := range s.subjects {
		p.Run("fn", "delete", f.name, "--force", "--ignorenotfound")
	}
	p.Run("pkg", "delete", "--orphan")
	s.awaitClean()
}
