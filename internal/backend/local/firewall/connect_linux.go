package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/auth/netguard"
)

// planConnect returns the action for connect(2) on an IPv4 or IPv6 socket.
func (h *handler) planConnect(call *pendingCall, sock *socket) (action, error) {
	requested, err := call.readAddress(call.Arguments[1], call.Arguments[2])
	if err != nil {
		return nil, err
	}
	if requested.family() == unix.AF_UNSPEC {
		return sock.disconnect, nil
	}
	to, err := h.checkDestination(sock, requested)
	if err != nil {
		return nil, err
	}
	return func() (int, error) { return 0, sock.connect(to) }, nil
}

// checkDestination applies the rules to an address that the sandbox connects or sends to, and returns the real address to use.
// If the address is not allowed, it returns ECONNREFUSED, as if nothing were listening there.
func (h *handler) checkDestination(sock *socket, requested rawAddress) (unix.Sockaddr, error) {
	to, err := requested.parseInternet()
	if err != nil {
		return nil, err
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(loopbackFor(to.Addr()), to.Port())
	}
	network, err := currentNetwork()
	if err != nil {
		return nil, err
	}
	location := netguard.LocationOf(to.Addr(), network.OwnAddresses)
	if location == netguard.Remote {
		return sock.sockaddr(to), nil
	}

	peer, isInSandbox := h.bound.find(func(b binding) bool {
		return b.kind == sock.kind && b.hasPort(to.Port()) && b.receivesAt(to.Addr())
	})
	if isInSandbox && location == netguard.Local {
		return h.destinationInSandbox(sock, peer, to.Addr()), nil
	}

	rules := h.Rules()
	if redirected, found := rules.Redirected(to, network); found {
		if sock.kind == unix.SOCK_DGRAM {
			// Redirects are for TCP. A UDP socket gets here when the C library sorts the addresses of a name,
			// so this refusal is not logged.
			return nil, unix.ECONNREFUSED
		}
		// The socket may be IPv6 while the listener that it is redirected to is IPv4.
		_ = unix.SetsockoptInt(sock.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
		return sock.sockaddr(redirected), nil
	}
	if rules.Allows(to, network) {
		return sock.sockaddr(to), nil
	}
	h.logRefusal(to, location)
	return nil, unix.ECONNREFUSED
}

// destinationInSandbox returns the real address at which sock reaches peer, which is another socket of the same sandbox.
// ip is the IP address that the sandbox asked for.
func (h *handler) destinationInSandbox(sock *socket, peer binding, ip netip.Addr) unix.Sockaddr {
	if peer.address.Addr().IsUnspecified() && !ip.IsLoopback() {
		// A sandbox's listeners accept connections only on the loopback interface.
		ip = loopbackFor(ip)
	}
	if sock.kind == unix.SOCK_DGRAM {
		// The peer's reply is allowed only to a recorded binding, so bind the sending socket in case it is not bound yet.
		_ = h.bind(sock, sock.wildcardAddress())
	}
	return sock.sockaddr(netip.AddrPortFrom(ip, peer.address.Port()))
}

// logRefusal logs a refused connection, with advice on how to allow it.
func (h *handler) logRefusal(to netip.AddrPort, location netguard.Location) {
	if location == netguard.LinkLocal {
		service := netip.AddrPortFrom(to.Addr().WithZone(""), to.Port())
		advice := h.Advice(service.String())
		h.logf("refused a connection to %s, which is a link-local, multicast or cloud metadata address; %s", to, advice)
		return
	}
	// A program tries each address of "localhost" in turn.
	// If the sandbox has bound this port on another address, the refusal is harmless and is not logged.
	if _, hasBoundPort := h.bound.find(func(b binding) bool { return b.hasPort(to.Port()) }); hasBoundPort {
		return
	}
	if slices.Contains(h.listenedPorts, to.Port()) {
		return // The sandbox has closed its own listener.
	}
	advice := h.Advice(fmt.Sprint(to.Port()))
	h.logf("refused a connection to %s, which is on the server's own machine; %s", to, advice)
}
