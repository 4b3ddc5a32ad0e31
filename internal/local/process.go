package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/fetcher"
	"github.com/stokefn/stoke/internal/local/supervisor"
	"github.com/stokefn/stoke/internal/logs"
	"github.com/stokefn/stoke/internal/pool"
	"github.com/stokefn/stoke/runtimes"
)

// lastWords is how long a process's output and exit are waited for once its
// end is certain. A descendant may hold its pipes open for ever.
const lastWords = time.Second

// A process is one runtime. It implements [pool.Runtime].
type process struct {
	driver  *Driver
	env     *v1.Environment
	builtIn *runtimes.Runtime
	name    string
	dir     string // its own, to start in and for temporary files
	address pool.Address

	child   *supervisor.Process
	fetcher *fetcher.Fetcher
	capture *logs.Capture
	done    chan struct{}
}

func (p *process) Name() string           { return p.name }
func (p *process) Address() pool.Address  { return p.address }
func (p *process) PID() int               { return p.child.PID }
func (p *process) Done() <-chan struct{}  { return p.done }
func (p *process) CPUTime() time.Duration { return cpuTime(p.child.PID) }

func (p *process) Ending() string {
	if last := p.capture.LastErrors(); last != "" {
		return p.child.Ending + "; its last output was:\n" + last
	}
	return p.child.Ending
}

func (p *process) launch(ctx context.Context, id string, version *v1.FunctionVersion) error {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	cmd, err := p.command(ctx, id, version)
	defer func() { closeAll(cmd.Files) }()
	if err != nil {
		return err
	}
	var outputs []*os.File
	for range 2 {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(outputs)
			return err
		}
		outputs, cmd.Files = append([]*os.File{r}, outputs...), append([]*os.File{w}, cmd.Files...)
	}
	if p.child, err = p.driver.supervisor.Start(cmd); err != nil {
		closeAll(outputs)
		return err
	}
	p.fetcher = fetcher.New(p.address.Network, p.address.Addr, p.driver.cache)
	p.capture = p.driver.opts.Recorder.Capture(p.name)
	go p.attend(outputs[0], outputs[1])
	return nil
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

	closeAll([]*os.File{stdout, stderr})
	p.capture.Close()
	p.fetcher.Close()
	p.cleanUp()
	close(p.done)
}

// cleanUp removes what it can. The next start of the server clears the rest.
func (p *process) cleanUp() {
	p.driver.addresses.Delete(p.address)
	if p.address.Network == "unix" {
		_ = os.Remove(p.address.Addr)
	}
	_ = os.RemoveAll(p.dir)
}

// awaitReady returns once the runtime answers, or else after it has ended.
func (p *process) awaitReady(ctx context.Context) error {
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
		probe = p.fetcher.Rehearse
	}
	err := probe(waiting)
	switch {
	case err == nil:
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

func (p *process) Load(ctx context.Context, version *v1.FunctionVersion) error {
	order := pool.OrderFor(p.env, version, p.builtIn != nil)
	if order.Protocol == 1 {
		order.Place = func(path string) (string, error) { return path, os.Symlink(path, filepath.Join(p.dir, "user")) }
	}

	p.capture.Assign(version)
	err := p.fetcher.Load(ctx, order)
	switch {
	case errors.Is(err, fetcher.ErrUnreachable), errors.Is(err, fetcher.ErrClaimed):
		return fmt.Errorf("%w: %w", pool.ErrLost, err)
	case errors.Is(err, fetcher.ErrHungUp) && ctx.Err() == nil && p.endsSoon():
		return &pool.CodeError{Message: "while loading, the process " + p.Ending()}
	case errors.Is(err, fetcher.ErrHungUp), errors.As(err, new(*fetcher.RefusedError)):
		return &pool.CodeError{Message: err.Error()}
	}
	return err
}

func (p *process) Stop(ctx context.Context) {
	if ctx.Err() == nil {
		p.child.Signal(syscall.SIGTERM)
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		p.child.Signal(syscall.SIGKILL)
		<-p.done
	}
}
