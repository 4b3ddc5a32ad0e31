//go:build !unix

package proxy

import "net"

// isOpenAndIdle always reports false, because this system cannot peek at a socket. So no connection is reused.
func isOpenAndIdle(net.Conn) bool { return false }
