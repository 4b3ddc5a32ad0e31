//go:build !unix

package supervisor

import (
	"context"
	"errors"
	"os"
)

// A Supervisor starts processes on Unix systems. It cannot start any on this system.
type Supervisor struct{ Settings }

// Start returns an error, because functions cannot run on this system.
func (*Supervisor) Start(Command) (*Process, error) {
	return nil, errors.New("functions run on Linux and macOS only")
}

// Close does nothing.
func (*Supervisor) Close() {}

// Privileged reports whether this process may create Linux namespaces directly. This system has no such namespaces.
func Privileged() bool { return false }

// A ForkServer forks runtimes on Unix systems. It cannot be started on this system.
type ForkServer struct{ *Process }

// StartForkServer returns [errors.ErrUnsupported].
func (*Supervisor) StartForkServer(Command) (*ForkServer, error) { return nil, errors.ErrUnsupported }

// Fork returns [errors.ErrUnsupported].
func (*ForkServer) Fork(context.Context, any, []*os.File) (*Process, error) {
	return nil, errors.ErrUnsupported
}

// Close does nothing.
func (*ForkServer) Close() {}
