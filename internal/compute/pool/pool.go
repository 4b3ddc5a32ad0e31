// Package pool starts and stops every instance. For each environment it keeps
// a reserve of warm runtimes, and for each version a fleet of instances whose
// slots it lends to dispatchers.
//
// One mutex guards all of it, and is never held across I/O: each runtime has a
// goroutine that does its starting, loading and stopping. Whatever happens to a
// fleet or a reserve, one method compares what it has with what it needs. Warm
// requests never come here, so the mutex is not on their path.
package pool

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// sweepInterval is how often the pool acts on the passing of time.
const sweepInterval = 250 * time.Millisecond

// Options are a pool's settings.
type Options struct {
	// MaxStarting bounds the runtimes of one environment that start at once.
	MaxStarting int
	// MaxInstances is how many instances all functions share. A version still gets its
	// first instance, or its MinScale. Without the limit, one function that hangs
	// would get an instance for each request until memory ran out.
	MaxInstances int
	// Memory, if set, is the bytes that all runtimes together may have.
	Memory int64
	// ShrinkAfter is how long after a burst a reserve returns to its size.
	ShrinkAfter time.Duration
	// ShutdownGrace bounds the time that instances get when the pool stops.
	ShutdownGrace time.Duration
	// Note adds a line to a function's log. It must not block.
	Note func(version *v1.FunctionVersion, instance, message string)
	// ColdStart is told of each instance that loaded while a request waited. It must not block.
	ColdStart func(version *v1.FunctionVersion, took time.Duration)
	// Unfetched is told of a version whose code could not be fetched. It must not block.
	Unfetched func(version *v1.FunctionVersion)
	Log       *slog.Logger
}

// A Pool owns all runtimes.
type Pool struct {
	driver       Driver
	view         *store.View
	opts         Options
	environments *reconcile.Loop
	onHealth     func(function store.Key)

	hosts   sync.WaitGroup  // one goroutine for each runtime
	alive   context.Context // ends when stopping runtimes are to be killed
	killAll context.CancelFunc

	mu        sync.Mutex
	reserves  map[store.Key]*reserve
	fleets    map[types.UID]*fleet
	instances map[string]*instance
	// starved maps each fleet that was refused instances for lack of room to how many.
	starved  map[*fleet]int
	sessions []*Session
	grants   *Grants
	lastSync uint64
	yields   uint64
	running  bool
	closed   bool
}

// New returns a pool, which must be run.
func New(driver Driver, view *store.View, opts Options) *Pool {
	p := &Pool{
		driver:    driver,
		view:      view,
		opts:      opts,
		onHealth:  func(store.Key) {},
		reserves:  map[store.Key]*reserve{},
		fleets:    map[types.UID]*fleet{},
		instances: map[string]*instance{},
		starved:   map[*fleet]int{},
	}
	p.alive, p.killAll = context.WithCancel(context.Background())
	p.environments = reconcile.NewLoop(opts.Log, p.reconcileEnvironment)
	view.Environments.OnChange(store.Either(func(env *v1.Environment) { p.environments.Add(store.KeyOf(env)) }))
	view.Functions.OnChange(p.functionChanged)
	view.Versions.OnChange(store.Either(p.versionChanged))
	view.OnValues(p.valuesChanged)
	return p
}

// Run works until ctx ends, then stops every runtime and waits for it.
func (p *Pool) Run(ctx context.Context) {
	p.mu.Lock()
	p.running = true
	p.mu.Unlock()
	var wg sync.WaitGroup
	wg.Go(func() { p.environments.Run(ctx, 4) })
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case now := <-ticker.C:
			p.sweep(now, p.measure(now))
		case <-ctx.Done():
		}
	}
	wg.Wait()
	p.shutDown()
}

func (p *Pool) shutDown() {
	p.mu.Lock()
	p.running, p.closed = false, true
	for _, r := range p.reserves {
		r.closeLocked()
	}
	for _, f := range p.fleets {
		f.balanceLocked()
	}
	for _, in := range p.instances {
		in.stopLocked(in.reserve.grace())
	}
	p.mu.Unlock()

	deadline := time.AfterFunc(p.opts.ShutdownGrace, p.killAll)
	p.hosts.Wait()
	deadline.Stop()
	p.killAll()
}

func (p *Pool) sweep(now time.Time, freeCores float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid, f := range p.fleets {
		if f.sweepLocked(now, freeCores); f.forgettable(now) {
			delete(p.fleets, uid)
		}
	}
	for _, r := range p.reserves {
		r.sweepLocked(now)
	}
	p.keepHeadroomLocked(now)
}

// measure updates how busy each recently used instance is, and returns the
// free cores. An idle platform reads nothing.
func (p *Pool) measure(now time.Time) (freeCores float64) {
	var used []*instance
	p.mu.Lock()
	for _, in := range p.instances {
		if in.state == ready && now.Sub(in.lastUsed) < 2*sweepInterval {
			used = append(used, in)
		}
	}
	p.mu.Unlock()
	if len(used) == 0 {
		return 0
	}
	for _, in := range used {
		in.cpu.add(now, in.runtime.CPUTime())
	}
	return p.driver.FreeCores()
}

func (p *Pool) functionChanged(old, fn *v1.Function) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, state := range []*v1.Function{old, fn} {
		if state == nil {
			continue
		}
		environment := store.Beside(state, state.Spec.Environment.Name)
		if r := p.reserves[environment]; r != nil {
			r.balanceLocked()
		}
		if memoryLimitOf(&state.Spec) > 0 && environment.Name != "" {
			p.environments.Add(environment) // which may need another sized reserve, or one fewer
		}
		if version := p.view.Versions.Get(store.Beside(state, state.Status.Version)); version != nil {
			p.refreshLocked(version)
		}
	}
}

func (p *Pool) versionChanged(version *v1.FunctionVersion) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refreshLocked(version)
}

func (p *Pool) valuesChanged(k *kind.Kind, key store.Key) {
	for _, user := range p.view.Versions.Using(k, key) {
		p.mu.Lock()
		if version := p.view.Versions.Get(user); version != nil && p.fleets[version.UID] != nil {
			p.fleets[version.UID].bindLocked()
			p.fleets[version.UID].balanceLocked()
		}
		p.mu.Unlock()
	}
}

// refreshLocked applies a change in the store to a version's fleet. Only
// MinScale gives a fleet to a version that nobody has asked for.
func (p *Pool) refreshLocked(version *v1.FunctionVersion) {
	fn := p.functionOf(version)
	if p.fleets[version.UID] != nil || (fn != nil && settingsOf(fn, version).least > 0) {
		p.fleetLocked(version).balanceLocked()
	}
}

func (p *Pool) fleetLocked(version *v1.FunctionVersion) *fleet {
	f := p.fleets[version.UID]
	if f == nil {
		f = &fleet{pool: p, version: version, demands: map[*Session]Demand{}, lastActive: time.Now()}
		f.wanted, f.abandon = context.WithCancel(context.Background())
		p.fleets[version.UID] = f
		f.bindLocked()
	}
	return f
}

// functionOf returns a version's function, or nil if either has been deleted.
func (p *Pool) functionOf(version *v1.FunctionVersion) *v1.Function {
	current := p.view.Versions.Get(store.KeyOf(version))
	fn := p.view.Functions.Get(store.Beside(version, version.Spec.FunctionName))
	if current == nil || current.UID != version.UID || fn == nil || fn.UID != version.Spec.FunctionUID {
		return nil
	}
	return fn
}
