package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

// lastWords is how long the kubelet is given to say how a runtime ended.
const lastWords = 5 * time.Second

// The endings that say nothing of what ran in the pod.
const (
	deleted = pool.Evicted
	unready = "stopped being ready"
)

// A pod is one runtime, or a builder. It implements [pool.Runtime].
type pod struct {
	driver *Driver
	key    store.Key
	env    *v1.Environment
	cpu    gauge
	// longestGrace is the pod's own, which a podspec may have set.
	longestGrace time.Duration

	// address and sidecar are set before ready is closed.
	ready   chan struct{}
	address pool.Address
	sidecar *sidecar.Client
	// The cause of ended says how the runtime did.
	ended context.Context
	end   context.CancelCauseFunc

	mu         sync.Mutex
	obstacle   string
	unrecorded *v1.FunctionVersion // loaded, and not yet in the pod's labels
	grace      *int64              // set once it is to be deleted
}

func newPod(d *Driver, manifest *corev1.Pod, env *v1.Environment) *pod {
	p := &pod{driver: d, key: store.Key{Namespace: manifest.Namespace, Name: manifest.Name}, env: env, ready: make(chan struct{})}
	p.ended, p.end = context.WithCancelCause(context.Background())
	p.longestGrace, p.cpu.cores = time.Duration(*manifest.Spec.TerminationGracePeriodSeconds)*time.Second, 1
	if limit, err := strconv.Atoi(manifest.Annotations[cpuLimitAnnotation]); err == nil && limit > 0 {
		p.cpu.cores = min(1, float64(limit)/1000)
	}
	return p
}

func (p *pod) Name() string           { return p.key.Name }
func (p *pod) Address() pool.Address  { return p.address }
func (p *pod) PID() int               { return 0 }
func (p *pod) Memory() int64          { return 0 }
func (p *pod) Done() <-chan struct{}  { return p.ended.Done() }
func (p *pod) Ending() string         { return context.Cause(p.ended).Error() }
func (p *pod) CPUTime() time.Duration { return p.cpu.read(p.ended, p.sidecar) }

// observe acts on news of the pod.
func (p *pod) observe(seen *corev1.Pod, gone bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.obstacle = Obstacle(seen)
	// One that was told to stop goes on until its runtime has finished.
	unbidden := p.grace == nil
	switch ending := endingOf(seen); {
	case p.ended.Err() != nil:
	case ending != "":
		p.endLocked(ending)
	case gone, unbidden && seen.DeletionTimestamp != nil:
		p.endLocked(deleted)
	case unbidden && p.sidecar != nil && (!IsReady(seen) || p.address.Addr != addressOf(seen)):
		p.endLocked(unready)
	case p.sidecar == nil && IsReady(seen):
		public := p.driver.Template.keyOf(seen.Namespace, seen.Name).Public()
		p.address = pool.Address{Network: "tcp", Addr: addressOf(seen), Proof: public}
		p.sidecar = sidecar.NewClient(sidecarAt(seen.Status.PodIP), p.driver.Template.Key, public)
		close(p.ready)
	}
}

func addressOf(seen *corev1.Pod) string {
	return net.JoinHostPort(seen.Status.PodIP, seen.Annotations[portAnnotation])
}

// endLocked gives the runtime up, and has its pod deleted.
func (p *pod) endLocked(how string) {
	p.end(errors.New(how))
	if p.sidecar != nil {
		p.sidecar.Close()
	}
	if p.grace == nil {
		p.grace = new(max(1, int64(p.longestGrace.Seconds()))) // requests may be in flight
	}
	p.driver.loop.Add(p.key)
}

// doom has the pod deleted. A grace of none would make Kubernetes forget the pod
// before it has stopped.
func (p *pod) doom(grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grace == nil {
		p.grace = new(max(1, int64(math.Ceil(grace.Seconds()))))
	}
	p.driver.loop.Add(p.key)
}

// discard is doom, for a pod that nobody waits for.
func (p *pod) discard(grace time.Duration) {
	p.doom(grace)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endLocked("was stopped")
}

func (p *pod) Stop(ctx context.Context) {
	deadline, _ := ctx.Deadline()
	grace := min(max(0, time.Until(deadline)), p.longestGrace)
	p.doom(grace)
	select {
	case <-p.ended.Done():
	case <-p.driver.running.Done():
	case <-time.After(grace + lastWords):
	}
	p.discard(0)
}

// pending returns what is still to be done to the pod through the API.
func (p *pod) pending() (unrecorded *v1.FunctionVersion, grace *int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unrecorded, p.grace
}

func (p *pod) record(version *v1.FunctionVersion) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unrecorded = version
}

func (p *pod) recorded() { p.record(nil) }

// whileAlive returns a context that also ends with the runtime.
func (p *pod) whileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.ended, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// delay says what a pod that has not started is waiting for.
func (p *pod) delay() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, port, err := net.SplitHostPort(p.address.Addr); err == nil {
		return "its pod runs, and nothing accepts connections on port " + port
	}
	return cmp.Or(p.obstacle, "its pod is pending")
}

// reportDelay tells of it every few seconds, until it is stopped.
func (p *pod) reportDelay(delayed func(why string)) (stop func()) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithCancel(p.ended)
	var wg sync.WaitGroup
	wg.Go(func() {
		for sleep.For(ctx, patience); ctx.Err() == nil; sleep.For(ctx, patience) {
			delayed(p.delay())
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

// awaitReady returns once the runtime accepts connections. A readiness probe
// would say so a second or more later.
func (p *pod) awaitReady(ctx context.Context) error {
	alive, cancel := p.whileAlive(ctx)
	defer cancel()
	var err error
	select {
	case <-p.ready:
		if err = p.sidecar.AwaitReady(alive); err == nil {
			return nil
		}
	case <-alive.Done():
	}

	switch {
	case p.ended.Err() != nil:
		return errors.New("it " + p.Ending())
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %s", context.Cause(ctx), p.delay())
	}
	return err
}

func (p *pod) Load(ctx context.Context, w pool.Workload) error {
	version := w.Version
	// The labels are written after the load, so as not to compete with it.
	p.record(version)
	defer p.driver.loop.AddAfter(20*time.Millisecond, p.key)
	p.driver.loop.AddAfter(time.Second, p.key)

	var order *fetcher.Order
	var archive io.Reader
	if p.env.Name != "" {
		order = new(w.Order(p.env, p.driver.Template.builtIn(p.env)))
		r, _, err := p.driver.Blobs.Open(ctx, order.Code.Namespace, order.Code.Sum)
		if err != nil {
			return fmt.Errorf("fetch archive %.12s: %w", order.Code.Sum, err)
		}
		defer r.Close()
		archive = r
	}
	alive, cancel := p.whileAlive(ctx)
	defer cancel()
	claim := sidecar.Claim{Name: version.Name, UID: string(version.UID), Revision: w.Revision}
	err := p.sidecar.Load(alive, claim, order, w.Files, archive, p.driver.Limits)
	died := errors.Is(err, fetcher.ErrHungUp) && p.endsSoon(ctx)
	switch {
	case errors.Is(err, fetcher.ErrUnreachable), errors.Is(err, fetcher.ErrClaimed), err != nil && p.wasEvicted():
		return fmt.Errorf("%w: %w", pool.ErrLost, err)
	case died:
		return &pool.CodeError{Message: "while loading, the process " + p.Ending()}
	case errors.Is(err, fetcher.ErrHungUp), errors.As(err, new(*fetcher.RefusedError)):
		return &pool.CodeError{Message: err.Error()}
	}
	return err
}

func (p *pod) wasEvicted() bool { return p.ended.Err() != nil && p.Ending() == deleted }

// endsSoon waits for news of a runtime that seems to have died.
func (p *pod) endsSoon(ctx context.Context) bool {
	ctx, cancel := p.whileAlive(ctx)
	defer cancel()
	sleep.For(ctx, lastWords)
	return p.ended.Err() != nil
}
