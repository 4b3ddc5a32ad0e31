//go:build unix && !linux

package socket

import (
	"errors"
	"syscall"
)

// IsOpenAndIdle reports whether the peer has neither closed the connection nor sent anything that is unread.
func (s *Socket) IsOpenAndIdle() bool {
	raw, _ := s.Conn.(syscall.Conn).SyscallConn() // this fails only for a nil connection
	var peekErr error
	err := raw.Control(func(fd uintptr) {
		var buffer [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), buffer[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
