package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/stokefn/stoke/internal/sleep"
)

const (
	// busyHeadroom is the garbage that a busy server may let gather.
	busyHeadroom = 32 << 20
	calmAfter    = 10 * time.Second
)

// paceCollector gives the garbage collector room while the server is busy. The heap is so small
// that it would run ten times a second, and a fixed allowance would be held while idle too.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var lastBusy time.Time
	for metrics.Read(samples); ctx.Err() == nil; {
		before := samples[0].Value.Uint64()
		sleep.For(ctx, time.Second)
		metrics.Read(samples)
		if allocated, live := samples[0].Value.Uint64()-before, samples[1].Value.Uint64(); allocated > busyHeadroom/2 {
			lastBusy = time.Now()
			debug.SetGCPercent(int(max(100, 100*busyHeadroom/max(live, 4<<20))))
		} else if !lastBusy.IsZero() && time.Since(lastBusy) > calmAfter {
			lastBusy = time.Time{}
			debug.SetGCPercent(100)
			debug.FreeOSMemory()
		}
	}
}
