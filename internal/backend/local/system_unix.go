//go:build unix

package local

import (
	"fmt"
	"os"
	"syscall"
)

// openUmask lets a sandbox's user read code and secrets. What is private to the
// server is made with a mode that says so.
func openUmask() { syscall.Umask(0o022) }

// lowerPriority lowers that of a session, and of the group that Linux may schedule it in.
func lowerPriority(leader int) {
	const nice = 10
	_ = syscall.Setpriority(syscall.PRIO_PGRP, leader, nice)
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", leader), fmt.Append(nil, nice), 0)
}
