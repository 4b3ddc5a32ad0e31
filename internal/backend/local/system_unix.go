//go:build unix

package local

import (
	"fmt"
	"os"
	"syscall"
)

// setUmask sets the server's umask to 022, so that a sandbox's user can read the code and Secrets that the server writes.
// Any file that must be private to the server is created with an explicit private mode.
func setUmask() { syscall.Umask(0o022) }

// lowerPriority lowers the scheduling priority of the process group that a session leader leads.
// It also lowers the priority of the session's autogroup, because Linux may schedule each session as one unit.
func lowerPriority(leaderPID int) {
	const nice = 10
	_ = syscall.Setpriority(syscall.PRIO_PGRP, leaderPID, nice)
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", leaderPID), fmt.Append(nil, nice), 0)
}
