package firewall

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// portAttempts is how many free ports a bind tries. Another process can take one between its choice and its use.
const portAttempts = 16

// bind plans bind(2) on an IPv4 or IPv6 socket.
func (g *guard) bind(c *call, s *socket) (action, error) {
	raw, err := c.readAddress(c.Arguments[1], c.Arguments[2])
	if err != nil {
		return nil, err
	}
	asked, err := raw.internet()
	return func() (int, error) { return 0, g.bindTo(s, asked) }, err
}

// bindTo binds a socket at the address that was asked for, on a port that nobody else has.
func (g *guard) bindTo(s *socket, asked netip.AddrPort) error {
	if earlier, isBound := g.own.open()[s.inode()]; isBound && earlier.asked == asked.Port() {
		return nil // a signal made the sandbox repeat its call
	}
	if asked.Port() != 0 && asked.Port() == g.Port {
		return g.bindAt(s, asked, g.Port)
	}
	// The kernel decides whether two of the sandbox's sockets may share a port.
	if other, inUse := g.own.find(func(b binding) bool { return b.kind == s.kind && b.hasPort(asked.Port()) }); inUse {
		return g.bindAt(s, asked, other.address.Port())
	}
	for range portAttempts {
		port, err := freePort(s)
		if err != nil {
			return err
		}
		if g.IsReserved(port) {
			continue
		}
		if err := g.bindAt(s, asked, port); !errors.Is(err, unix.EADDRINUSE) {
			return err
		}
	}
	return unix.EADDRINUSE
}

func (g *guard) bindAt(s *socket, asked netip.AddrPort, port uint16) error {
	b := binding{kind: s.kind, address: netip.AddrPortFrom(asked.Addr(), port), asked: asked.Port()}
	if err := unix.Bind(s.fd, s.sockaddr(b.address)); err != nil {
		return err
	}
	onlyIPv6, err := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	b.bothFamilies = asked.Addr().Is6() && err == nil && onlyIPv6 == 0
	return g.own.add(s, b)
}

// anyAddress is port 0 on every address of the socket's domain.
func (s *socket) anyAddress() netip.AddrPort {
	if s.domain == unix.AF_INET {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
}

// freePort has the kernel choose a port for a socket like the given one. The sandbox's own socket is not bound to port 0,
// because it could then give the port up and stay open, or share it with another process's by SO_REUSEADDR.
func freePort(like *socket) (uint16, error) {
	probe, err := unix.Socket(like.domain, like.kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(probe)
	if err := unix.Bind(probe, like.sockaddr(like.anyAddress())); err != nil {
		return 0, err
	}
	bound, err := (&socket{fd: probe}).ownAddress().internet()
	return bound.Port(), err
}

// listen plans listen(2) on an IPv4 or IPv6 socket, which will take connections from loopback alone.
func (g *guard) listen(s *socket, backlog int) (action, error) {
	if _, isBound := g.own.open()[s.inode()]; !isBound {
		if err := g.bindTo(s, s.anyAddress()); err != nil {
			return nil, err
		}
	}
	ip := g.own.byInode[s.inode()].address.Addr()
	if !ip.IsLoopback() && !ip.IsUnspecified() {
		g.note("refused to listen on %s, since requests come only through the router; listen on localhost", ip)
		return nil, unix.EADDRNOTAVAIL
	}
	// Without privilege, a socket's device can be set only once.
	if device, _ := unix.GetsockoptString(s.fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE); device != "lo" {
		if err := unix.BindToDevice(s.fd, "lo"); err != nil {
			return nil, err
		}
	}
	return func() (int, error) { return 0, unix.Listen(s.fd, backlog) }, nil
}
