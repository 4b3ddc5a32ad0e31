package cgroup

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// isDelegated reports whether systemd has delegated a unit's cgroup directory to the unit.
func isDelegated(dir string) bool {
	// systemd marks a delegated cgroup with extended attributes.
	// It sets user.delegate only from version 251, and only root can read trusted.delegate.
	for _, attribute := range []string{"user.delegate", "trusted.delegate"} {
		if _, err := unix.Getxattr(dir, attribute, nil); err == nil {
			return true
		}
	}

	// With no such attribute, the directory's owner decides. The system's service manager makes a unit's user
	// the owner only when it delegates the cgroup. Under a user's service manager the owner proves nothing,
	// because that user owns the directories of all units there.
	var info unix.Stat_t
	if err := unix.Stat(dir, &info); err != nil {
		return false
	}
	isOwnedByThisUser := int(info.Uid) == os.Getuid()
	isUnderUserManager := strings.Contains(dir, "/user@")
	return isOwnedByThisUser && info.Uid != 0 && !isUnderUserManager
}
