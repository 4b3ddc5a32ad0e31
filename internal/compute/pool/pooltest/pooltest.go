// Package pooltest has a driver whose runtimes are not processes, so that the pool
// and its users can be tested under testing/synctest.
package pooltest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/sleep"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Options returns settings for a pool, with limits that a test does not reach.
func Options() pool.Options {
	return pool.Options{
		MaxStarting:   100,
		MaxInstances:  100,
		ShrinkAfter:   15 * time.Second,
		ShutdownGrace: 10 * time.Second,
		Note:          func(*v1.FunctionVersion, string, string) {},
		ColdStart:     func(*v1.FunctionVersion, time.Duration) {},
		Unfetched:     func(*v1.FunctionVersion) {},
		Log:           stoketest.Quiet,
	}
}

// Behavior says how runtimes start, load and stop. With the zero value, each step succeeds at once.
type Behavior struct {
	StartTime, LoadTime, StopTime     time.Duration
	CheckError, StartError, LoadError error
	// Memory is what each runtime has.
	Memory int64
	// SizedAtStart keeps a runtime from versions that have another memory limit than its environment.
	SizedAtStart bool
}

// A Driver is a [pool.Driver] that records what it is asked to do. The zero value is ready to use.
type Driver struct {
	mu       sync.Mutex
	behavior Behavior
	starts   []time.Time
	loads    []time.Time
	runtimes map[string]*runtime
}

// Behave sets the behavior of the steps that begin from now on.
func (d *Driver) Behave(behavior Behavior) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.behavior = behavior
}

func (d *Driver) currentBehavior() Behavior {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.behavior
}

// Starts returns the time at which each start began.
func (d *Driver) Starts() []time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.starts)
}

// Loads returns the time at which each load began.
func (d *Driver) Loads() []time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.loads)
}

// Crash ends a runtime without the pool having asked.
func (d *Driver) Crash(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.runtimes[name].end()
}

// Check implements [pool.Driver].
func (d *Driver) Check(*v1.Environment) error { return d.currentBehavior().CheckError }

// Fits implements [pool.Driver].
func (d *Driver) Fits(env *v1.Environment, version *v1.FunctionVersion) bool {
	return !d.currentBehavior().SizedAtStart || env.Spec.Resources.Limits.Memory().Equal(*version.Spec.Snapshot.Resources.Limits.Memory())
}

// StartTimeout implements [pool.Driver].
func (*Driver) StartTimeout() time.Duration { return 2 * time.Minute }

// FreeCores implements [pool.Driver].
func (*Driver) FreeCores() float64 { return 0 }

// Start implements [pool.Driver].
func (d *Driver) Start(ctx context.Context, _ *v1.Environment, _ *pool.Workload, _ pool.Waiter) (pool.Runtime, error) {
	behavior := d.record(&d.starts)
	if err := spend(ctx, behavior.StartTime, behavior.StartError); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.runtimes == nil {
		d.runtimes = map[string]*runtime{}
	}
	r := &runtime{driver: d, name: fmt.Sprint("runtime-", len(d.runtimes)+1), memory: behavior.Memory}
	r.alive, r.end = context.WithCancel(context.Background())
	d.runtimes[r.name] = r
	return r, nil
}

// record notes that a step begins now, and returns the behavior that the step should have.
func (d *Driver) record(times *[]time.Time) Behavior {
	d.mu.Lock()
	defer d.mu.Unlock()
	*times = append(*times, time.Now())
	return d.behavior
}

// spend waits for a duration and returns result, unless ctx ends first.
func spend(ctx context.Context, duration time.Duration, result error) error {
	sleep.For(ctx, duration)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return result
}

type runtime struct {
	driver *Driver
	name   string
	memory int64
	alive  context.Context
	end    context.CancelFunc
}

func (r *runtime) Load(ctx context.Context, _ pool.Workload) error {
	behavior := r.driver.record(&r.driver.loads)
	return spend(ctx, behavior.LoadTime, behavior.LoadError)
}

func (r *runtime) Stop(ctx context.Context) {
	sleep.For(ctx, r.driver.currentBehavior().StopTime)
	r.end()
}

func (r *runtime) Name() string          { return r.name }
func (r *runtime) Done() <-chan struct{} { return r.alive.Done() }
func (*runtime) Ending() string          { return "exited with status 1" }
func (*runtime) Address() pool.Address   { return pool.Address{} }
func (*runtime) PID() int                { return 0 }
func (*runtime) CPUTime() time.Duration  { return 0 }
func (r *runtime) Memory() int64         { return r.memory }
