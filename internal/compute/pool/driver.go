package pool

import (
	"context"
	"errors"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Driver starts runtimes on one backend.
type Driver interface {
	// Check says why the backend cannot run an environment, without starting it.
	Check(env *v1.Environment) error
	// Fits reports whether a generic runtime of env can load version.
	Fits(env *v1.Environment, version *v1.FunctionVersion) bool
	// Start returns a runtime once it accepts connections: a generic one, or
	// with a workload one that is made for it. ctx bounds the start alone. The
	// environment of a container function is empty, but for its namespace.
	Start(ctx context.Context, env *v1.Environment, madeFor *Workload, waiter Waiter) (Runtime, error)
	// StartTimeout is the longest that a start may take.
	StartTimeout() time.Duration
	// FreeCores is how many cores went unused since the last call.
	FreeCores() float64
}

// A Waiter is the pool, while it waits for a start.
type Waiter struct {
	// Delayed may be told why the start is slower than it should be.
	Delayed func(why string)
	// Urgent reports whether a function is waiting for the runtime.
	Urgent func() bool
}

// A Runtime is a started process or pod.
type Runtime interface {
	// Name is unique, and never used again.
	Name() string
	Address() Address
	// PID is the process's id on this machine, or 0.
	PID() int
	// Load makes the runtime an instance. It works once.
	Load(ctx context.Context, w Workload) error
	// CPUTime is how much the runtime has used so far, or 0 if that is unknown.
	CPUTime() time.Duration
	// Memory is how many bytes it was last seen to have, or 0. It must not block.
	Memory() int64
	// Stop asks the runtime to finish, kills it when ctx ends, and returns once it is gone.
	Stop(ctx context.Context)
	// Done is closed when the runtime has ended, and Ending then says how.
	Done() <-chan struct{}
	Ending() string
}

// OutOfMemory begins the [Runtime.Ending] of one that was killed for that.
const OutOfMemory = "ran out of memory"

// Evicted is the [Runtime.Ending] of one that was taken away, which says nothing of its environment or its code.
const Evicted = "was deleted or evicted"

// An Address is where a runtime listens.
type Address struct {
	Network, Addr string
	// Proof is what the backend needs to confirm who is there.
	Proof string `json:",omitempty"`
}

// ErrLost is returned by [Runtime.Load] when the runtime was gone, or taken,
// before it saw the code. The pool tries another.
var ErrLost = errors.New("the runtime was lost before the load")

// A CodeError is a load that failed because of the function itself.
type CodeError struct{ Message string }

func (e *CodeError) Error() string { return e.Message }
