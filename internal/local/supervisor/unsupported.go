//go:build !unix

package supervisor

import "errors"

// Main does nothing on this system.
func Main() {}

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
