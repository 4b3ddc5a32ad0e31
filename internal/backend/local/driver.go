package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/firewall"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// DriverOptions are what a [Driver] needs from the rest of the server.
type DriverOptions struct {
	Recorder *logs.Recorder
	// Variables returns the platform's variables for a namespace's functions.
	Variables func(namespace string) map[string]string
	// Sandbox is a mode. Readable are more paths that a sandbox shows, and Hidden
	// those beside the data directory that it must not.
	Sandbox          string
	Readable, Hidden []string
	// Firewall is what every sandbox may reach on this machine, beside the server's proxies and registries.
	// AllowedFor returns what a version's function may reach as well.
	Firewall   firewall.Rules
	AllowedFor func(*v1.FunctionVersion) []v1.LocalService
	// BuildCache is a directory, and BuildVariables are those that the operator gives builds.
	BuildCache     string
	BuildVariables map[string]string
}

// A Driver runs runtimes as processes. It implements [pool.Driver] and [builder.Runner].
type Driver struct {
	opts         DriverOptions
	dir          string // holds the runtimes' sources, and a directory for each process
	sockets      string
	temps        string // holds each process's temporary directory, where there are no namespaces
	limits       limit.Set
	walls        walls
	hidden       []string
	census       *census
	stopCensus   func()
	cache        *fetcher.Cache
	supervisor   *supervisor.Supervisor
	interpreters interpreters
	forks        forkServers
	programs     programs
	buildCache   buildCache
	idle         idleMeter
	resolver     resolverCopy
	// addresses maps each pool.Address in use to its runtime's name.
	addresses sync.Map
}

// idLength is that of the random part of a runtime's name.
const idLength = 8

// NewDriver returns a driver that works in the backend's data directory. It must be closed.
func (b *Backend) NewDriver(opts DriverOptions) (_ *Driver, err error) {
	d := &Driver{opts: opts, dir: filepath.Join(b.dir, "run"), limits: b.limits, supervisor: &supervisor.Supervisor{}, census: newCensus()}
	d.supervisor.Privileged, d.forks.byNamespace = supervisor.Privileged(), map[string]*forkServer{}
	d.opts.Firewall.Services = slices.Concat(opts.Firewall.Services, givenServices(opts.BuildVariables))
	if err := removeAll(d.dir); err != nil {
		return nil, err
	}
	openUmask()
	// Sandboxes' users can read what is in here, and other users must not get to it.
	for _, name := range []string{"", rootDir, tempDir, instancesDir} {
		if err := os.Mkdir(filepath.Join(d.dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	if err := os.CopyFS(filepath.Join(d.dir, runtimesDir), runtimes.Files()); err != nil {
		return nil, err
	}
	// Node looks upwards for a package.json, and must not find one that happens
	// to lie above the data directory.
	if err := os.WriteFile(filepath.Join(d.dir, "package.json"), []byte("{}\n"), 0o600); err != nil {
		return nil, err
	}
	if d.cache, err = fetcher.OpenCache(filepath.Join(d.dir, cacheDir), b.Blobs, b.limits); err != nil {
		return nil, err
	}

	d.sockets = d.dirForSockets("sockets", len("/")+idLength)
	d.temps = d.dirForSockets("temps", len("/")+idLength+socketNameRoom)
	if d.buildCache.dir, err = filepath.Abs(cmp.Or(opts.BuildCache, b.dir)); err != nil {
		return nil, err
	}
	// All of it may be removed, so it is never the directory that was named.
	d.buildCache.dir, d.buildCache.most = filepath.Join(d.buildCache.dir, "build-cache"), b.limits.BuildCache.Max
	for _, path := range append(opts.Hidden, b.dir, d.buildCache.dir) {
		if absolute, _ := filepath.Abs(path); path != "" {
			d.hidden = append(d.hidden, absolute)
		}
	}
	for i, path := range opts.Readable {
		if d.opts.Readable[i], _ = filepath.Abs(path); len(showable(d.opts.Readable[i:i+1], d.hidden)) == 0 {
			return nil, fmt.Errorf("--sandbox-read: %s does not exist, or is a home directory, /tmp or the server's own", path)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	d.stopCensus = cancel
	d.resolver.from, d.resolver.to = resolverPath, filepath.Join(d.dir, "resolv.conf")
	go d.census.run(ctx, d.resolver.refresh)
	if err := errors.Join(os.Mkdir(d.sockets, 0o700), d.raiseWalls()); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	if !d.walls.Namespaces {
		err = os.Mkdir(d.temps, 0o700)
	}
	if d.walls.on && !d.walls.Namespaces {
		err = errors.Join(err, os.Chmod(filepath.Join(d.dir, cacheDir), unlistable), os.Chmod(filepath.Join(d.dir, instancesDir), unlistable))
	}
	return d, err
}

// Close kills whatever functions have left running.
func (d *Driver) Close() error {
	d.stopCensus()
	d.supervisor.Close()
	d.walls.cgroups.Remove()
	return errors.Join(os.RemoveAll(d.sockets), removeAll(d.temps), removeAll(d.dir))
}

// builtIn returns the built-in runtime that an environment means, or nil.
func builtIn(env *v1.Environment) *runtimes.Runtime {
	if c := env.Spec.Runtime.Container; c != nil && len(c.Command) > 0 {
		return nil
	}
	return runtimes.ForImage(env.Spec.Runtime.Image)
}

// Check implements [pool.Driver].
func (d *Driver) Check(env *v1.Environment) error {
	var program string
	switch rt, c := builtIn(env), env.Spec.Runtime.Container; {
	case rt != nil && !rt.Interpreted:
		return nil
	case rt != nil:
		program = rt.Tool
	case c != nil && len(c.Command) > 0:
		program = c.Command[0]
	default:
		var images []string
		for _, rt := range runtimes.All {
			images = append(images, rt.Image())
		}
		return fmt.Errorf("image %s needs Kubernetes; on one machine use one of %s, or set runtime.container.command",
			env.Spec.Runtime.Image, strings.Join(images, ", "))
	}
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("%s is not installed, or not on the server's PATH", program)
	}
	return nil
}

// CheckFunction says why a function cannot run on one machine.
func CheckFunction(fn *v1.Function) error {
	if kind.IsContainer(&fn.Spec) {
		return errors.New("a container function needs Kubernetes")
	}
	return nil
}

// Fits implements [pool.Driver]. Only built-in runtimes take variables at load, and some runtimes take a memory limit only as they start.
func (d *Driver) Fits(env *v1.Environment, version *v1.FunctionVersion) bool {
	spec := &version.Spec.Snapshot
	if setting := d.memorySetting(env); setting != nil && setting.AtStart {
		generic, own := d.limitsOf(env, nil), d.limitsOf(env, version)
		if !generic.Memory().Equal(*own.Memory()) {
			return false
		}
	}
	return len(spec.Env)+len(spec.EnvFrom) == 0 || builtIn(env) != nil
}

// StartTimeout implements [pool.Driver].
func (d *Driver) StartTimeout() time.Duration { return 2 * time.Minute }

// FreeCores implements [pool.Driver].
func (d *Driver) FreeCores() float64 { return d.idle.read() }

// Confirm checks that an address is still that of the named runtime.
func (d *Driver) Confirm(_ context.Context, name string, address pool.Address) error {
	if owner, _ := d.addresses.Load(address); owner != name {
		return fmt.Errorf("instance %s has ended", name)
	}
	return nil
}

// Start implements [pool.Driver].
func (d *Driver) Start(ctx context.Context, env *v1.Environment, madeFor *pool.Workload, waiter pool.Waiter) (pool.Runtime, error) {
	id := strings.ToLower(rand.Text()[:idLength])
	p := &process{driver: d, env: env, builtIn: builtIn(env), name: env.Name + "-" + id, processes: d.limits.InstanceProcesses, done: make(chan struct{})}
	p.nameDirs()
	if err := p.launch(ctx, id, madeFor); err != nil {
		p.cleanUp()
		return nil, err
	}
	if err := p.awaitReady(ctx, waiter.Urgent); err != nil {
		return nil, err
	}
	return p, nil
}
