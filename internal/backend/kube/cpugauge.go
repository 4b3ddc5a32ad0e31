package kube

import (
	"context"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
)

const cpuSampleTimeout = 2 * time.Second

// A cpuGauge estimates a pod's CPU time without blocking on the pod. Each read extrapolates
// from the last measured rate, and requests a new sample from the pod's fetcher in the background.
type cpuGauge struct {
	// maxCores is the most CPU that one busy thread can get: one core, or the runtime's CPU limit if that is lower.
	// CPU time is divided by maxCores, so a runtime that is throttled at its limit appears fully busy.
	maxCores float64

	mu sync.Mutex
	// total is the estimate that read returned at readAt.
	total  time.Duration
	readAt time.Time
	// rate is the fraction of maxCores that the runtime used between the last two samples.
	rate       float64
	isSampling bool
	// sample is the CPU time that the fetcher reported at sampledAt.
	sample    time.Duration
	sampledAt time.Time
}

// read returns the estimated CPU time so far. It starts a new sample, unless a sample is in progress.
func (g *cpuGauge) read(ctx context.Context, fetcher *sidecar.Client) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if !g.readAt.IsZero() {
		g.total += time.Duration(g.rate * float64(now.Sub(g.readAt)))
	}
	g.readAt = now
	if !g.isSampling {
		g.isSampling = true
		go g.takeSample(ctx, fetcher)
	}
	return g.total
}

// takeSample requests the runtime's CPU time from the fetcher, and updates the rate. A failure sets the rate to zero.
func (g *cpuGauge) takeSample(ctx context.Context, fetcher *sidecar.Client) {
	ctx, cancel := context.WithTimeout(ctx, cpuSampleTimeout)
	defer cancel()
	state, err := fetcher.State(ctx)
	now := time.Now()

	g.mu.Lock()
	defer g.mu.Unlock()
	g.isSampling = false
	g.rate = 0
	if err != nil {
		return
	}
	if !g.sampledAt.IsZero() {
		coresUsed := float64(state.CPU-g.sample) / float64(now.Sub(g.sampledAt))
		g.rate = max(0, coresUsed/g.maxCores)
	}
	g.sample = state.CPU
	g.sampledAt = now
}
