package stoketest

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// DiscardLogger is a logger that discards everything.
var DiscardLogger = slog.New(slog.DiscardHandler)

// Background runs each task in a goroutine until the test ends, or until stop is called.
// stop cancels the tasks' context and waits for the tasks to return.
func Background(tb testing.TB, tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	return stop
}

// Advance moves the fake clock of testing/synctest forward, and returns when all work that became due has finished.
func Advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Intervals returns the durations between consecutive times.
func Intervals(times []time.Time) (intervals []time.Duration) {
	for i := 1; i < len(times); i++ {
		intervals = append(intervals, times[i].Sub(times[i-1]))
	}
	return intervals
}
