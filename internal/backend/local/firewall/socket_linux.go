package firewall

import (
	"errors"
	"net/netip"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A socket is the server's duplicate descriptor for one of a sandbox's sockets.
type socket struct {
	fd int
	// domain is the socket's address family, such as AF_INET, and kind is its type, such as SOCK_STREAM.
	domain, kind int
	// isBlocking is set if the sandbox expects its call to wait, rather than fail with EAGAIN or EINPROGRESS.
	isBlocking bool
}

// readProperties reads the socket's domain, type and blocking mode from the kernel, and stores them in s.
func (s *socket) readProperties() (err error) {
	s.domain, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return err
	}
	s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err != nil {
		return err
	}
	flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	s.isBlocking = flags&unix.O_NONBLOCK == 0
	return err
}

// inode returns the socket's inode number, which is the same for every descriptor of the socket.
func (s *socket) inode() uint64 {
	var info unix.Stat_t
	_ = unix.Fstat(s.fd, &info) // Fstat cannot fail on an open descriptor.
	return info.Ino
}

// sendTimeout returns the socket's SO_SNDTIMEO, which limits how long a blocking call waits. It returns 0 for no limit.
func (s *socket) sendTimeout() time.Duration {
	timeout, err := unix.GetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err != nil {
		return 0
	}
	return time.Duration(timeout.Nano())
}

// connect starts a connection, or returns the result of an attempt that was started earlier.
// It never blocks. It returns EINPROGRESS while the attempt is unfinished.
func (s *socket) connect(to unix.Sockaddr) error {
	if s.isBlocking {
		_ = unix.SetNonblock(s.fd, true)
		defer unix.SetNonblock(s.fd, false) //nolint:errcheck // It cannot fail on an open descriptor.
	}
	err := unix.Connect(s.fd, to)
	if errors.Is(err, unix.EALREADY) {
		// An earlier attempt is still in progress. A signal can make the sandbox repeat its call without knowing it,
		// so the sandbox gets the error that a first call would get.
		return unix.EINPROGRESS
	}
	return err
}

// disconnect calls connect(2) with the family AF_UNSPEC, which dissolves the socket's association with its peer.
// It makes the raw system call, because package unix has no Sockaddr type for AF_UNSPEC.
func (s *socket) disconnect() (int, error) {
	var unspecified unix.RawSockaddr
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(s.fd), uintptr(unsafe.Pointer(&unspecified)), unix.SizeofSockaddrInet4); errno != 0 {
		return 0, errno
	}
	return 0, nil
}

// localAddress returns the address that the socket is bound to. If getsockname(2) fails, the address's family is AF_UNSPEC.
// It makes the raw system call, because unix.Getsockname cuts an abstract name at a NUL, and so could confuse two names.
func (s *socket) localAddress() rawAddress {
	address := make(rawAddress, unix.SizeofSockaddrAny)
	length := uint32(unix.SizeofSockaddrAny)
	addressPointer := unsafe.Pointer(&address[0])
	lengthPointer := unsafe.Pointer(&length)
	if _, _, errno := unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(s.fd), uintptr(addressPointer), uintptr(lengthPointer)); errno != 0 {
		return address // It is all zeros, and AF_UNSPEC is 0.
	}
	return address[:length]
}

// wildcardAddress returns 0.0.0.0:0 for an IPv4 socket, and [::]:0 for an IPv6 socket.
func (s *socket) wildcardAddress() netip.AddrPort {
	if s.domain == unix.AF_INET {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
}

// sockaddr converts an address to the form that system calls on this socket take.
// For an IPv6 socket, an IPv4 address becomes an IPv4-mapped IPv6 address.
func (s *socket) sockaddr(address netip.AddrPort) unix.Sockaddr {
	ip := address.Addr()
	port := int(address.Port())
	if s.domain == unix.AF_INET && ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	zone, _ := strconv.ParseUint(ip.Zone(), 10, 32) // The zone is an interface's number, or is empty and gives 0.
	return &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: uint32(zone)}
}
