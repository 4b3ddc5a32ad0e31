package workflow_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A generator makes a random workflow whose output a crash must not change.
// Each sleep is twice as long as the one before, so no two branches of a race end near the same time.
type generator struct {
	random            *rand.Rand
	stepCount, sleeps int
}

func (g *generator) name() string {
	g.stepCount++
	return fmt.Sprint("s", g.stepCount)
}

func (g *generator) sleep() code {
	g.sleeps++
	return sleep(g.name(), (5 * time.Second << g.sleeps).String())
}

func (g *generator) race(depth int) code {
	return race(sequence(g.code(depth), g.sleep()), sequence(g.sleep(), g.code(depth)))
}

func (g *generator) code(depth int) code {
	const leafKinds, allKinds, maxSleeps = 5, 10, 5
	choice := g.random.IntN(leafKinds)
	if depth > 0 {
		choice = leafKinds - 1 + g.random.IntN(allKinds-leafKinds+1)
	}
	switch {
	case choice == 0:
		return call(g.name(), "echo")
	case choice == 1:
		return call(g.name(), "child")
	case choice == 2:
		return try(g.name(), protocol.Options{Backoff: "10ms"}, func(attempt int) error {
			if attempt == 1 {
				return errFlaky
			}
			return nil
		})
	case choice == 3 && g.sleeps < maxSleeps:
		return g.sleep()
	case choice == 5:
		return sequence(g.code(depth-1), g.code(depth-1))
	case choice == 6:
		return all(g.code(depth-1), g.code(depth-1))
	case choice == 7 && g.sleeps < maxSleeps:
		return g.race(depth - 1)
	case choice == 8:
		return catch(sequence(g.code(depth-1), failing(g.name())), g.code(depth-1))
	case choice == 9:
		round := all(do("same a", 2*time.Millisecond), do("same b", time.Millisecond))
		return sequence(round, g.code(depth-1), round)
	}
	return do(g.name(), time.Duration(g.random.IntN(10))*time.Millisecond)
}

// Each message of a session is a point at which the instance, or the whole server, can die.
func TestACrashAtAnyPointLeavesTheOutputUnchanged(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := &generator{random: rand.New(rand.NewPCG(seed, 0))}
			withServer(t, sequence(g.code(2), waitFor("go", ""), g.race(0), g.code(0)), func(t *testing.T, s *server) {
				s.deploy("child", do("inner", time.Millisecond))
				want, _ := s.runWithCrash("undisturbed", -1, false)
				stoketest.Equal(t, "phase of the undisturbed run", s.describe("undisturbed").Phase, v1.RunSucceeded)
				for _, killsServer := range []bool{false, true} {
					point := 0
					for hasCrashed := true; hasCrashed; point++ {
						var got string
						got, hasCrashed = s.runWithCrash(fmt.Sprint(killsServer, "-", point), point, killsServer)
						stoketest.Equal(t, fmt.Sprintf("output after a crash at point %d (of the server: %v)", point, killsServer), got, want)
					}
					t.Logf("%d points, with the output %s", point, want)
				}
			})
		})
	}
}

// runWithCrash executes a run, and crashes once at the message with a number. It returns the outcome, and whether the run got that far.
func (s *server) runWithCrash(id string, point int, killsServer bool) (outcome string, hasCrashed bool) {
	var messageCount atomic.Int64
	untilCrash, noteCrash := context.WithCancel(s.t.Context())
	defer noteCrash()
	if s.Engine == nil {
		s.boot()
	}
	engine := s.Engine
	// The crash waits until the run has been sent its event, because a server that is dead takes no event.
	isSignalled := make(chan struct{})
	s.locked(func() {
		s.onMessage = func() bool {
			<-isSignalled
			if messageCount.Add(1)-1 != int64(point) {
				return false
			}
			if killsServer {
				engine.Abort()
			}
			noteCrash()
			return true
		}
	})
	s.start(id)
	s.signal(id, "go", "event")
	close(isSignalled)

	_, err := s.Await(s.t.Context(), untilCrash, storetest.Key(id))
	stoketest.Must(s.t, err)
	stoketest.Advance(time.Second) // An abandoned child may still reach the point.
	s.locked(func() { s.onMessage = nil })
	hasCrashed = untilCrash.Err() != nil
	if hasCrashed && killsServer {
		s.kill()
		s.boot()
	}
	return s.outcome(id), hasCrashed
}
