package firewall

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A socket is the server's copy of one that a sandbox has.
type socket struct {
	fd           int
	domain, kind int
	blocking     bool
}

func (s *socket) inspect() (err error) {
	if s.domain, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil {
		return err
	}
	if s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE); err != nil {
		return err
	}
	flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	s.blocking = flags&unix.O_NONBLOCK == 0
	return err
}

// inode identifies the socket, whichever descriptor it is at.
func (s *socket) inode() uint64 {
	var info unix.Stat_t
	_ = unix.Fstat(s.fd, &info) // the descriptor is open
	return info.Ino
}

// sendTimeout is how long the sandbox has said that a blocking call may take, or 0.
func (s *socket) sendTimeout() time.Duration {
	timeout, err := unix.GetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err != nil {
		return 0
	}
	return time.Duration(timeout.Nano())
}

// connect begins to connect, or says how an earlier attempt has gone. It does not block.
func (s *socket) connect(to unix.Sockaddr) error {
	if s.blocking {
		_ = unix.SetNonblock(s.fd, true)
		defer unix.SetNonblock(s.fd, false) //nolint:errcheck // it cannot fail on an open descriptor
	}
	err := unix.Connect(s.fd, to)
	if errors.Is(err, unix.EALREADY) { // also when a signal made the sandbox repeat a call that it thinks is its first
		return unix.EINPROGRESS
	}
	return err
}

// disconnect is connect with AF_UNSPEC, which has no unix.Sockaddr.
func (s *socket) disconnect() (int, error) {
	var unspecified unix.RawSockaddr
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(s.fd), uintptr(unsafe.Pointer(&unspecified)), unix.SizeofSockaddrInet4); errno != 0 {
		return 0, errno
	}
	return 0, nil
}

// ownAddress is getsockname(2). The library's would cut an abstract name at its first NUL, and so confuse two names.
func (s *socket) ownAddress() rawAddress {
	address, length := make(rawAddress, unix.SizeofSockaddrAny), uint32(unix.SizeofSockaddrAny)
	// After a failure the family is AF_UNSPEC.
	_, _, _ = unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(s.fd), uintptr(unsafe.Pointer(&address[0])), uintptr(unsafe.Pointer(&length)))
	return address[:length]
}

// sockaddr returns an address in the form that the socket's domain takes.
func (s *socket) sockaddr(address netip.AddrPort) unix.Sockaddr {
	ip, port := address.Addr(), int(address.Port())
	if s.domain == unix.AF_INET && ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	zone, _ := strconv.ParseUint(ip.Zone(), 10, 32) // it is a number, or empty
	return &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: uint32(zone)}
}

// A rawAddress is a struct sockaddr, at least as long as its family.
type rawAddress []byte

func (a rawAddress) family() int { return int(binary.NativeEndian.Uint16(a)) }

// abstractName returns a Unix socket's abstract name, which begins with a NUL. It is empty for any other address.
func (a rawAddress) abstractName() string {
	if a.family() != unix.AF_UNIX || len(a) <= 2 || a[2] != 0 {
		return ""
	}
	return string(a[2:])
}

// internet reads an IPv4 or an IPv6 address. An IPv4 address that is mapped into IPv6 becomes an IPv4 address.
func (a rawAddress) internet() (netip.AddrPort, error) {
	const withoutZone = unix.SizeofSockaddrInet6 - 4
	var ip netip.Addr
	switch family := a.family(); {
	case family == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		ip = netip.AddrFrom4([4]byte(a[4:8]))
	case family == unix.AF_INET6 && len(a) >= withoutZone:
		ip = netip.AddrFrom16([16]byte(a[8:24])).Unmap()
		if len(a) >= unix.SizeofSockaddrInet6 && ip.IsLinkLocalUnicast() {
			ip = ip.WithZone(strconv.Itoa(int(binary.NativeEndian.Uint32(a[withoutZone:]))))
		}
	case family == unix.AF_INET || family == unix.AF_INET6:
		return netip.AddrPort{}, unix.EINVAL
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), nil
}
