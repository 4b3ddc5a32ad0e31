//go:build unix

package proxy

import (
	"errors"
	"net"
	"syscall"
)

// isOpenAndIdle reports whether a kept connection is still open and has no unread data.
// The check must come before a request is written, because a request that may have reached the function cannot be retried.
func isOpenAndIdle(c net.Conn) bool {
	raw, err := c.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		var buffer [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), buffer[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
