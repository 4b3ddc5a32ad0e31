// Package retry pauses between attempts. It has the one exponential back-off that Stoke uses.
package retry

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Sleep waits for a duration, or until ctx ends. It reports whether ctx is still live.
func Sleep(ctx context.Context, duration time.Duration) bool {
	// Under testing/synctest, Go's race detector can crash if two goroutines select on timers that are already due.
	if duration <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// A Backoff is a series of pauses that doubles from First until it reaches Max.
// It is not safe for concurrent use.
type Backoff struct {
	First, Max time.Duration

	failures int // since the last Reset
}

// PauseAfter returns the pause that follows a number of consecutive failures. With no failure it returns 0.
// It is for callers that count failures themselves.
func (b Backoff) PauseAfter(failures int) time.Duration {
	series := wait.Backoff{Duration: min(b.First, b.Max), Factor: 2, Cap: b.Max, Steps: math.MaxInt}
	var pause time.Duration
	for ; failures > 0 && pause < b.Max; failures-- {
		pause = series.Step()
	}
	return pause
}

// Next counts a failure, and returns the pause that follows it.
func (b *Backoff) Next() time.Duration {
	b.failures++
	return b.PauseAfter(b.failures)
}

// Wait counts a failure, and sleeps for the pause that follows it. It reports whether ctx is still live.
func (b *Backoff) Wait(ctx context.Context) bool {
	return Sleep(ctx, b.Next())
}

// Reset starts the series again from First.
func (b *Backoff) Reset() {
	b.failures = 0
}
