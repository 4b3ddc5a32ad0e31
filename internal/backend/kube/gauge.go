package kube

import (
	"context"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
)

// A gauge tells a pod's CPU time without waiting for the pod. Each reading goes
// on at the rate last seen, and asks for the next in the background.
type gauge struct {
	// cores is the most that one busy thread can get. Time is counted in shares of
	// that, so a runtime that is held to its CPU limit shows as fully busy.
	cores float64

	mu       sync.Mutex
	total    time.Duration
	readAt   time.Time
	rate     float64
	asking   bool
	sample   time.Duration
	sampleAt time.Time
}

func (g *gauge) read(ctx context.Context, from *sidecar.Client) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if !g.readAt.IsZero() {
		g.total += time.Duration(g.rate * float64(now.Sub(g.readAt)))
	}
	if g.readAt = now; !g.asking {
		g.asking = true
		go g.ask(ctx, from)
	}
	return g.total
}

func (g *gauge) ask(ctx context.Context, from *sidecar.Client) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	state, err := from.State(ctx)
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.asking, g.rate = false, 0; err != nil {
		return
	}
	if !g.sampleAt.IsZero() {
		g.rate = max(0, float64(state.CPU-g.sample)/float64(now.Sub(g.sampleAt))/g.cores)
	}
	g.sample, g.sampleAt = state.CPU, now
}
