// Package pooltest provides a fake driver whose runtimes exist only in memory.
// With it, the pool and the packages that use the pool can be tested under testing/synctest.
package pooltest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Options returns settings for a pool, with limits that a test does not reach.
func Options() pool.Options {
	return pool.Options{
		MaxStarting:     100,
		MaxInstances:    100,
		ShrinkAfter:     15 * time.Second,
		ShutdownGrace:   10 * time.Second,
		LogLine:         func(*v1.FunctionVersion, string, string) {},
		OnColdStart:     func(*v1.FunctionVersion, time.Duration) {},
		OnWakeUp:        func(*v1.FunctionVersion, time.Duration) {},
		AvailableMemory: func() (int64, bool) { return 0, false },
		OnFetchFailed:   func(*v1.FunctionVersion) {},
		Log:             stoketest.DiscardLogger,
	}
}

// Behavior sets how long the fake runtimes take to start, load and stop, and which steps fail.
// With the zero value, each step succeeds at once.
type Behavior struct {
	StartTime, LoadTime, StopTime     time.Duration
	CheckError, StartError, LoadError error
	// BackgroundTime is how long each runtime's background work goes on after the pool has asked about it.
	BackgroundTime time.Duration
	// CheckWorkload, if set, returns the result of each load in place of LoadError.
	CheckWorkload func(pool.Workload) error
	// CanSuspend lets runtimes be frozen, as on one machine. ResumeError is the result of thawing one.
	CanSuspend  bool
	ResumeError error
	// Memory is the memory use that each runtime reports, in bytes.
	Memory int64
	// SizedAtStart fixes each warm runtime's memory limit at the environment's limit, as a pod's is fixed.
	// The runtime can then load only versions that have the same limit.
	SizedAtStart bool
}

// A Driver is a fake [pool.Driver] that records the time of each start and load. The zero value is ready to use.
type Driver struct {
	mu       sync.Mutex
	behavior Behavior
	starts   []time.Time
	loads    []time.Time
	runtimes map[string]*runtime
}

// SetBehavior sets the behavior of the steps that begin from now on.
func (d *Driver) SetBehavior(behavior Behavior) {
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

// Crash makes a runtime exit although the pool has not stopped it.
func (d *Driver) Crash(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.runtimes[name].exit()
}

// Check implements [pool.Driver].
func (d *Driver) Check(*v1.Environment) error { return d.currentBehavior().CheckError }

// CanLoad implements [pool.Driver].
func (d *Driver) CanLoad(env *v1.Environment, version *v1.FunctionVersion) bool {
	if !d.currentBehavior().SizedAtStart {
		return true
	}
	return env.Spec.Resources.Limits.Memory().Equal(*version.Spec.Snapshot.Resources.Limits.Memory())
}

// StartTimeout implements [pool.Driver].
func (*Driver) StartTimeout() time.Duration { return 2 * time.Minute }

// FreeCores implements [pool.Driver].
func (*Driver) FreeCores() float64 { return 0 }

// Start implements [pool.Driver].
func (d *Driver) Start(ctx context.Context, _ *v1.Environment, _ *pool.Workload, _ pool.StartHooks) (pool.Runtime, error) {
	behavior := d.recordStep(&d.starts)
	if err := simulateStep(ctx, behavior.StartTime, behavior.StartError); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.runtimes == nil {
		d.runtimes = map[string]*runtime{}
	}
	r := &runtime{driver: d, name: fmt.Sprint("runtime-", len(d.runtimes)+1), memory: behavior.Memory}
	r.alive, r.exit = context.WithCancel(context.Background())
	d.runtimes[r.name] = r
	return r, nil
}

// recordStep appends the current time to times, and returns the behavior for the step that begins now.
func (d *Driver) recordStep(times *[]time.Time) Behavior {
	d.mu.Lock()
	defer d.mu.Unlock()
	*times = append(*times, time.Now())
	return d.behavior
}

// simulateStep waits for a duration and then returns result. If ctx ends first, it returns ctx's cause.
func simulateStep(ctx context.Context, duration time.Duration, result error) error {
	retry.Sleep(ctx, duration)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return result
}

// A runtime is a fake [pool.Runtime]. It counts as running until exit is called.
type runtime struct {
	driver *Driver
	name   string
	memory int64
	// isFrozen is used only by the pool's goroutine for the runtime.
	isFrozen bool
	alive    context.Context
	exit     context.CancelFunc
}

func (r *runtime) Load(ctx context.Context, workload pool.Workload) (fetcher.Report, error) {
	behavior := r.driver.recordStep(&r.driver.loads)
	if behavior.CheckWorkload != nil {
		behavior.LoadError = behavior.CheckWorkload(workload)
	}
	return fetcher.Report{}, simulateStep(ctx, behavior.LoadTime, behavior.LoadError)
}

func (r *runtime) AwaitBackgroundWork(ctx context.Context) {
	_ = simulateStep(ctx, r.driver.currentBehavior().BackgroundTime, nil)
}

func (r *runtime) CanSuspend() bool { return r.driver.currentBehavior().CanSuspend }

func (r *runtime) Suspend(ctx context.Context) error {
	err := simulateStep(ctx, r.driver.currentBehavior().BackgroundTime, nil)
	r.isFrozen = err == nil
	return err
}

func (r *runtime) Resume() error {
	r.isFrozen = false
	return r.driver.currentBehavior().ResumeError
}

func (r *runtime) Stop(ctx context.Context) {
	if r.isFrozen {
		panic("the pool stopped a frozen runtime, whose shutdown handlers cannot run")
	}
	retry.Sleep(ctx, r.driver.currentBehavior().StopTime)
	r.exit()
}

func (r *runtime) Name() string          { return r.name }
func (r *runtime) Done() <-chan struct{} { return r.alive.Done() }
func (*runtime) ExitReason() string      { return "exited with status 1" }
func (*runtime) Address() link.Address   { return link.Address{} }
func (*runtime) PID() int                { return 0 }
func (*runtime) CPUTime() time.Duration  { return 0 }
func (r *runtime) Memory() int64         { return r.memory }
