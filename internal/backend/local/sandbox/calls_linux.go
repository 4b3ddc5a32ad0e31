//go:build amd64 || arm64

package sandbox

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// This file says which system calls are refused, and filter_linux.go how.

// pretend makes a call succeed and do nothing, for those that programs make in passing.
const pretend = unix.Errno(0)

func (s *Spec) refusals() []refusal {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	all := []refusal{
		// What changes the walls, reaches into other processes, or opens up the kernel.
		{unix.EPERM, always, []uint32{
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT,
			unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_UNSHARE, unix.SYS_SETNS,
			unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP,
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT, unix.SYS_SYSLOG, unix.SYS_QUOTACTL,
		}},
		{unix.EPERM, argument(0).bits(namespaces).not(0), []uint32{unix.SYS_CLONE}},
		// A filter cannot see what these are asked to do. Libraries fall back when they are absent.
		{unix.ENOSYS, always, []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP}},
	}
	all = append(all, s.socketRefusals()...)
	if s.Namespaces {
		return all
	}
	return slices.Concat(all, s.sharingRefusals())
}

// sharingRefusals are for a process that has the server's user, among its files and
// processes. They cover what Landlock does not.
func (s *Spec) sharingRefusals() []refusal {
	self := uint32(os.Getpid())
	all := []refusal{
		{pretend, always, append(oldChmod, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2)},
		{unix.EPERM, always, append(oldChown, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_FILE_SETATTR)},
		{unix.ENOTSUP, always, []uint32{
			unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
			unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
		}},
		{unix.EPERM, always, []uint32{
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
			unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
		}},
		// Its process group is how it is measured and ended.
		{pretend, always, []uint32{unix.SYS_SETSID, unix.SYS_SETPGID}},
		{unix.EPERM, argument(0).not(0, self), []uint32{
			unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
		}},
		{unix.EPERM, argument(0).not(unix.PRIO_PROCESS), []uint32{unix.SYS_SETPRIORITY}},
		{unix.EPERM, argument(1).not(0, self), []uint32{unix.SYS_SETPRIORITY}},
		{unix.EPERM, always, []uint32{unix.SYS_IOPRIO_SET}},
		{unix.ENOSYS, always, []uint32{unix.SYS_OPENAT2}},
	}
	// Landlock checks nothing of an open that is for neither reading nor writing, and at
	// first did not check truncation.
	unchecked := []uint32{unix.O_ACCMODE, unix.O_ACCMODE | unix.O_TRUNC}
	if s.Landlock < landlockTruncate {
		unchecked = append(unchecked, unix.O_RDONLY|unix.O_TRUNC)
		all = append(all, refusal{unix.EPERM, always, []uint32{unix.SYS_TRUNCATE}})
	}
	all = append(all,
		refusal{unix.EACCES, argument(1).bits(unix.O_ACCMODE | unix.O_TRUNC).is(unchecked...), oldOpen},
		refusal{unix.EACCES, argument(2).bits(unix.O_ACCMODE | unix.O_TRUNC).is(unchecked...), []uint32{unix.SYS_OPENAT}})
	if s.Landlock >= landlockScopes {
		return all
	}
	const setOwner, setGroup = 0x8901, 0x8902 // FIOSETOWN and SIOCSPGRP, which aim SIGIO
	return append(all,
		refusal{unix.EPERM, argument(0).not(0, self), []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}},
		refusal{unix.ENOSYS, always, []uint32{unix.SYS_PIDFD_SEND_SIGNAL}},
		refusal{unix.EPERM, argument(1).is(unix.F_SETOWN, unix.F_SETOWN_EX), []uint32{unix.SYS_FCNTL}},
		refusal{unix.EPERM, argument(1).is(setOwner, setGroup), []uint32{unix.SYS_IOCTL}},
	)
}
