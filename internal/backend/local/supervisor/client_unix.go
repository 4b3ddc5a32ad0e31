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

// This file holds the code that runs in the server. main_unix.go holds the code that runs in the supervisor process.

// errSupervisorEnded is the result of a start that the supervisor process did not live to answer.
var errSupervisorEnded = errors.New("the supervisor ended")

// A Supervisor is the server's client of the supervisor process.
// It starts that process on first use, and starts it again on the next use after it dies.
type Supervisor struct {
	Settings

	mu       sync.Mutex
	current  *connection // nil while no supervisor process is running
	lastID   uint64
	isClosed bool
}

// A connection is the server's link to one supervisor process. It lasts as long as that process does.
type connection struct {
	socket *net.UnixConn
	sendMu sync.Mutex
	// done is closed once the supervisor process has exited, and every process that it ran has been reported as ended.
	done chan struct{}
	// processes holds the starting and running processes by request ID. It is guarded by Supervisor.mu.
	processes map[uint64]*Process
}

func (c *connection) send(req request, files []*os.File) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	return sendMessage(c.socket, req, files)
}

// Start starts a command as a child of the supervisor process.
func (s *Supervisor) Start(cmd Command) (*Process, error) {
	conn, err := s.connect()
	if err != nil {
		return nil, err
	}
	return s.startOrAdopt(conn, request{Start: &cmd}, cmd.Files)
}

// startOrAdopt sends a Start or an Adopt request to the supervisor process, and waits for the answer.
func (s *Supervisor) startOrAdopt(conn *connection, req request, files []*os.File) (*Process, error) {
	s.mu.Lock()
	if s.current != conn {
		s.mu.Unlock()
		return nil, errSupervisorEnded
	}
	s.lastID++
	id := s.lastID
	process := &Process{
		Done:    make(chan struct{}),
		results: make(chan error, 1),
		send: func(req request) {
			req.ID = id
			_ = conn.send(req, nil)
		},
	}
	conn.processes[id] = process
	s.mu.Unlock()

	req.ID = id
	if err := conn.send(req, files); err != nil {
		return nil, fmt.Errorf("reach the supervisor: %w", err)
	}
	if err := <-process.results; err != nil {
		return nil, err
	}
	return process, nil
}

// connect returns the connection to the supervisor process. It starts that process if none is running.
func (s *Supervisor) connect() (*connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	conn, err := s.connectLocked()
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	return conn, nil
}

func (s *Supervisor) connectLocked() (*connection, error) {
	if s.isClosed {
		return nil, ErrClosed
	}
	if s.current != nil {
		return s.current, nil
	}
	serverEnd, supervisorEnd, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer supervisorEnd.Close()
	program, err := executable()
	if err != nil {
		return nil, errors.Join(err, serverEnd.Close())
	}
	settings, _ := json.Marshal(s.Settings) // Encoding plain strings and booleans cannot fail.
	cmd := &exec.Cmd{
		Path:        program,
		Args:        []string{processName, string(settings)},
		Env:         append(os.Environ(), "GOMAXPROCS=1"),
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{supervisorEnd},
		SysProcAttr: s.supervisorAttributes(),
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, serverEnd.Close())
	}
	s.current = &connection{
		socket:    serverEnd,
		done:      make(chan struct{}),
		processes: map[uint64]*Process{},
	}
	go s.receiveEvents(s.current, cmd)
	return s.current, nil
}

// receiveEvents delivers the supervisor process's events until the connection closes.
// It then waits for the supervisor process to exit, and kills any process that is left.
func (s *Supervisor) receiveEvents(conn *connection, cmd *exec.Cmd) {
	defer close(conn.done)
	for {
		var e event
		if _, err := receiveMessage(conn.socket, &e); err != nil {
			break
		}
		s.mu.Lock()
		conn.deliverLocked(e)
		s.mu.Unlock()
	}
	_ = conn.socket.Close()
	_ = cmd.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
	conn.endProcessesLocked()
}

// endProcessesLocked fails every pending start, and kills every running process. The supervisor process must have exited.
func (c *connection) endProcessesLocked() {
	for id, process := range c.processes {
		if process.PID == 0 {
			c.deliverLocked(event{ID: id, Error: errSupervisorEnded.Error()})
			continue
		}
		_ = syscall.Kill(-process.PID, syscall.SIGKILL)
		c.deliverLocked(event{ID: id, Ending: "was killed with its supervisor"})
	}
}

// deliverLocked applies an event to the [Process] that it is about.
func (c *connection) deliverLocked(e event) {
	process := c.processes[e.ID]
	switch {
	case e.PID != 0: // The process has started.
		process.PID = e.PID
		process.results <- nil
	case e.Attached && e.Error != "":
		process.results <- errors.New(e.Error)
	case e.Attached:
		process.results <- nil
	case e.Error != "": // The process could not be started.
		process.results <- errors.New(e.Error)
		delete(c.processes, e.ID)
	default: // The process has ended.
		process.ExitReason = e.Ending
		close(process.Done)
		delete(c.processes, e.ID)
	}
}

// Close kills every process that is still running, and waits until all of them have ended.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.isClosed = true
	conn := s.current
	s.mu.Unlock()
	if conn != nil {
		_ = conn.socket.CloseWrite()
		<-conn.done
	}
}
