//go:build !unix

package socket

// IsOpenAndIdle reports false, because it cannot tell on this system. The server does not run here.
func (*Socket) IsOpenAndIdle() bool { return false }
