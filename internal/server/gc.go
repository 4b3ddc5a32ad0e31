package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/stokefn/stoke/internal/retry"
)

const (
	// busyHeadroom is how much garbage a busy server may accumulate between two collections.
	busyHeadroom = 32 << 20
	// idleAfter is how long the server must allocate little before it gives that headroom back.
	idleAfter = 10 * time.Second
	// minHeap is the heap size below which Go's collector does not run.
	minHeap = 4 << 20
)

// tuneGC makes the garbage collector run less often while the server is busy, unless the user has set GOGC.
// The heap is so small that the collector would otherwise run ten times a second.
// A fixed higher GOGC would keep the extra memory while the server is idle too.
func tuneGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	var lastBusy time.Time
	allocatedBefore := readMetric("/gc/heap/allocs:bytes")
	for retry.Sleep(ctx, time.Second) {
		allocated := readMetric("/gc/heap/allocs:bytes")
		isBusy := allocated-allocatedBefore > busyHeadroom/2
		allocatedBefore = allocated
		switch {
		case isBusy:
			lastBusy = time.Now()
			liveHeap := max(readMetric("/gc/heap/live:bytes"), minHeap)
			debug.SetGCPercent(int(max(100, 100*busyHeadroom/liveHeap)))
		case !lastBusy.IsZero() && time.Since(lastBusy) > idleAfter:
			lastBusy = time.Time{}
			debug.SetGCPercent(100)
			debug.FreeOSMemory()
		}
	}
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
