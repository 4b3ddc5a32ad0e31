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

// A call is a system call in which a thread of the sandbox waits for an answer.
type call struct {
	notification
	listener syscall.RawConn
	// These are opened when they are needed, and closed by answer.
	socket *socket
	memory *os.File
}

// receiveCalls yields each call until the filter has no process left, or the listener is closed.
func receiveCalls(listener *os.File) iter.Seq[*call] {
	return func(yield func(*call) bool) {
		raw, err := listener.SyscallConn()
		for err == nil {
			// The ioctl would block the thread if no call waited.
			poll := []unix.PollFd{{Events: unix.POLLIN}}
			err = raw.Read(func(fd uintptr) bool {
				poll[0].Fd = int32(fd)
				_, err := unix.Poll(poll, 0)
				return err != nil || poll[0].Revents != 0
			})
			if poll[0].Revents&unix.POLLHUP != 0 {
				return
			}
			c := &call{listener: raw}
			received := poll[0].Revents&unix.POLLIN != 0 && c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)) == nil
			if received && !yield(c) {
				return
			}
		}
	}
}

func (c *call) ioctl(request uintptr, argument unsafe.Pointer) error {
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

// isWaiting reports whether the thread still waits in this call. While it does, its id cannot have passed
// to another process, so whatever was opened by that id before belongs to the sandbox.
func (c *call) isWaiting() bool {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.ID)) == nil
}

// answer ends the call with a result.
func (c *call) answer(value int, err error) {
	if c.socket != nil {
		_ = unix.Close(c.socket.fd) // first, so that the socket closes as soon as the sandbox closes it
	}
	if c.memory != nil {
		_ = c.memory.Close()
	}
	r := response{ID: c.ID}
	switch errno, _ := errors.AsType[unix.Errno](err); {
	case err == nil:
		r.Value = int64(value)
	case errors.Is(err, errContinue):
		r.Flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default:
		r.Error = -int32(cmp.Or(errno, unix.EIO))
	}
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // the thread may have been killed
}

// procPath returns the path of one of the thread's files in /proc.
func (c *call) procPath(name string) string { return fmt.Sprintf("/proc/%d/%s", c.Thread, name) }

func (c *call) status() (procfs.ProcStatus, error) {
	thread, err := procfs.NewProc(int(c.Thread))
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return thread.NewStatus()
}

// takeSocket returns a copy of the socket that is the call's first argument.
func (c *call) takeSocket() (*socket, error) {
	process, err := unix.PidfdOpen(int(c.Thread), 0)
	if err != nil { // only a process's first thread has its id
		status, _ := c.status()
		process, err = unix.PidfdOpen(status.TGID, 0)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(process)
	if !c.isWaiting() {
		return nil, unix.ESRCH
	}
	fd, err := unix.PidfdGetfd(process, int(int32(c.Arguments[0])), 0)
	if err != nil {
		return nil, err
	}
	c.socket = &socket{fd: fd}
	return c.socket, c.socket.inspect()
}

// read copies bytes from the sandbox's memory.
func (c *call) read(address, length uint64) ([]byte, error) {
	if c.memory == nil {
		var err error
		if c.memory, err = os.OpenFile(c.procPath("mem"), os.O_RDWR, 0); err != nil {
			return nil, err
		}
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

// readInto copies a struct, or a slice of structs, from the sandbox's memory.
func (c *call) readInto(address uint64, value any) error {
	data, err := c.read(address, uint64(binary.Size(value)))
	if err == nil {
		_, err = binary.Decode(data, binary.NativeEndian, value)
	}
	return err
}

// readAddress copies a socket address from the sandbox's memory.
func (c *call) readAddress(address, length uint64) (rawAddress, error) {
	const shortest, longest = 2, 128 // its family alone, and a sockaddr_storage
	if length = uint64(uint32(length)); length < shortest || length > longest {
		return nil, unix.EINVAL
	}
	return c.read(address, length)
}

// asCaller runs work as the sandbox's user. A root server must not lend its own rights,
// nor be taken for the peer by whoever is at the other end of a Unix socket.
func (c *call) asCaller(work func() error) error {
	status, err := c.status()
	if err != nil || !c.isWaiting() {
		return unix.ESRCH
	}
	if int(status.UIDs[1]) == os.Getuid() {
		return work()
	}
	groups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	err = errors.Join(unix.Setgroups(nil), setThreadID(unix.SYS_SETRESGID, int(status.GIDs[1])), setThreadID(unix.SYS_SETRESUID, int(status.UIDs[1])))
	if err == nil {
		err = work()
	}
	// A thread that cannot change back stays locked, and so runs no other goroutine.
	if errors.Join(setThreadID(unix.SYS_SETRESUID, os.Getuid()), setThreadID(unix.SYS_SETRESGID, os.Getgid()), unix.Setgroups(groups)) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// setThreadID sets the effective user or group of this thread. The library's functions would set that of every thread.
func setThreadID(systemCall uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(systemCall, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
