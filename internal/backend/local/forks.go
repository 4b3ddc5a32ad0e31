package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/backend/local/supervisor"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/resource/binding"
)

// forkServerLife is how long one is used. Its successor has a new address layout and hash seed, and finds any upgrade of Python.
const forkServerLife = time.Hour

// forkRetry is how long an interpreter is started afresh after forking it has failed.
const forkRetry = 5 * time.Minute

// forkServers has one for each namespace that has forked runtimes, since copies share much of their state.
type forkServers struct {
	// obstacles maps the path of each interpreter that has been looked at to why it is not forked, which may be nothing.
	obstacles sync.Map

	mu          sync.Mutex
	byNamespace map[string]*forkServer
}

type forkServer struct {
	*supervisor.ForkServer
	namespace string
	capture   *logs.Capture
	ended     chan struct{} // closed once its output has been read too
	// copies counts those that live, and forking those of them that are still being made.
	copies, forking int
}

// mayFork reports whether a launch can be a copy. A fork server has capabilities, so no
// user's variable may reach it, and its copies would cover anything that is below /tmp.
func (p *process) mayFork(l *launch) bool {
	d := p.driver
	if c := p.env.Spec.Runtime.Container; p.builtIn == nil || !p.builtIn.Forks || !d.walls.Namespaces || (c != nil && len(c.Env) > 0) {
		return false
	}
	obstacle, known := d.forks.obstacles.Load(l.Path)
	if !known {
		why := ""
		if slices.ContainsFunc(d.visible(l.needs), func(path string) bool { return contains("/tmp", path) || contains("/dev/shm", path) }) {
			why = "it needs files below /tmp or /dev/shm"
		}
		obstacle, _ = d.forks.obstacles.LoadOrStore(l.Path, why)
	}
	return obstacle == ""
}

// checks names the interpreters that could not be forked.
func (f *forkServers) checks() (checks []v1.Check) {
	for path, why := range f.obstacles.Range {
		if why != "" {
			checks = append(checks, v1.Check{Name: "fork server", Healthy: true, Degraded: true, Message: fmt.Sprintf("%s is started afresh each time: %s", path, why)})
		}
	}
	return checks
}

// fork starts the process as a copy of its namespace's fork server.
func (p *process) fork(ctx context.Context, l *launch) (*supervisor.Process, error) {
	walls := p.sandbox(nil).Copy(l.Dir, l.variables)
	files := slices.Clip(l.Files)
	for _, path := range p.cgroup.Entrances() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		files = append(files, f)
	}

	server, err := p.driver.forks.acquire(p.env.Namespace, func() (*forkServer, error) { return p.startForkServer(l) })
	if err != nil {
		return nil, err
	}
	child, err := server.Fork(ctx, walls, files)
	p.driver.forks.change(server, func() { server.forking-- })
	go func(made *supervisor.Process) {
		if made != nil {
			<-made.Done
		}
		p.driver.forks.change(server, func() { server.copies-- })
	}(child)
	if err == nil || ctx.Err() != nil {
		return child, err
	}
	if child == nil {
		select {
		case <-server.ended:
			child, err = server.Process, errors.New(strings.TrimSpace("the fork server "+server.Ending+": "+server.capture.LastErrors()))
		case <-time.After(lastWords):
			return nil, err
		}
	}
	if strings.HasPrefix(child.Ending, "exited") && !strings.HasSuffix(child.Ending, " 0") { // so it might again, unlike one that was killed
		obstacles := &p.driver.forks.obstacles
		if obstacles.CompareAndSwap(l.Path, "", err.Error()[strings.LastIndexByte(err.Error(), '\n')+1:]) {
			time.AfterFunc(forkRetry, func() { obstacles.Delete(l.Path) })
		}
	}
	return nil, err
}

// startForkServer starts one with what all runtimes like p's have in common.
func (p *process) startForkServer(like *launch) (*forkServer, error) {
	d := p.driver
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	// Its own directories stay empty, and are where its copies' values are attached.
	blank := &process{driver: d, name: "fork-server", dir: filepath.Join(d.dir, instancesDir, "blank"), processes: p.processes}
	l := launch{Command: supervisor.Command{Path: like.Path, Args: like.Args, Dir: "/", Files: []*os.File{w, w}}, variables: blank.machineVariables(), needs: like.needs}
	l.variables["STOKE_FORK_FD"], l.variables["STOKE_FORK_CLONE"], l.variables["STOKE_FORK_INIT"] = "3", sandbox.ForkVariable(), d.initInside()
	s := &forkServer{namespace: p.env.Namespace, capture: d.opts.Recorder.Capture(blank.name), ended: make(chan struct{})}
	if err = blank.makeDirs(); err == nil {
		s.ForkServer, err = d.supervisor.StartForkServer(blank.enclose(&l, func(spec *sandbox.Spec) { spec.ForkServer = true }))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the fork server: %w", err), r.Close())
	}

	retire := func() { d.forks.change(s, func() { d.forks.dropLocked(s) }) }
	old := time.AfterFunc(forkServerLife, retire)
	go func() {
		s.capture.Consume(v1.StreamStderr, r)
		<-s.Done
		old.Stop()
		retire()
		_ = r.Close()
		close(s.ended)
	}()
	return s, nil
}

// acquire returns a namespace's server, having counted a copy that is being made.
func (f *forkServers) acquire(namespace string, start func() (*forkServer, error)) (s *forkServer, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s = f.byNamespace[namespace]; s == nil {
		if s, err = start(); err != nil {
			return nil, err
		}
		f.byNamespace[namespace] = s
	}
	s.copies++
	s.forking++
	return s, nil
}

func (f *forkServers) change(s *forkServer, apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	f.settleLocked(s)
}

// settleLocked ends a server if no more is wanted of it.
func (f *forkServers) settleLocked(s *forkServer) {
	if s.copies == 0 {
		f.dropLocked(s)
	}
	if s.forking == 0 && f.byNamespace[s.namespace] != s {
		s.Close()
	}
}

func (f *forkServers) dropLocked(s *forkServer) {
	if f.byNamespace[s.namespace] == s {
		delete(f.byNamespace, s.namespace)
	}
}

// attachValues shows a copy its Secrets and ConfigMaps, if it has any. Other runtimes have had their directories from the start.
func (p *process) attachValues() error {
	for _, name := range []string{binding.SecretsDir, binding.ConfigsDir} {
		if _, absent := os.Stat(filepath.Join(p.dir, name)); absent != nil {
			continue
		}
		if err := p.child.Attach(filepath.Join(p.dir, name), p.driver.inside(p.dir, name)); err != nil {
			return err
		}
	}
	return nil
}
