//go:build unix && !linux

package supervisor

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

// Orphans go to init here, so one that has left its process group escapes.
func adoptOrphans() error { return nil }
func children() []int     { return nil }

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
