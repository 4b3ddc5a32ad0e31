//go:build !unix

package dispatch

import "net"

// isQuiet cannot tell on this system, so no connection is used twice.
func isQuiet(net.Conn) bool { return false }
