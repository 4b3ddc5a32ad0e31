package sandbox

import (
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Landlock's versions that matter here.
const (
	landlockTruncate = 3  // covers truncation
	landlockTCP      = 4  // covers binding and connecting
	landlockScopes   = 6  // covers signals and abstract sockets
	landlockUDP      = 10 // covers binding, connecting and sending
)

func landlockVersion() int {
	version, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	errata, err := ll.LandlockGetErrata()
	if err != nil {
		errata = 0
	}
	return usableLandlock(version, errata)
}

// usableLandlock agrees with the library, which refuses scopes on a kernel
// where they would keep a process's threads from signalling each other.
func usableLandlock(version, mendedErrata int) int {
	const signals = 1 << 1
	if mendedErrata&signals == 0 {
		return min(version, landlockScopes-1)
	}
	return version
}

// common is what a process reads for itself when the tree is the machine's. It is
// given its own entry in /proc, and so sees no other process.
var common = []string{
	"/etc/passwd", "/etc/group", "/etc/hosts",
	"/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/sys/devices/system/cpu",
}

// ruleset asks for exactly what the kernel's version has. The library's best
// effort would do nothing, and not say so, where a right is unknown.
func (s *Spec) ruleset() *ruleset {
	const read = ll.AccessFSReadFile | ll.AccessFSExecute
	r := &ruleset{Handled: ll.AccessFSRefer - 1}
	if s.Landlock > 1 {
		r.Handled |= ll.AccessFSRefer
	}
	if s.Landlock >= landlockTruncate {
		r.Handled |= ll.AccessFSTruncate
	}
	if s.Landlock >= landlockScopes {
		r.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	// The server makes these calls for a sandbox with a firewall. The sandbox makes its own calls on other sockets,
	// and a second thread could swap an internet socket in after the server has looked.
	if s.Firewall && s.Landlock >= landlockTCP {
		r.HandledNetwork = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	if s.Firewall && s.Landlock >= landlockUDP {
		r.HandledNetwork |= ll.AccessNetBindUDP | ll.AccessNetConnectSendUDP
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
	for _, path := range writable {
		r.Rules = append(r.Rules, rule{path, r.Handled})
	}
	for _, path := range slices.Concat(devices, readable) {
		switch info, err := os.Stat(path); {
		case err != nil:
		case slices.Contains(devices, path):
			r.Rules = append(r.Rules, rule{path, r.Handled & (ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate)})
		case info.IsDir():
			r.Rules = append(r.Rules, rule{path, read | ll.AccessFSReadDir})
		default:
			r.Rules = append(r.Rules, rule{path, read})
		}
	}
	return r
}

func (s *Spec) restrictFiles() error {
	r := s.ruleset()
	var rules []landlock.Rule
	for _, each := range r.Rules {
		rules = append(rules, landlock.PathAccess(landlock.AccessFSSet(each.Access), each.Path))
	}
	config := landlock.Config{HandledAccessFS: landlock.AccessFSSet(r.Handled), HandledAccessNet: landlock.AccessNetSet(r.HandledNetwork), Scoped: landlock.ScopedSet(r.Scoped)}
	ruleset, flags, err := config.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	if _, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), uintptr(flags), 0); errno != 0 {
		return errno
	}
	return nil
}
