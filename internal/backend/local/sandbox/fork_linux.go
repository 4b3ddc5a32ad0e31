package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// forkedEtcDir is the directory in which a forked runtime writes its private passwd, group and hosts files.
// The fork server's /etc has symbolic links to those files.
const forkedEtcDir = "/etc/stoke"

// PlanFork returns the plan by which a child of a fork server builds this sandbox.
// The spec must have namespaces. The child sees the same paths as its fork server, whatever s.Visible lists.
// The function's code, Secrets and ConfigMaps are attached later.
func (s Spec) PlanFork(dir string, variables map[string]string) ForkPlan {
	user := s.chooseIdentity()
	etc := filesystem{Type: "tmpfs", Target: forkedEtcDir, Options: "mode=755", Flags: baseMountFlags}
	plan := ForkPlan{
		Mounts:    append(s.privateFilesystems(), etc),
		Remounts:  []filesystem{{Target: forkedEtcDir, Flags: remountReadOnly}},
		Hostname:  s.hostname(),
		Dir:       dir,
		Limits:    s.resourceLimits(),
		UID:       user.uid,
		GID:       user.gid,
		Variables: variables,
	}
	if !s.Privileged {
		plan.IDMaps = [][2]string{
			{"/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", os.Getuid())},
			{"/proc/self/setgroups", "deny"},
			{"/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", os.Getgid())},
		}
	}
	for name, content := range s.etcFiles(user) {
		plan.Files = append(plan.Files, [2]string{forkedEtcDir + "/" + name, content})
	}
	if s.Landlock > 0 {
		plan.Landlock = s.landlockRuleset()
	}
	if s.Firewall {
		plan.Firewall = newFirewallFilter()
	}
	if s.Seccomp {
		plan.Filter = s.seccompFilter()
	}
	return plan
}

// CloneArguments returns the value of STOKE_FORK_CLONE: the system call number of clone(2), and the flags
// that a fork server passes to it. The flags make each new process a child of the supervisor,
// and the first process of new namespaces.
func CloneArguments(isPrivileged bool) string {
	flags := unix.CLONE_PARENT | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if !isPrivileged {
		// With a user namespace for each sandbox, RLIMIT_NPROC counts each sandbox's processes separately.
		flags |= unix.CLONE_NEWUSER
	}
	return fmt.Sprint(unix.SYS_CLONE, flags)
}
