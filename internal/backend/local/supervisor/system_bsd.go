//go:build unix && !linux

package supervisor

import (
	"errors"
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// adoptOrphans does nothing, because on this system every orphan becomes a child of init.
// The supervisor therefore cannot kill an orphan that has left its process group.
func adoptOrphans() error { return nil }

func listChildren() []int { return nil }

// supervisorAttributes returns the attributes with which the supervisor process starts.
// That process gets a new session, so that a signal to the server's process group cannot stop it before it cleans up.
func (Settings) supervisorAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

func (Settings) childAttributes(*Command) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

// Privileged reports whether this process may create Linux namespaces directly. This system has no such namespaces.
func Privileged() bool { return false }

func mountInProcess(int, attachment) error { return errors.ErrUnsupported }
