//go:build !unix

package supervisor

import (
	"context"
	"errors"
	"os"
)

// A Supervisor starts nothing on this system.
type Supervisor struct{ Settings }

// Start fails.
func (*Supervisor) Start(Command) (*Process, error) {
	return nil, errors.New("functions run on Linux and macOS only")
}

// Close does nothing.
func (*Supervisor) Close() {}

// Privileged is false on this system.
func Privileged() bool { return false }

// A ForkServer forks nothing on this system.
type ForkServer struct{ *Process }

// StartForkServer fails.
func (*Supervisor) StartForkServer(Command) (*ForkServer, error) { return nil, errors.ErrUnsupported }

// Fork fails.
func (*ForkServer) Fork(context.Context, any, []*os.File) (*Process, error) {
	return nil, errors.ErrUnsupported
}

// Close does nothing.
func (*ForkServer) Close() {}
