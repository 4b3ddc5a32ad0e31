//go:build amd64 || arm64

package sandbox

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// This file lists the system calls that a sandbox refuses. seccomp_linux.go compiles the list into a filter.

// namespaceFlags are the flags of clone(2) that create a namespace.
const namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// seccompRules returns the rules of the sandbox's main seccomp filter. The first rule that matches a call applies.
func (s *Spec) seccompRules() []seccompRule {
	rules := []seccompRule{
		// These calls could change the sandbox's mounts or namespaces.
		{unix.EPERM, always, []uint32{
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT,
			unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT,
			unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
			unix.SYS_UNSHARE, unix.SYS_SETNS,
		}},
		// These calls reach into other processes.
		{unix.EPERM, always, []uint32{
			unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP,
		}},
		// These calls expose parts of the kernel that a function does not need.
		{unix.EPERM, always, []uint32{
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT, unix.SYS_SYSLOG, unix.SYS_QUOTACTL,
		}},
		{unix.EPERM, argument(0).masked(namespaceFlags).isNot(0), []uint32{unix.SYS_CLONE}},
		// These calls take their real arguments from memory, which a seccomp filter cannot read.
		// ENOSYS makes libraries fall back to older calls.
		{unix.ENOSYS, always, []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP}},
	}
	rules = append(rules, s.socketRules()...)
	if s.Namespaces {
		return rules
	}
	return slices.Concat(rules, s.rulesWithoutNamespaces())
}

// rulesWithoutNamespaces returns the extra rules for a sandbox that has no namespaces. Such a sandbox runs as
// the server's user, and shares the server's files and processes. The rules refuse what Landlock does not check.
func (s *Spec) rulesWithoutNamespaces() []seccompRule {
	ownPID := uint32(os.Getpid())
	rules := []seccompRule{
		// Landlock does not check changes to a file's mode, owner or attributes.
		{fakeSuccess, always, append(legacyChmodCalls, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2)},
		{unix.EPERM, always, append(legacyChownCalls, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_FILE_SETATTR)},
		{unix.ENOTSUP, always, []uint32{
			unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
		}},
		// Without an IPC namespace, the whole machine shares System V IPC objects and message queues.
		{unix.EPERM, always, []uint32{
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
			unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
			unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
		}},
		// The server measures and kills a sandbox by its process group, so no process may leave the group.
		{fakeSuccess, always, []uint32{unix.SYS_SETSID, unix.SYS_SETPGID}},
		// The sandbox may not change the limits or the scheduling of other processes.
		{unix.EPERM, argument(0).isNot(0, ownPID), []uint32{
			unix.SYS_PRLIMIT64,
			unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
		}},
		{unix.EPERM, argument(0).isNot(unix.PRIO_PROCESS), []uint32{unix.SYS_SETPRIORITY}},
		{unix.EPERM, argument(1).isNot(0, ownPID), []uint32{unix.SYS_SETPRIORITY}},
		{unix.EPERM, always, []uint32{unix.SYS_IOPRIO_SET}},
	}
	rules = append(rules, s.uncheckedOpenRules()...)
	if s.Landlock < landlockScopes {
		rules = append(rules, signalRules(ownPID)...)
	}
	return rules
}

// uncheckedOpenRules returns rules that refuse the ways to open or truncate a file that Landlock does not check.
func (s *Spec) uncheckedOpenRules() []seccompRule {
	// openat2 takes its flags from memory, which a seccomp filter cannot read.
	rules := []seccompRule{{unix.ENOSYS, always, []uint32{unix.SYS_OPENAT2}}}
	// The access mode O_ACCMODE opens a file for neither reading nor writing, and Landlock does not check such an open.
	uncheckedFlags := []uint32{unix.O_ACCMODE, unix.O_ACCMODE | unix.O_TRUNC}
	if s.Landlock < landlockTruncate {
		// Early versions of Landlock do not check truncation.
		uncheckedFlags = append(uncheckedFlags, unix.O_RDONLY|unix.O_TRUNC)
		rules = append(rules, seccompRule{unix.EPERM, always, []uint32{unix.SYS_TRUNCATE}})
	}
	const mask = unix.O_ACCMODE | unix.O_TRUNC
	return append(rules,
		seccompRule{unix.EACCES, argument(1).masked(mask).is(uncheckedFlags...), legacyOpenCalls},
		seccompRule{unix.EACCES, argument(2).masked(mask).is(uncheckedFlags...), []uint32{unix.SYS_OPENAT}},
	)
}

// signalRules returns rules that keep a sandbox from signalling processes outside it.
// They are needed when Landlock is too old to restrict signals.
func signalRules(ownPID uint32) []seccompRule {
	// These are the ioctls FIOSETOWN and SIOCSPGRP. Like F_SETOWN, they choose the process that receives SIGIO.
	const (
		ioctlSetOwner = 0x8901
		ioctlSetGroup = 0x8902
	)
	return []seccompRule{
		{unix.EPERM, argument(0).isNot(0, ownPID), []uint32{
			unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
		}},
		{unix.ENOSYS, always, []uint32{unix.SYS_PIDFD_SEND_SIGNAL}},
		{unix.EPERM, argument(1).is(unix.F_SETOWN, unix.F_SETOWN_EX), []uint32{unix.SYS_FCNTL}},
		{unix.EPERM, argument(1).is(ioctlSetOwner, ioctlSetGroup), []uint32{unix.SYS_IOCTL}},
	}
}
