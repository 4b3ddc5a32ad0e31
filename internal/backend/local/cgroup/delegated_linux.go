package cgroup

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// isDelegated reports whether systemd has handed a unit's cgroup over to the unit.
func isDelegated(dir string) bool {
	// Only root can read the second mark, and the first is new in systemd 251.
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		if _, err := unix.Getxattr(dir, mark, nil); err == nil {
			return true
		}
	}
	// The system's manager gives the directory to a unit's user only to delegate it. A user's manager owns all of its units' directories.
	var info unix.Stat_t
	isOwn := unix.Stat(dir, &info) == nil && int(info.Uid) == os.Getuid()
	return isOwn && info.Uid != 0 && !strings.Contains(dir, "/user@")
}
