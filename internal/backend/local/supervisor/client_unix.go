//go:build unix

package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// A Supervisor is the server's handle on the supervising process, which it
// starts when first needed and again if it dies.
type Supervisor struct {
	Settings

	mu      sync.Mutex
	current *child
	lastID  uint64
	closed  bool
}

// A child is one run of the supervising process.
type child struct {
	conn    *net.UnixConn
	sending sync.Mutex
	gone    chan struct{}
	// processes is guarded by the Supervisor's mutex.
	processes map[uint64]*Process
}

func (c *child) send(r request, files []*os.File) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return send(c.conn, r, files)
}

// Start starts a command.
func (s *Supervisor) Start(cmd Command) (*Process, error) {
	c, err := s.child()
	if err != nil {
		return nil, err
	}
	return s.take(c, request{Start: &cmd}, cmd.Files)
}

// take has a child start or adopt a process.
func (s *Supervisor) take(c *child, r request, files []*os.File) (*Process, error) {
	s.mu.Lock()
	if s.current != c {
		s.mu.Unlock()
		return nil, errors.New("the supervisor ended")
	}
	s.lastID++
	id := s.lastID
	p := &Process{
		Done:    make(chan struct{}),
		answers: make(chan error, 1),
		send: func(r request) {
			r.ID = id
			_ = c.send(r, nil)
		},
	}
	c.processes[id] = p
	s.mu.Unlock()

	r.ID = id
	if err := c.send(r, files); err != nil {
		return nil, fmt.Errorf("reach the supervisor: %w", err)
	}
	if err := <-p.answers; err != nil {
		return nil, err
	}
	return p, nil
}

func (s *Supervisor) child() (*child, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.childLocked()
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	return c, nil
}

func (s *Supervisor) childLocked() (*child, error) {
	if s.closed {
		return nil, ErrClosed
	}
	if s.current != nil {
		return s.current, nil
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	self, err := executable()
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	settings, _ := json.Marshal(s.Settings) // it has only strings and a bool
	cmd := &exec.Cmd{
		Path:        self,
		Args:        []string{name, string(settings)},
		Env:         append(os.Environ(), "GOMAXPROCS=1"),
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: s.ownAttributes(),
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	s.current = &child{conn: ours, gone: make(chan struct{}), processes: map[uint64]*Process{}}
	go s.attend(s.current, cmd)
	return s.current, nil
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(fds[1]), name)
	ours, err := connFrom(fds[0])
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// attend passes on a child's events until it ends.
func (s *Supervisor) attend(c *child, cmd *exec.Cmd) {
	defer close(c.gone)
	for {
		var e event
		if _, err := receive(c.conn, &e); err != nil {
			break
		}
		s.mu.Lock()
		c.deliverLocked(e)
		s.mu.Unlock()
	}
	_ = c.conn.Close()
	_ = cmd.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
	for id, p := range c.processes {
		if p.PID == 0 {
			c.deliverLocked(event{ID: id, Error: "the supervisor ended"})
			continue
		}
		_ = syscall.Kill(-p.PID, syscall.SIGKILL)
		c.deliverLocked(event{ID: id, Ending: "was killed with its supervisor"})
	}
}

func (c *child) deliverLocked(e event) {
	p := c.processes[e.ID]
	switch {
	case e.PID != 0:
		p.PID = e.PID
		p.answers <- nil
		return
	case e.Attached && e.Error != "":
		p.answers <- errors.New(e.Error)
		return
	case e.Attached:
		p.answers <- nil
		return
	case e.Error != "":
		p.answers <- errors.New(e.Error)
	default:
		p.Ending = e.Ending
		close(p.Done)
	}
	delete(c.processes, e.ID)
}

// Close kills every process that is left, and waits until they are gone.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.closed = true
	c := s.current
	s.mu.Unlock()
	if c != nil {
		_ = c.conn.CloseWrite()
		<-c.gone
	}
}
