package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/cgroup"
	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

// lastWords is how long a process's output and exit are waited for once its
// end is certain. A descendant may hold its pipes open for ever.
const lastWords = time.Second

const killed = "was killed by SIGKILL"

// A process is one runtime, or a builder. It implements [pool.Runtime].
type process struct {
	driver  *Driver
	env     *v1.Environment
	builtIn *runtimes.Runtime
	name    string
	dir     string // its own, for secrets and code
	temp    string // its temporary directory, unless its namespace has a /tmp
	address pool.Address

	// port is the one that a custom runtime listens on.
	port    uint16
	version atomic.Pointer[v1.FunctionVersion]

	child *supervisor.Process
	// With namespaces, child is only process 1 of the sandbox, and program is the runtime.
	program    *os.Process
	programPID int
	// firewall is the listener of its seccomp filter, if it has one.
	firewall    *os.File
	lastRefusal atomic.Pointer[string]
	forked      bool
	fetcher     *fetcher.Fetcher
	capture     *logs.Capture
	ending      string // set before done is closed
	done        chan struct{}

	cgroup                        cgroup.Group
	processes                     limit.Limit
	memory, memoryLimit, cpuLimit atomic.Int64
	killedFor                     atomic.Pointer[string]
}

func (p *process) Name() string          { return p.name }
func (p *process) Address() pool.Address { return p.address }
func (p *process) Done() <-chan struct{} { return p.done }

func (p *process) PID() int {
	return cmp.Or(p.programPID, p.child.PID)
}

// terminate sends the runtime SIGTERM.
func (p *process) terminate() {
	if p.program != nil {
		_ = p.program.Signal(syscall.SIGTERM) // it may have ended
	} else {
		p.child.Signal(syscall.SIGTERM)
	}
}

func (p *process) Ending() string {
	if last := p.capture.LastErrors(); last != "" {
		return p.ending + "; its last output was:\n" + last
	}
	return p.ending
}

func (p *process) makeDirs() error {
	for _, name := range ownDirs {
		if err := os.MkdirAll(filepath.Join(p.dir, name), 0o755); err != nil {
			return err
		}
	}
	if p.temp == "" {
		return nil
	}
	return os.Mkdir(p.temp, 0o755)
}

// prepare makes the process's cgroup and, unless it is a copy, its directories.
func (p *process) prepare(id string, limits corev1.ResourceList) (err error) {
	if !p.forked {
		if err := p.makeDirs(); err != nil {
			return err
		}
	}
	if p.cgroup, err = p.driver.walls.cgroups.Child(id, p.processes.Max); err != nil {
		return err
	}
	return p.limit(corev1.ResourceRequirements{Limits: limits})
}

func (p *process) launch(ctx context.Context, id string, madeFor *pool.Workload) error {
	if madeFor != nil {
		p.version.Store(madeFor.Version)
	}
	l, err := p.plan(ctx, id, madeFor)
	defer func() { closeAll(l.Files) }()
	if err != nil {
		return err
	}
	p.forked = p.mayFork(l)
	if err := p.prepare(id, p.driver.limitsOf(p.env, p.version.Load())); err != nil {
		return err
	}
	l.variables = p.tellMemoryLimit(l.variables, true)
	var outputs []*os.File
	for range 2 {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(outputs)
			return err
		}
		outputs, l.Files = append([]*os.File{r}, outputs...), append([]*os.File{w}, l.Files...)
	}
	if p.forked {
		err = p.startChild(ctx, l, p.note, func(l *launch) (*supervisor.Process, error) { return p.fork(ctx, l) })
		if err != nil && ctx.Err() == nil {
			p.forked, err = false, p.makeDirs()
		}
	}
	if !p.forked && err == nil {
		err = p.startChild(ctx, l, p.note, func(l *launch) (*supervisor.Process, error) {
			return p.driver.supervisor.Start(p.enclose(l, func(*sandbox.Spec) {}))
		})
	}
	if err != nil {
		closeAll(outputs)
		return err
	}
	p.fetcher = fetcher.New(p.address.Network, p.address.Addr, p.driver.cache)
	p.capture = p.driver.opts.Recorder.Capture(p.name)
	if setting := p.driver.memorySetting(p.env); setting != nil {
		p.capture.WatchFor(setting.Exhausted)
	}
	if p.builtIn == nil {
		p.driver.census.add(p) // its command is a user's too
	}
	go p.attend(outputs[0], outputs[1])
	return nil
}

// startChild calls start, and waits until the child's sandbox is built.
// The firewall logs each refused connection with note.
func (p *process) startChild(ctx context.Context, l *launch, note func(string), start func(*launch) (*supervisor.Process, error)) (err error) {
	if !p.driver.walls.on {
		p.child, err = start(l)
		return err
	}
	reporter, err := sandbox.NewReporter()
	if err != nil {
		return err
	}
	defer reporter.Close()
	reporting := *l
	reporting.Files = append(slices.Clip(l.Files), reporter.File)
	if p.child, err = start(&reporting); err == nil {
		p.awaitSandbox(ctx, reporter, note)
	}
	return err
}

// note adds the firewall's line to the log of the process's function, once it has one.
func (p *process) note(message string) {
	p.lastRefusal.Store(&message)
	if version := p.version.Load(); version != nil {
		p.driver.opts.Recorder.Note(version, p.name, message)
	}
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// attend records the process's output, and cleans up when it has ended.
func (p *process) attend(stdout, stderr *os.File) {
	var wg sync.WaitGroup
	wg.Go(func() { p.capture.Consume(v1.StreamStdout, stdout) })
	wg.Go(func() { p.capture.Consume(v1.StreamStderr, stderr) })
	<-p.child.Done
	deadline := time.Now().Add(lastWords)
	_, _ = stdout.SetReadDeadline(deadline), stderr.SetReadDeadline(deadline)
	wg.Wait()
	p.ending = p.child.Ending
	if why := p.killedFor.Load(); why != nil {
		p.ending = *why
	} else if p.ranOutOfMemory() {
		p.ending = p.outOfMemory()
	}

	closeAll([]*os.File{stdout, stderr})
	p.capture.Close()
	p.fetcher.Close()
	p.driver.census.remove(p) // after the fetcher, which waits for a load
	p.cleanUp()
	close(p.done)
}

// cleanUp removes what it can. The next start of the server clears the rest.
func (p *process) cleanUp() {
	p.driver.addresses.Delete(p.address)
	if p.address.Network == "unix" {
		_ = os.Remove(p.address.Addr)
	}
	if p.firewall != nil {
		_ = p.firewall.Close()
	}
	if p.program != nil {
		_ = p.program.Release()
	}
	_, _ = removeAll(p.dir), removeAll(p.temp)
	p.cgroup.Remove()
}

// awaitReady returns once the runtime answers, or else after it has ended.
func (p *process) awaitReady(ctx context.Context, urgent func() bool) error {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.child.Done:
			cancel()
		case <-waiting.Done():
		}
	}()
	probe := p.fetcher.AwaitListening
	if p.builtIn != nil {
		probe = func(ctx context.Context) error { return p.fetcher.Rehearse(ctx, urgent) }
	}
	var err error
	if !p.forked || !urgent() { // a copy has said that it is ready, and the load can wait at its socket
		err = probe(waiting)
	}
	switch {
	case err == nil:
		p.memory.Store(p.weigh(p.PID()))
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case p.endsSoon():
		err = errors.New("it " + p.Ending())
	}
	p.child.Signal(syscall.SIGKILL)
	<-p.done
	return fmt.Errorf("the runtime did not start: %w", err)
}

// endsSoon waits for the end of a process that seems to be dying.
func (p *process) endsSoon() bool {
	select {
	case <-p.done:
		return true
	case <-time.After(2 * lastWords):
		return false
	}
}

// place shows the process its code, which is at a path in the cache.
func (p *process) place(path string, protocol int) (string, error) {
	dir, name := filepath.Split(path)
	if protocol == 1 {
		if err := os.Symlink(name, filepath.Join(dir, "user")); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	p.driver.census.add(p)
	inside := p.driver.inside(p.dir, codeDir)
	if p.driver.walls.Namespaces {
		return filepath.Join(inside, name), p.child.Attach(dir, inside)
	}
	return path, os.Symlink(dir, inside)
}

func (p *process) Load(ctx context.Context, w pool.Workload) error {
	order := w.Order(p.env, p.builtIn != nil)
	order.Place = func(path string) (string, error) {
		if p.builtIn == runtimes.Go {
			if err := p.driver.hostPlugin(ctx, filepath.Join(path, archive.Enclosing(path))); err != nil {
				return "", err
			}
		}
		return p.place(path, order.Protocol)
	}
	p.version.Store(w.Version)
	p.driver.resolver.refresh()
	p.capture.Assign(w.Version)
	if err := p.limit(w.Version.Spec.Snapshot.Resources); err != nil {
		return &pool.CodeError{Message: err.Error()}
	}
	p.yield()
	order.Variables = p.tellMemoryLimit(order.Variables, false)
	err := fetcher.WriteFiles(p.dir, w.Files)
	if err == nil && p.forked && len(w.Files) > 0 {
		err = p.attachValues()
	}
	if err == nil {
		err = p.fetcher.Load(ctx, order)
	}
	switch {
	case errors.Is(err, fetcher.ErrUnreachable), errors.Is(err, fetcher.ErrClaimed), errors.Is(err, supervisor.ErrEnded):
		if p.endsSoon() && strings.HasPrefix(p.ending, pool.OutOfMemory) { // as soon as its limit was lowered
			return &pool.CodeError{Message: "before loading, the process " + p.ending}
		}
		return fmt.Errorf("%w: %w", pool.ErrLost, err)
	case errors.Is(err, fetcher.ErrHungUp) && ctx.Err() == nil && p.endsSoon():
		if p.ending == killed { // by someone else, so it says nothing of the code
			return fmt.Errorf("%w: it %s", pool.ErrLost, killed)
		}
		return &pool.CodeError{Message: p.withRefusal("while loading, the process " + p.Ending())}
	case errors.Is(err, fetcher.ErrHungUp), errors.As(err, new(*fetcher.RefusedError)):
		return &pool.CodeError{Message: p.withRefusal(err.Error())}
	}
	return err
}

func (p *process) Stop(ctx context.Context) {
	if ctx.Err() == nil {
		p.terminate()
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		p.child.Signal(syscall.SIGKILL)
		<-p.done
	}
}
