package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/backend/local/supervisor"
)

// ownFiles is where a copy has the files that name it. Its fork server's tree has links to them.
const ownFiles = "/etc/stoke"

// Copy returns the walls for a copy of a fork server that has the same visible paths.
// The spec must have namespaces. Code and values are attached later.
func (s Spec) Copy(dir string, variables map[string]string) Walls {
	s.Privileged = supervisor.Privileged()
	who := s.identity()
	w := Walls{
		Mounts:   append(s.filesystems(), filesystem{"tmpfs", ownFiles, "mode=755", plain}),
		Remounts: []filesystem{{Target: ownFiles, Flags: readOnly}},
		Hostname: s.hostname(), Dir: dir, Limits: s.limits(), UID: who.uid, GID: who.gid, Variables: variables,
	}
	if !s.Privileged {
		w.IDMaps = [][2]string{
			{"/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", os.Getuid())}, {"/proc/self/setgroups", "deny"}, {"/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", os.Getgid())},
		}
	}
	for name, content := range s.names(who) {
		w.Files = append(w.Files, [2]string{ownFiles + "/" + name, content})
	}
	if s.Landlock > 0 {
		w.Landlock = s.ruleset()
	}
	if s.Firewall {
		w.Firewall = newFirewallFilter()
	}
	if s.Seccomp {
		w.Filter = s.filter()
	}
	return w
}

// ForkVariable returns the value of STOKE_FORK_CLONE: the number of clone(2), and the flags with which a fork server calls it.
// Each copy is a child of the supervisor, and the first process of new namespaces.
func ForkVariable() string {
	flags := unix.CLONE_PARENT | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if !supervisor.Privileged() {
		flags |= unix.CLONE_NEWUSER // so that its processes are counted apart
	}
	return fmt.Sprint(unix.SYS_CLONE, flags)
}
