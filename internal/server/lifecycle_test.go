package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A timeline records when each service finished draining.
type timeline struct {
	began time.Time
	mu    sync.Mutex
	lines []string
}

// A slowService needs some time to drain. If it has a failure, it fails with that after a second.
type slowService struct {
	name      string
	drainTime time.Duration
	rounds    int
	failure   error
	timeline  *timeline
	drained   chan struct{}
}

func (l *timeline) service(name string, drainTime time.Duration) *slowService {
	return &slowService{name: name, drainTime: drainTime, timeline: l, drained: make(chan struct{})}
}

func (s *slowService) serve() error {
	if s.failure != nil {
		time.Sleep(time.Second)
		return s.failure
	}
	<-s.drained
	return nil
}

// awaitCurrentWork takes drainTime twice, and then finds no more work.
func (s *slowService) awaitCurrentWork(ctx context.Context, _ bool) {
	s.rounds++
	if s.rounds <= 2 {
		retry.Sleep(ctx, s.drainTime)
	}
}

func (s *slowService) drain(ctx context.Context) {
	retry.Sleep(ctx, s.drainTime)
	s.timeline.mu.Lock()
	defer s.timeline.mu.Unlock()
	s.timeline.lines = append(s.timeline.lines, fmt.Sprint(s.name, " ", time.Since(s.timeline.began)))
	close(s.drained)
}

func TestServicesDrainTogetherAndThenTheLast(t *testing.T) {
	broken := errors.New("the listener broke")
	for name, test := range map[string]struct {
		drainTimeout, drainLimit time.Duration
		failure                  error
		socketsStayOpen          bool
		want                     string
	}{
		"with time enough":      {time.Hour, time.Hour, nil, false, "quick 11s, slow 15s, last 17s"},
		"at the drain timeout":  {3 * time.Second, time.Hour, nil, false, "quick 11s, slow 13s, last 13s"},
		"after a lost lease":    {time.Hour, 12 * time.Second, nil, false, "quick 11s, slow 12s, last 12s"},
		"after a service fails": {time.Hour, time.Hour, broken, false, "quick 2s, slow 6s, last 8s"},
		"before another server": {time.Hour, time.Hour, nil, true, "quick 21s, slow 25s, last 25s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				drainLimit, cutOff := context.WithTimeout(t.Context(), test.drainLimit)
				defer cutOff()
				events := &timeline{began: time.Now()}
				slow := events.service("slow", 5*time.Second)
				slow.failure = test.failure
				front := frontend{services: []service{slow, events.service("quick", time.Second)}, last: []service{events.service("last", 2*time.Second)}}
				front.socketsStayOpen = func() bool { return test.socketsStayOpen }

				err := front.serve(ctx, drainLimit, &Config{DrainTimeout: test.drainTimeout, Log: stoketest.DiscardLogger, endStreams: func() {}})
				if !errors.Is(err, test.failure) {
					t.Errorf("the error is %v, want %v", err, test.failure)
				}
				stoketest.Equal(t, "the timeline", strings.Join(events.lines, ", "), test.want)
			})
		})
	}
}
