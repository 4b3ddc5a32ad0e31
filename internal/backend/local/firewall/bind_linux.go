package firewall

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// maxPortAttempts is how many free ports one bind call tries.
// An attempt can fail because another process takes the port after it is chosen and before it is bound.
const maxPortAttempts = 16

// planBind returns the action for bind(2) on an IPv4 or IPv6 socket.
func (h *handler) planBind(call *pendingCall, sock *socket) (action, error) {
	raw, err := call.readAddress(call.Arguments[1], call.Arguments[2])
	if err != nil {
		return nil, err
	}
	requested, err := raw.parseInternet()
	if err != nil {
		return nil, err
	}
	return func() (int, error) { return 0, h.bind(sock, requested) }, nil
}

// bind binds a socket to the requested IP address, and chooses the real port.
// The real port is usually not the requested port, but a port that no other process has.
func (h *handler) bind(sock *socket, requested netip.AddrPort) error {
	earlier, isBound := h.bound.stillOpen()[sock.inode()]
	if isBound && earlier.requestedPort == requested.Port() {
		return nil // The socket is already bound as requested. A signal has made the sandbox repeat its call.
	}
	if requested.Port() != 0 && requested.Port() == h.ReservedPort {
		return h.bindToPort(sock, requested, h.ReservedPort)
	}
	// If another socket of this sandbox has the requested port, this socket gets the same real port.
	// The kernel then decides whether the two sockets may share it.
	other, isInUse := h.bound.find(func(b binding) bool { return b.kind == sock.kind && b.hasPort(requested.Port()) })
	if isInUse {
		return h.bindToPort(sock, requested, other.address.Port())
	}
	return h.bindToFreePort(sock, requested)
}

// bindToFreePort binds a socket to the requested IP address, on a port that is neither in use nor reserved for a runtime.
func (h *handler) bindToFreePort(sock *socket, requested netip.AddrPort) error {
	// A program finds a free port by listening on port 0, and then binds that port. A command's $PORT is found in this way.
	// The socket gets that very port if it is still free, because some programs check the port that they were given.
	var wanted uint16
	if slices.Contains(h.listenedPorts, requested.Port()) {
		wanted = requested.Port()
	}
	for range maxPortAttempts {
		port, err := findFreePort(sock, wanted)
		wanted = 0
		if errors.Is(err, unix.EADDRINUSE) {
			continue
		}
		if err != nil {
			return err
		}
		if h.IsReserved(port) {
			continue
		}
		if err := h.bindToPort(sock, requested, port); !errors.Is(err, unix.EADDRINUSE) {
			return err
		}
	}
	return unix.EADDRINUSE
}

// bindToPort binds a socket to the requested IP address and to realPort, and records the binding.
func (h *handler) bindToPort(sock *socket, requested netip.AddrPort, realPort uint16) error {
	address := netip.AddrPortFrom(requested.Addr(), realPort)
	if err := unix.Bind(sock.fd, sock.sockaddr(address)); err != nil {
		return err
	}
	onlyIPv6, err := unix.GetsockoptInt(sock.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	isDualStack := requested.Addr().Is6() && err == nil && onlyIPv6 == 0
	return h.bound.add(sock, binding{
		kind:          sock.kind,
		address:       address,
		requestedPort: requested.Port(),
		isDualStack:   isDualStack,
	})
}

// findFreePort returns a port that is free for a socket with the same domain and type as sock.
// If wanted is not 0, it returns that port, or EADDRINUSE.
//
// It binds a temporary socket, so that the kernel chooses or checks the port. The sandbox's socket is never bound
// to port 0. Such a socket could release its port while staying open, or share a port with another process
// through SO_REUSEADDR.
func findFreePort(sock *socket, wanted uint16) (uint16, error) {
	fd, err := unix.Socket(sock.domain, sock.kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if err := unix.Bind(fd, sock.sockaddr(netip.AddrPortFrom(sock.wildcardAddress().Addr(), wanted))); err != nil {
		return 0, err
	}
	temporary := &socket{fd: fd}
	address, err := temporary.localAddress().parseInternet()
	return address.Port(), err
}

// planListen returns the action for listen(2) on an IPv4 or IPv6 socket.
// It first restricts the socket to connections that arrive on the loopback interface.
func (h *handler) planListen(sock *socket, backlog int) (action, error) {
	if _, isBound := h.bound.stillOpen()[sock.inode()]; !isBound {
		if err := h.bind(sock, sock.wildcardAddress()); err != nil {
			return nil, err
		}
	}
	ip := h.bound.byInode[sock.inode()].address.Addr()
	if !ip.IsLoopback() && !ip.IsUnspecified() {
		h.logf("refused to listen on %s, since requests come only through the router; listen on localhost", ip)
		return nil, unix.EADDRNOTAVAIL
	}
	// An unprivileged process can set a socket's device only once, so the device is not set if it is already loopback.
	if device, _ := unix.GetsockoptString(sock.fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE); device != "lo" {
		if err := unix.BindToDevice(sock.fd, "lo"); err != nil {
			return nil, err
		}
	}
	return func() (int, error) { return 0, h.listen(sock, backlog) }, nil
}

// listen makes a bound socket listen, and reports the sandbox's listeners.
func (h *handler) listen(sock *socket, backlog int) error {
	if err := unix.Listen(sock.fd, backlog); err != nil {
		return err
	}
	var listeners []Listener
	for inode, b := range h.bound.stillOpen() {
		if inode == sock.inode() {
			b.isListening = true
			h.bound.byInode[inode] = b
			h.listenedPorts = append(h.listenedPorts[max(0, len(h.listenedPorts)-maxBoundSockets):], b.address.Port())
		}
		if b.isListening {
			listeners = append(listeners, Listener{RequestedPort: b.requestedPort, Address: b.address})
		}
	}
	h.OnListen(listeners)
	return nil
}
