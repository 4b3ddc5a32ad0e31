package sandbox

import (
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Landlock's versions that matter here.
const (
	landlockTruncate = 3 // covers truncation
	landlockScopes   = 6 // covers signals and abstract sockets
)

// common is what a process reads for itself when the tree is the machine's. It is
// given its own entry in /proc, and so sees no other process.
var common = []string{
	"/etc/passwd", "/etc/group", "/etc/hosts",
	"/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/sys/devices/system/cpu",
}

// restrictFiles asks for exactly what the kernel's version has. The library's best
// effort would do nothing, and not say so, where a right is unknown.
func (s *Spec) restrictFiles() error {
	const firstRights, read = ll.AccessFSRefer - 1, ll.AccessFSReadFile | ll.AccessFSExecute
	handled, scopes := landlock.AccessFSSet(firstRights), landlock.ScopedSet(0)
	if s.Landlock > 1 {
		handled |= ll.AccessFSRefer
	}
	if s.Landlock >= landlockTruncate {
		handled |= ll.AccessFSTruncate
	}
	if s.Landlock >= landlockScopes {
		scopes = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}

	// A rule on a mount point would not cover the code that is mounted there later.
	readable, writable := []string{"/"}, []string{s.Temp, "/dev/shm"}
	if !s.Namespaces {
		readable, writable = common, []string{s.Temp}
		for _, m := range s.Visible {
			readable = append(readable, m.Source)
		}
	}
	for _, m := range s.Writable {
		writable = append(writable, m.Target)
	}
	rules := []landlock.Rule{
		landlock.PathAccess(handled, writable...),
		landlock.PathAccess(handled&(ll.AccessFSReadFile|ll.AccessFSWriteFile|ll.AccessFSTruncate), devices...).IgnoreIfMissing(),
	}
	for _, path := range readable {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			rules = append(rules, landlock.PathAccess(read|ll.AccessFSReadDir, path))
		} else if err == nil {
			rules = append(rules, landlock.PathAccess(read, path))
		}
	}

	ruleset, flags, err := landlock.Config{HandledAccessFS: handled, Scoped: scopes}.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	if _, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), uintptr(flags), 0); errno != 0 {
		return errno
	}
	return nil
}
