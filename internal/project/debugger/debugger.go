// Package debugger gives each Node.js or Python function of stoke dev a debugger address that survives reloads.
//
// Each instance opens its language's debugger on a free loopback port, and announces that port to a [Proxy].
// The proxy listens on a fixed address for each function, and connects editors to the instance that is serving.
// It also translates paths, because an instance runs a copy of the user's files, and each version's copy may have another path.
//
// The server takes no part in this. An instance does only what a function's own code could do, under the same sandbox and firewall.
package debugger

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/runtimes"
)

// pausedTimeoutSeconds is the timeout of a function that is being debugged. It is a week, which outlasts any pause at a breakpoint.
const pausedTimeoutSeconds = 7 * 24 * 60 * 60

// A Proxy connects editors to the debuggers of functions. It is safe for concurrent use.
// A nil Proxy stands for no debugging, and its methods do nothing.
type Proxy struct {
	first     firstAddress
	instances *registry

	mu sync.Mutex
	// endpoints holds the endpoint of each function that has been attached.
	endpoints map[endpointKey]*endpoint
	// assignedPorts holds the ports of all the endpoints.
	assignedPorts map[int]bool
}

// An endpointKey identifies an endpoint. A function that is rewritten in another language gets another endpoint.
type endpointKey struct {
	namespace, function string
	protocol            runtimes.DebugProtocol
}

// New returns a proxy for the value of --inspect, which is PORT, HOST:PORT or [DefaultAddress]. The caller must close the proxy.
// If the value is empty, New returns a nil proxy.
func New(address string) (*Proxy, error) {
	if address == "" {
		return nil, nil
	}
	first, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	instances, err := newRegistry()
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the debuggers of instances: %w", err)
	}
	return &Proxy{first: first, instances: instances, endpoints: map[endpointKey]*endpoint{}, assignedPorts: map[int]bool{}}, nil
}

// debuggerOf returns the description of a function's debugger, or nil if the function has none.
// Only code that an interpreted runtime loads has a debugger.
func debuggerOf(fn *v1.Function) *runtimes.Debugger {
	runtime := runtimes.Named(fn.Spec.Environment.Name)
	if runtime == nil || fn.Spec.Command != "" || fn.Spec.Static != "" {
		return nil
	}
	return runtime.Debugger
}

// Prepare edits a function's spec so that the function can be debugged: it has exactly one instance, which opens a debugger,
// and its requests do not time out. Prepare changes nothing else, and does nothing if the function's environment has no debugger.
func (p *Proxy) Prepare(fn *v1.Function) {
	if p == nil || debuggerOf(fn) == nil {
		return
	}
	spec := &fn.Spec
	isInspectVariable := func(variable corev1.EnvVar) bool { return variable.Name == runtimes.InspectVariable }
	// The list is copied, because other functions may share it.
	spec.Env = slices.DeleteFunc(slices.Clone(spec.Env), isInspectVariable)
	spec.Env = append(spec.Env, corev1.EnvVar{Name: runtimes.InspectVariable, Value: p.instances.address()})

	spec.Concurrency = 1
	spec.InvokeStrategy.ExecutionStrategy.MinScale = 1
	spec.ProvisionedConcurrency = nil
	spec.OnceOnly = false

	spec.FunctionTimeout = pausedTimeoutSeconds
	spec.Streaming = nil // Its time limits would replace FunctionTimeout.
}

// Attach points a function's fixed address at the instance that is serving, and returns that address as HOST:PORT.
// Call it after each successful deploy. source is the file or directory that was deployed.
// It returns "" if the function's environment has no debugger.
//
// The first call for a function takes the next port, and the function keeps that port until the proxy is closed.
// When Attach returns, no editor is connected to an earlier instance any more.
func (p *Proxy) Attach(ctx context.Context, c *client.Client, fn *v1.Function, source string) (string, error) {
	debugger := debuggerOf(fn)
	if p == nil || debugger == nil {
		return "", nil
	}
	source, err := filepath.Abs(source)
	if err != nil {
		return "", err
	}
	target := &target{client: c, instances: p.instances, namespace: fn.Namespace, function: fn.Name, source: source}
	endpoint, err := p.endpointFor(target, debugger)
	if err == nil {
		err = endpoint.moveSessions(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("cannot debug %s: %w", fn.Name, err)
	}
	return endpoint.listener.Addr().String(), nil
}

// endpointFor returns a function's endpoint, and opens the endpoint if the function has none yet.
func (p *Proxy) endpointFor(target *target, debugger *runtimes.Debugger) (*endpoint, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := endpointKey{target.namespace, target.function, debugger.Protocol}
	if existing := p.endpoints[key]; existing != nil {
		existing.target.Store(target)
		return existing, nil
	}

	port := p.first.portOr(debugger.Port)
	for port != anyPort && p.assignedPorts[port] {
		port++
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(p.first.host, strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --inspect=PORT or --inspect=HOST:PORT", err)
	}
	p.assignedPorts[port] = true
	p.endpoints[key] = newEndpoint(listener, target, debugger.Protocol)
	return p.endpoints[key], nil
}

// inspectorBanner matches the lines that Node prints when it opens its inspector, or closes it.
var inspectorBanner = regexp.MustCompile(`^(Debugger (listening|ending) on ws://127\.0\.0\.1:|For help, see: https://nodejs\.org/)`)

// HidesLogLine reports whether a line of a function's log should not be shown. Node prints the instance's own debugger address,
// and a user who attached there would lose both the fixed address and the translation of paths.
func (p *Proxy) HidesLogLine(text string) bool {
	return p != nil && inspectorBanner.MatchString(text)
}

// Close disconnects every editor, which resumes any paused request, and frees the addresses. It may be called more than once.
func (p *Proxy) Close() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, endpoint := range p.endpoints {
		endpoint.close()
	}
	p.instances.close()
}
