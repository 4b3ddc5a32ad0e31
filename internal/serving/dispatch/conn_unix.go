//go:build unix

package dispatch

import (
	"errors"
	"net"
	"syscall"
)

// isQuiet reports whether an idle connection is open and has nothing to read.
// Finding out only after a request was written would be too late to retry it.
func isQuiet(c net.Conn) bool {
	raw, err := c.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
