//go:build unix && !linux

package supervisor

import (
	"errors"
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// Orphans go to init here, so one that has left its process group escapes.
func adoptOrphans() error { return nil }
func children() []int     { return nil }

// Signals to the server's process group must leave the supervisor to do its job.
func (Settings) ownAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
func (Settings) childAttributes(*Command) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

// Privileged is false: there are no namespaces here.
func Privileged() bool { return false }

func attach(int, attachment) error { return errors.ErrUnsupported }
