// Package fetcher loads a function's code into a runtime. It fetches, verifies and unpacks
// the code's archive, and then sends the runtime a load request in Fission's runtime protocol.
package fetcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/compute/launch"
	"github.com/stokefn/stoke/internal/retry"
)

// These errors are faults of the runtime and not of the function, so the load may succeed in another runtime.
var (
	ErrClaimed     = errors.New("the runtime already has a function")
	ErrUnreachable = errors.New("the runtime does not accept connections")
)

// ErrHungUp means that the runtime received a request, and the connection ended without a valid response.
var ErrHungUp = errors.New("the runtime hung up")

// A RefusedError holds the message with which a runtime explained why it could not load the code.
type RefusedError struct{ Message string }

func (e *RefusedError) Error() string { return e.Message }

const (
	// warmUpRounds is how many times a warm runtime loads and calls its sample function.
	warmUpRounds = 3
	// maxResponseBytes is how much of a runtime's response the fetcher reads.
	maxResponseBytes = 16 << 10
)

// A LoadRequest describes a function to load into a runtime.
type LoadRequest struct {
	Code Code
	// Protocol is the version of the runtime protocol, which is the version in the environment's spec.
	Protocol int
	launch.Flags
	Function Function
	// Runtime is the name of the built-in runtime that loads the code. It is empty for any other runtime, which ignores Filename and Variables.
	Runtime string
	// HasServed is set if the version has served calls. It is then loaded even if no interpreter meets its project's requirement.
	HasServed bool
	// TimeoutSeconds is the function's timeout.
	TimeoutSeconds int
	// Filename is the original name of code that is a single file.
	Filename string
	// Variables are the function's environment variables.
	Variables map[string]string
	// Place, if set, makes the code visible to the runtime. It takes the code's path in the cache,
	// and returns the path at which the runtime finds the code.
	Place func(path string) (string, error) `json:"-"`
	// Prepare, if set, readies the runtime's surroundings for what was chosen. It may add to the choice's variables.
	Prepare func(*launch.Choice) error `json:"-"`
	// OtherInterpreters, if set, lists the installed interpreters of the runtime's language.
	OtherInterpreters func() []codebase.Interpreter `json:"-"`
}

// A Report describes a successful load.
type Report struct {
	// Runs says what was chosen to run, and why. It is empty for a runtime that is not Stoke's.
	Runs     string   `json:",omitempty"`
	Warnings []string `json:",omitempty"`
	// IsWorkflow is set if the code is a workflow.
	IsWorkflow bool `json:",omitempty"`
}

// Function holds the function's metadata, which is sent to the runtime in a load request.
type Function struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// A Fetcher loads code into one runtime.
type Fetcher struct {
	network, address string
	cache            *Cache

	mu          sync.Mutex
	isClaimed   bool
	releaseCode func()
	// hasBackgroundWork is set if the loaded runtime can go on working after a response.
	hasBackgroundWork atomic.Bool
}

// New returns a fetcher for the runtime at an address. The caller must close the fetcher.
func New(network, address string, cache *Cache) *Fetcher {
	return &Fetcher{network: network, address: address, cache: cache}
}

// AwaitListening waits until the runtime accepts connections. It sends no HTTP request, because not every runtime serves /healthz.
func (f *Fetcher) AwaitListening(ctx context.Context) error {
	backoff := retry.Backoff{First: time.Millisecond, Max: 20 * time.Millisecond}
	for {
		conn, err := new(net.Dialer).DialContext(ctx, f.network, f.address)
		if err == nil {
			return conn.Close()
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// WarmUp waits until a built-in runtime responds, and then makes the runtime load and call a sample function.
// Interpreters compile lazily, so this saves the first real caller the time to compile the runtime's code.
// The sample function is skipped as soon as isCallerWaiting returns true.
func (f *Fetcher) WarmUp(ctx context.Context, isCallerWaiting func() bool) error {
	if err := f.call(ctx, http.MethodGet, "/healthz", nil); err != nil {
		return err
	}
	for range warmUpRounds {
		if isCallerWaiting() {
			return nil
		}
		if err := f.call(ctx, http.MethodPost, "/rehearse", []byte("{}")); err != nil {
			return err
		}
		if err := f.call(ctx, http.MethodGet, "/rehearse", nil); err != nil {
			return err
		}
	}
	return nil
}

// Load loads a function into the runtime. Every call after the first returns [ErrClaimed], even if the first call failed,
// because a runtime that has seen one function's code must never run another function.
func (f *Fetcher) Load(ctx context.Context, request LoadRequest) (Report, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isClaimed {
		return Report{}, ErrClaimed
	}
	f.isClaimed = true

	path, release, err := f.cache.Acquire(ctx, request.Code)
	if err != nil {
		return Report{}, err
	}
	f.releaseCode = release
	report, err := (&load{Fetcher: f, LoadRequest: request, cachedPath: path}).run(ctx)
	if errors.Is(err, ErrHungUp) || errors.As(err, new(*RefusedError)) {
		f.cache.Invalidate(request.Code)
	}
	return report, err
}

// backgroundWorkHeader marks a request that asks about background work. The router removes every X-Stoke header that a client sends.
// A runtime that answers such requests also sets the header in its response to the load request.
const backgroundWorkHeader = "X-Stoke-Background-Work"

// AwaitBackgroundWork waits until the work that has outlasted the function's responses has ended, or until ctx ends.
// It is for an instance that is about to stop. A runtime that is stuck must not keep such an instance alive, so it has only a second to respond.
func (f *Fetcher) AwaitBackgroundWork(ctx context.Context) { _ = f.AwaitIdle(ctx, time.Second) }

// AwaitIdle waits until the runtime has no background work. It returns an error if that is not known to be so when it returns.
// The runtime sends its response's headers within maxResponseDelay, unless it is stuck, and ends the response with that work.
func (f *Fetcher) AwaitIdle(ctx context.Context, maxResponseDelay time.Duration) error {
	if !f.hasBackgroundWork.Load() {
		return ctx.Err()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(maxResponseDelay, func() { cancel(fmt.Errorf("its runtime has not responded for %v", maxResponseDelay)) })
	defer timer.Stop()
	_, err := f.send(ctx, request{method: http.MethodGet, path: "/", header: backgroundWorkHeader, onHeaders: func() { timer.Stop() }})
	return cmp.Or(context.Cause(ctx), err)
}

// Close releases the cached code, so that the cache may evict it. Call Close after the runtime has exited.
func (f *Fetcher) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.releaseCode != nil {
		f.releaseCode()
	}
	f.isClaimed = true
	f.releaseCode = nil
}
