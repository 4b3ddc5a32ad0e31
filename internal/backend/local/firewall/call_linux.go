package firewall

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	ID        uint64
	Thread    uint32
	_         uint32
	Number    int32
	_         [12]byte
	Arguments [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	ID    uint64
	Value int64
	Error int32
	Flags uint32
}

// A pendingCall is a system call in which a thread of the sandbox is paused until the server answers.
type pendingCall struct {
	notification
	listener syscall.RawConn
	// socket is the server's duplicate of the call's socket, and memory is the calling thread's /proc/PID/mem.
	// Each is nil until it is first needed. The answer method closes both.
	socket *socket
	memory *os.File
}

// receiveCalls yields each system call that arrives on a seccomp listener.
// It ends when no process uses the filter any more, or when the listener is closed.
func receiveCalls(listener *os.File) iter.Seq[*pendingCall] {
	return func(yield func(*pendingCall) bool) {
		rawListener, err := listener.SyscallConn()
		for err == nil {
			// Poll first, because the ioctl that receives a call blocks its thread while no call is pending.
			var events int16
			events, err = awaitEvents(rawListener)
			if events&unix.POLLHUP != 0 {
				return
			}
			if events&unix.POLLIN == 0 {
				continue
			}
			call := &pendingCall{listener: rawListener}
			if err := call.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call.notification)); err != nil {
				continue // The calling thread may have been interrupted or killed since the poll.
			}
			if !yield(call) {
				return
			}
		}
	}
}

// awaitEvents waits in Go's poller until poll(2) reports events on a seccomp listener, and returns those events.
// It returns no events if poll(2) fails, and an error if the listener is closed.
func awaitEvents(listener syscall.RawConn) (int16, error) {
	poll := []unix.PollFd{{Events: unix.POLLIN}}
	err := listener.Read(func(fd uintptr) bool {
		poll[0].Fd = int32(fd)
		_, err := unix.Poll(poll, 0)
		return err != nil || poll[0].Revents != 0
	})
	return poll[0].Revents, err
}

// ioctl makes an ioctl on the seccomp listener, and repeats it whenever a signal interrupts it.
func (c *pendingCall) ioctl(request uintptr, argument unsafe.Pointer) error {
	errno := unix.EINTR
	err := c.listener.Control(func(fd uintptr) {
		for errno == unix.EINTR {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
		}
	})
	if err == nil && errno != 0 {
		return errno
	}
	return err
}

// isWaiting reports whether the calling thread is still paused in this call.
//
// While the thread is paused, its id cannot have been reused by another process.
// A true result therefore proves that anything already opened by that id belongs to the sandbox.
func (c *pendingCall) isWaiting() bool {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.ID)) == nil
}

// answer resumes the calling thread. Its system call returns value, or fails with the errno in err.
// If err is errContinue, the kernel runs the thread's system call instead.
func (c *pendingCall) answer(value int, err error) {
	// The duplicate is closed before the thread resumes. Otherwise it could keep the socket open after the sandbox closes it.
	if c.socket != nil {
		_ = unix.Close(c.socket.fd)
	}
	if c.memory != nil {
		_ = c.memory.Close()
	}
	reply := response{ID: c.ID}
	switch {
	case err == nil:
		reply.Value = int64(value)
	case errors.Is(err, errContinue):
		reply.Flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default:
		errno, _ := errors.AsType[unix.Errno](err)
		reply.Error = -int32(cmp.Or(errno, unix.EIO))
	}
	// An error here is harmless: the thread may have been killed while it waited.
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply))
}

// procPath returns the path of a file in the calling thread's /proc directory.
func (c *pendingCall) procPath(name string) string { return fmt.Sprintf("/proc/%d/%s", c.Thread, name) }

// threadStatus reads the calling thread's /proc/PID/status.
func (c *pendingCall) threadStatus() (procfs.ProcStatus, error) {
	thread, err := procfs.NewProc(int(c.Thread))
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return thread.NewStatus()
}

// duplicateSocket gives the server a descriptor for the socket that is the call's first argument.
func (c *pendingCall) duplicateSocket() (*socket, error) {
	pidfd, err := unix.PidfdOpen(int(c.Thread), 0)
	if err != nil {
		// pidfd_open accepts only the id of a process's main thread. For any other thread, look up the process id.
		status, _ := c.threadStatus()
		pidfd, err = unix.PidfdOpen(status.TGID, 0)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(pidfd)
	if !c.isWaiting() {
		return nil, unix.ESRCH
	}
	fd, err := unix.PidfdGetfd(pidfd, int(int32(c.Arguments[0])), 0)
	if err != nil {
		return nil, err
	}
	c.socket = &socket{fd: fd}
	return c.socket, c.socket.readProperties()
}

// readMemory copies bytes from the calling process's memory.
func (c *pendingCall) readMemory(address, length uint64) ([]byte, error) {
	if c.memory == nil {
		memory, err := os.OpenFile(c.procPath("mem"), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		c.memory = memory
		if !c.isWaiting() {
			return nil, unix.ESRCH
		}
	}
	data := make([]byte, length)
	if _, err := c.memory.ReadAt(data, int64(address)); err != nil {
		return nil, unix.EFAULT
	}
	return data, nil
}

// readStruct copies a struct, or a slice of structs, from the calling process's memory into value.
func (c *pendingCall) readStruct(address uint64, value any) error {
	data, err := c.readMemory(address, uint64(binary.Size(value)))
	if err != nil {
		return err
	}
	_, err = binary.Decode(data, binary.NativeEndian, value)
	return err
}

// readAddress copies a socket address from the calling process's memory.
func (c *pendingCall) readAddress(address, length uint64) (rawAddress, error) {
	const maxLength = 128           // This is the size of the kernel's struct sockaddr_storage.
	length = uint64(uint32(length)) // The kernel uses only the low 32 bits of the length.
	if length < familySize || length > maxLength {
		return nil, unix.EINVAL
	}
	return c.readMemory(address, length)
}

// runAsCaller runs work with the effective user and group of the calling thread.
//
// A server that is root must not use root's rights on the sandbox's behalf.
// The process at the other end of a Unix socket must also see the sandbox's user as its peer, and not root.
func (c *pendingCall) runAsCaller(work func() error) error {
	status, err := c.threadStatus()
	if err != nil || !c.isWaiting() {
		return unix.ESRCH
	}
	const effective = 1 // This is the index of the effective id in the Uid and Gid lines of /proc/PID/status.
	callerUID := int(status.UIDs[effective])
	callerGID := int(status.GIDs[effective])
	if callerUID == os.Getuid() {
		return work()
	}
	serverGroups, err := unix.Getgroups()
	if err != nil {
		return err
	}

	runtime.LockOSThread()
	err = switchThreadUser(callerUID, callerGID)
	if err == nil {
		err = work()
	}
	// If the thread cannot return to the server's user, it stays locked, so that no other goroutine runs on it.
	if restoreErr := restoreThreadUser(serverGroups); restoreErr == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// switchThreadUser clears the current thread's supplementary groups, and sets its effective group and user.
func switchThreadUser(uid, gid int) error {
	groupsErr := unix.Setgroups(nil)
	gidErr := setEffectiveID(unix.SYS_SETRESGID, gid)
	uidErr := setEffectiveID(unix.SYS_SETRESUID, uid)
	return errors.Join(groupsErr, gidErr, uidErr)
}

// restoreThreadUser undoes switchThreadUser. It restores the user first, because only root can restore the groups.
func restoreThreadUser(groups []int) error {
	uidErr := setEffectiveID(unix.SYS_SETRESUID, os.Getuid())
	gidErr := setEffectiveID(unix.SYS_SETRESGID, os.Getgid())
	groupsErr := unix.Setgroups(groups)
	return errors.Join(uidErr, gidErr, groupsErr)
}

// setEffectiveID sets the effective user or group of the current thread. systemCall is SYS_SETRESUID or SYS_SETRESGID.
// It makes the raw system call, because Go's Setresuid and Setresgid change every thread of the process.
func setEffectiveID(systemCall uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(systemCall, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
