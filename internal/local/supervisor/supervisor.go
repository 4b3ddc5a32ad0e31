// Package supervisor starts processes that cannot outlive the server.
//
// A server that is killed cannot clean up, and a parent-death signal reaches
// children but not their children. So the server runs itself again as a
// supervisor, which starts every process, inherits every orphan, and kills them
// all when its connection to the server closes.
package supervisor

import (
	"errors"
	"os"
	"syscall"
)

// name is the supervisor's argv[0], by which it knows itself.
const name = "stoke-supervisor"

// A Command is a process to start, in a session of its own.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string
	// Files become its descriptors from 1 up. Its standard input is empty.
	Files []*os.File `json:"-"`
}

// A request is a message to the supervisor: to start a process or signal it.
type request struct {
	ID     uint64
	Start  *Command
	Signal syscall.Signal
}

// An event is a message from it: that a process started, did not, or ended.
type event struct {
	ID     uint64
	PID    int
	Error  string
	Ending string
}

// A Process is a started command.
type Process struct {
	PID int
	// Done is closed when the process has ended, and Ending then says how.
	Done   chan struct{}
	Ending string

	started chan error
	signal  func(syscall.Signal)
}

// Signal sends a signal, unless the process has ended. SIGKILL goes to its
// whole process group.
func (p *Process) Signal(sig syscall.Signal) { p.signal(sig) }

// ErrClosed is returned by a supervisor that has been closed.
var ErrClosed = errors.New("the server is shutting down")
