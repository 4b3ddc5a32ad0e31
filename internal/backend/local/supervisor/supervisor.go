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

// SignalStatus is added to a signal's number to make an exit status, as shells do. That is how
// the first process of a pid namespace says that a signal killed its child.
const SignalStatus = 128

// A Command is a process to start, in a session of its own.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string
	// Files become its descriptors from 1 up. Its standard input is empty.
	Files []*os.File `json:"-"`
	// SharePIDs keeps it in the supervisor's pid namespace, so that it can make children for the supervisor.
	SharePIDs bool
}

// A request is a message to the supervisor: to start or adopt a process, mount a directory
// in its tree, or signal it.
type request struct {
	ID     uint64
	Start  *Command
	Adopt  int
	Attach *attachment
	Signal syscall.Signal
}

type attachment struct{ Source, Target string }

// Settings say how a supervisor works.
type Settings struct {
	// Namespaces gives each process new mount, pid, IPC and UTS namespaces, and the
	// capabilities to furnish them.
	Namespaces bool
	// Privileged is what [Privileged] says of the server.
	Privileged bool
	// Scratch are directories to remove when the server has gone.
	Scratch []string
}

// An event is a message from it: that a process started, did not, or ended, or
// how an attachment went.
type event struct {
	ID       uint64
	PID      int
	Attached bool
	Error    string
	Ending   string
}

// A Process is a started command.
type Process struct {
	PID int
	// Done is closed when the process has ended, and Ending then says how.
	Done   chan struct{}
	Ending string

	// answers has the result of the start, and then of each attachment.
	answers chan error
	// If a request cannot be sent the supervisor is gone, and the process with it.
	send func(request)
}

// Signal sends a signal, unless the process has ended. SIGKILL goes to its
// whole process group.
func (p *Process) Signal(sig syscall.Signal) { p.send(request{Signal: sig}) }

// Attach mounts a directory, read-only, in the process's own tree. It takes the same time
// however many files there are. One call must end before the next begins.
func (p *Process) Attach(source, target string) error {
	p.send(request{Attach: &attachment{source, target}})
	select {
	case err := <-p.answers:
		return err
	case <-p.Done:
		return ErrEnded
	}
}

// ErrEnded is returned by [Process.Attach] for a process that is gone.
var ErrEnded = errors.New("the process has ended")

// ErrClosed is returned by a supervisor that has been closed.
var ErrClosed = errors.New("the server is shutting down")
