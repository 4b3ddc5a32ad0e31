// Package firewall keeps a sandbox from connecting to services on the machine that it runs on.
// It needs no privilege and no network namespace.
//
// The sandbox's seccomp filter pauses each system call that names a socket address, and notifies the server.
// The server duplicates the sandbox's socket, applies the [Rules], and makes the call itself.
// The server does not let the sandbox make the call, because another thread could change the address after the check.
// The data of a TCP connection never passes through the server.
//
// Each sandbox has private ports. When a sandbox binds a port, the server binds a free port instead.
// When the same sandbox connects to the port that it asked for, the server connects it to that free port.
package firewall

import "net/netip"

// Options configure the firewall of one sandbox.
type Options struct {
	// Rules returns the current rules. It is called each time an address on this machine or its link is checked,
	// so a change to the rules applies at once.
	Rules func() Rules
	// Log writes a line to the sandbox's log.
	Log func(message string)
	// Advice returns instructions for allowing a service. They are added to the log line about a refused connection.
	Advice func(service string) string

	// ReservedPort, if it is not 0, is the port on which the server sends requests to the runtime. The sandbox can bind
	// this port under its real number. If the sandbox binds any other port, it gets a free port with a different number.
	ReservedPort uint16
	// IsReserved reports whether a port is the ReservedPort of any sandbox.
	IsReserved func(port uint16) bool

	// OnListen is called with all of the sandbox's TCP listeners, each time the sandbox starts another.
	OnListen func([]Listener)

	// SocketDirs lists the directories in which the sandbox may connect to a Unix socket by its path.
	// If the list is empty, every path is allowed. That is for a sandbox with a private file tree.
	SocketDirs []string
}

// A Listener is a TCP socket on which a sandbox accepts connections.
type Listener struct {
	// RequestedPort is the port that the sandbox asked for. It is 0 if the sandbox asked for any free port.
	RequestedPort uint16
	// Address is the address that the socket really has.
	Address netip.AddrPort
}

// loopbackFor returns 127.0.0.1 for an IPv4 address, and ::1 for an IPv6 address.
func loopbackFor(ip netip.Addr) netip.Addr {
	if ip.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}
