package pool

import (
	"context"
	"errors"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/link"
)

// A Driver starts runtimes on one backend.
type Driver interface {
	// Check returns an error if the backend cannot run an environment. It starts no runtime.
	Check(env *v1.Environment) error
	// CanLoad reports whether a warm runtime of env can load version. If it cannot, the version needs dedicated runtimes.
	CanLoad(env *v1.Environment, version *v1.FunctionVersion) bool
	// Start starts a runtime, and returns once the runtime accepts connections. If madeFor is nil, the result is
	// a warm runtime. Otherwise the runtime is dedicated to that workload.
	// Cancelling ctx aborts the start, but does not stop a runtime that Start has returned.
	// For a container function, env has a namespace but no name, and only default settings.
	Start(ctx context.Context, env *v1.Environment, madeFor *Workload, hooks StartHooks) (Runtime, error)
	// StartTimeout returns how long a call to Start may take.
	StartTimeout() time.Duration
	// FreeCores returns how many CPU cores were idle since the last call.
	FreeCores() float64
}

// StartHooks are callbacks into the pool, which a driver may call while it starts a runtime.
type StartHooks struct {
	// ReportDelay records why the start is slower than it should be, so that users can see the reason.
	ReportDelay func(reason string)
	// IsUrgent reports whether a function is waiting for the runtime.
	IsUrgent func() bool
}

// A Runtime is a started process or pod.
type Runtime interface {
	// Name returns a name that no other runtime has, or will ever have.
	Name() string
	// Address returns where the runtime accepts requests.
	Address() link.Address
	// PID returns the runtime's process id, or 0 if the runtime is not a process on this machine.
	PID() int
	// Load loads a workload into the runtime, which makes the runtime an instance. A runtime can be loaded only once.
	Load(ctx context.Context, w Workload) (fetcher.Report, error)
	// AwaitBackgroundWork waits until the work that the function has passed to waitUntil has ended, or until ctx ends.
	AwaitBackgroundWork(ctx context.Context)
	// CPUTime returns how much CPU time the runtime has used so far, or 0 if the time is unknown.
	CPUTime() time.Duration
	// Memory returns the runtime's memory use in bytes when it was last measured, or 0 if the use is unknown. It must not block.
	Memory() int64
	// Stop asks the runtime to exit, and kills the runtime when ctx ends. It returns once the runtime has exited.
	Stop(ctx context.Context)
	// Done returns a channel that is closed when the runtime has exited.
	Done() <-chan struct{}
	// ExitReason describes how the runtime exited, such as "exited with status 1". It is valid once Done is closed.
	ExitReason() string
}

// A Suspender is a [Runtime] that can be frozen, so that it keeps its memory and uses no CPU.
type Suspender interface {
	// CanSuspend reports whether the machine has all that Suspend needs. It must not block.
	CanSuspend() bool
	// Suspend waits until the work that the function has passed to waitUntil has ended, and then freezes the runtime.
	// If Suspend returns an error, the runtime is not frozen. The error is ctx's if ctx ended first.
	Suspend(ctx context.Context) error
	// Resume must follow each successful Suspend, even if the runtime has exited. It thaws the runtime.
	// It returns an error if the runtime is no longer fit to serve, and must be stopped.
	// The error's text completes the sentence "the instance is replaced, because".
	Resume() error
}

const (
	// ExitOutOfMemory is how [Runtime.ExitReason] begins for a runtime that was killed because it used too much memory.
	ExitOutOfMemory = "ran out of memory"
	// ExitEvicted is the [Runtime.ExitReason] of a runtime that was removed from outside.
	// Such an exit is not a sign that the runtime's environment or code is faulty.
	ExitEvicted = "was deleted or evicted"
)

// ErrRuntimeLost is returned by [Runtime.Load] if the runtime had exited, or was already claimed, before it received the code.
// The pool then tries another runtime.
var ErrRuntimeLost = errors.New("the runtime was lost before the load")

// A CodeError is returned by [Runtime.Load] if the function's own code made the load fail.
type CodeError struct{ Message string }

func (e *CodeError) Error() string { return e.Message }
