// Package firewall keeps a sandbox from the services of the machine that it runs on. It needs no
// privilege and no network namespace.
//
// The sandbox's seccomp filter stops each system call that names a socket address, and tells the
// server. The server takes a copy of the socket, applies the [Rules], and makes the call itself.
// It does not let the sandbox make the call, because another thread could change the address after
// the check. The data of a connection never passes through the server.
//
// Each sandbox has ports of its own. Whatever port it binds, it is given a free one, and its own
// connections to the port that it asked for are sent there.
package firewall

import "net/netip"

// Options describe one sandbox.
type Options struct {
	// Rules is called for each address that is not on another machine, so a change applies at once.
	Rules func() Rules
	// Note is given a line for the sandbox's log.
	Note func(message string)
	// Advice says how to allow a service. It ends the note about a refused connection.
	Advice func(service string) string

	// Port, if set, is the one port that the sandbox is given as asked, because the server connects to it.
	Port uint16
	// IsReserved reports whether a port has been promised to a sandbox as its Port.
	IsReserved func(port uint16) bool

	// SocketDirs are the directories that hold the only Unix sockets that the sandbox may connect to by path.
	// There are none if the sandbox has a file tree of its own, in which it may connect to any.
	SocketDirs []string
}

// loopbackLike returns the loopback address of an address's family.
func loopbackLike(ip netip.Addr) netip.Addr {
	if ip.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}
