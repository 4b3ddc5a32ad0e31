package sandbox

import (
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Each of these constants is the first Landlock ABI version that has a feature.
const (
	landlockRefer    = 2  // can allow moving and linking files between directories
	landlockTruncate = 3  // restricts truncating files
	landlockTCP      = 4  // restricts bind and connect on TCP sockets
	landlockScopes   = 6  // restricts signals and abstract Unix sockets
	landlockUDP      = 10 // restricts bind, connect and send on UDP sockets
)

// landlockVersion returns the Landlock ABI version that sandboxes can use, or 0 if the kernel has no Landlock.
func landlockVersion() int {
	version, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	fixedErrata, err := ll.LandlockGetErrata()
	if err != nil {
		fixedErrata = 0
	}
	return usableLandlockVersion(version, fixedErrata)
}

// usableLandlockVersion lowers version to exclude scopes, unless the kernel has fixed the erratum about signals.
// On a kernel without that fix, scopes keep a process's threads from signalling each other,
// and the go-landlock library refuses to use scopes.
func usableLandlockVersion(version, fixedErrata int) int {
	const signalErratum = 1 << 1
	if fixedErrata&signalErratum == 0 {
		return min(version, landlockScopes-1)
	}
	return version
}

// readableWithoutNamespaces lists the machine's files that every sandbox without namespaces may read.
// Of the process directories in /proc it lists only /proc/self, so the sandbox cannot inspect other processes.
var readableWithoutNamespaces = []string{
	"/etc/passwd", "/etc/group", "/etc/hosts",
	"/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime",
	"/sys/devices/system/cpu",
}

// landlockRuleset returns the sandbox's Landlock policy.
func (s *Spec) landlockRuleset() *landlockRuleset {
	ruleset := s.emptyLandlockRuleset()
	for _, path := range s.writablePaths() {
		ruleset.allow(path, ruleset.Handled)
	}

	const (
		fileAccess   = ll.AccessFSReadFile | ll.AccessFSExecute
		dirAccess    = fileAccess | ll.AccessFSReadDir
		deviceAccess = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
	)
	for _, path := range slices.Concat(allowedDevices, s.readablePaths()) {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		switch {
		case slices.Contains(allowedDevices, path):
			ruleset.allow(path, ruleset.Handled&deviceAccess)
		case info.IsDir():
			ruleset.allow(path, dirAccess)
		default:
			ruleset.allow(path, fileAccess)
		}
	}
	return ruleset
}

// emptyLandlockRuleset returns a policy that has no rules yet, and so denies every right that it handles.
//
// It handles only rights that the kernel's Landlock version has. The library's best-effort mode is not used,
// because that mode can silently apply no policy at all when the kernel does not know a right.
func (s *Spec) emptyLandlockRuleset() *landlockRuleset {
	const version1Rights = ll.AccessFSRefer - 1
	ruleset := &landlockRuleset{Handled: version1Rights}
	if s.Landlock >= landlockRefer {
		ruleset.Handled |= ll.AccessFSRefer
	}
	if s.Landlock >= landlockTruncate {
		ruleset.Handled |= ll.AccessFSTruncate
	}
	if s.Landlock >= landlockScopes {
		ruleset.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	// With a firewall, the server binds and connects internet sockets for the sandbox, so Landlock can deny those calls.
	// This closes a race. The server lets the sandbox make some calls on other kinds of socket itself,
	// and a second thread could put an internet socket at the same descriptor after the server's check.
	if s.Firewall && s.Landlock >= landlockTCP {
		ruleset.HandledNetwork = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	if s.Firewall && s.Landlock >= landlockUDP {
		ruleset.HandledNetwork |= ll.AccessNetBindUDP | ll.AccessNetConnectSendUDP
	}
	return ruleset
}

func (r *landlockRuleset) allow(path string, access uint64) {
	r.Rules = append(r.Rules, landlockRule{Path: path, Access: access})
}

// readablePaths returns the paths that Landlock lets the sandbox read.
func (s *Spec) readablePaths() []string {
	if s.Namespaces {
		// The private file tree holds only what the sandbox may read. The rule must be on the root,
		// because a rule on a mount point would not cover the code that is mounted there later.
		return []string{"/"}
	}
	paths := slices.Clone(readableWithoutNamespaces)
	for _, visible := range s.Visible {
		paths = append(paths, visible.Source)
	}
	return paths
}

// writablePaths returns the paths that Landlock lets the sandbox write.
func (s *Spec) writablePaths() []string {
	paths := []string{s.Temp}
	if s.Namespaces {
		paths = append(paths, "/dev/shm")
	}
	for _, writable := range s.Writable {
		paths = append(paths, writable.Target)
	}
	return paths
}

// applyLandlock enforces the sandbox's Landlock policy on the calling thread.
func (s *Spec) applyLandlock() error {
	ruleset := s.landlockRuleset()
	var rules []landlock.Rule
	for _, rule := range ruleset.Rules {
		rules = append(rules, landlock.PathAccess(landlock.AccessFSSet(rule.Access), rule.Path))
	}
	config := landlock.Config{
		HandledAccessFS:  landlock.AccessFSSet(ruleset.Handled),
		HandledAccessNet: landlock.AccessNetSet(ruleset.HandledNetwork),
		Scoped:           landlock.ScopedSet(ruleset.Scoped),
	}
	fd, flags, err := config.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(fd), uintptr(flags), 0); errno != 0 {
		return errno
	}
	return nil
}
