//go:build !linux

package dispatch

import "net"

// hasHungUp cannot tell on this system.
func hasHungUp(net.Conn) bool { return false }
