package firewall

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/auth/outward"
)

// connect plans connect(2) on an IPv4 or IPv6 socket.
func (g *guard) connect(c *call, s *socket) (action, error) {
	asked, err := c.readAddress(c.Arguments[1], c.Arguments[2])
	if err != nil {
		return nil, err
	}
	if asked.family() == unix.AF_UNSPEC {
		return s.disconnect, nil
	}
	to, err := g.destination(s, asked)
	return func() (int, error) { return 0, s.connect(to) }, err
}

// destination applies the rules to an address that a socket sends to, and returns where the data goes.
// What is not allowed looks to the sandbox like a port on which nothing listens.
func (g *guard) destination(s *socket, asked rawAddress) (unix.Sockaddr, error) {
	to, err := asked.internet()
	if err != nil {
		return nil, err
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(loopbackLike(to.Addr()), to.Port())
	}
	network, err := currentNetwork()
	if err != nil {
		return nil, err
	}
	place := outward.PlaceOf(to.Addr(), network.Own)
	if place == outward.Elsewhere {
		return s.sockaddr(to), nil
	}
	own, isOwn := g.own.find(func(b binding) bool { return b.kind == s.kind && b.hasPort(to.Port()) && b.takes(to.Addr()) })
	if isOwn && place == outward.ThisMachine {
		return g.ownDestination(s, own, to.Addr()), nil
	}

	rules := g.Rules()
	if redirected, found := rules.Redirected(to, network); found {
		if s.kind == unix.SOCK_DGRAM { // the C library is sorting the addresses of a name
			return nil, unix.ECONNREFUSED
		}
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // for an IPv6 socket that is sent to an IPv4 listener
		return s.sockaddr(redirected), nil
	}
	if rules.Allows(to, network) {
		return s.sockaddr(to), nil
	}
	g.noteRefusal(to, place)
	return nil, unix.ECONNREFUSED
}

// ownDestination returns the address at which a socket reaches another of the same sandbox.
func (g *guard) ownDestination(s *socket, own binding, ip netip.Addr) unix.Sockaddr {
	if own.address.Addr().IsUnspecified() && !ip.IsLoopback() { // a listener takes connections from loopback alone
		ip = loopbackLike(ip)
	}
	if s.kind == unix.SOCK_DGRAM { // so that the answer can come back, if the socket is not bound yet
		_ = g.bindTo(s, s.anyAddress())
	}
	return s.sockaddr(netip.AddrPortFrom(ip, own.address.Port()))
}

func (g *guard) noteRefusal(to netip.AddrPort, place outward.Place) {
	if place == outward.Link {
		service := netip.AddrPortFrom(to.Addr().WithZone(""), to.Port())
		g.note("refused a connection to %s, which is a link-local, multicast or cloud metadata address; %s", to, g.Advice(service.String()))
		return
	}
	// Log nothing if the sandbox has this port on another address. A program tries each address of "localhost" in turn.
	if _, isOwn := g.own.find(func(b binding) bool { return b.hasPort(to.Port()) }); !isOwn {
		g.note("refused a connection to %s, which is on the server's own machine; %s", to, g.Advice(fmt.Sprint(to.Port())))
	}
}
