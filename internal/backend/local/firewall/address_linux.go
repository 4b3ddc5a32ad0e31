package firewall

import (
	"encoding/binary"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// familySize is the size in bytes of the address family, which is the first field of every struct sockaddr.
const familySize = 2

// A rawAddress holds the bytes of a struct sockaddr. It has at least familySize bytes.
type rawAddress []byte

func (a rawAddress) family() int { return int(binary.NativeEndian.Uint16(a)) }

// abstractName returns a Unix socket's abstract name, including the NUL that begins it.
// It returns an empty string for any other kind of address.
func (a rawAddress) abstractName() string {
	if a.family() != unix.AF_UNIX || len(a) <= familySize || a[familySize] != 0 {
		return ""
	}
	return string(a[familySize:])
}

// parseInternet parses an IPv4 or IPv6 address. It returns an IPv4-mapped IPv6 address as an IPv4 address.
func (a rawAddress) parseInternet() (netip.AddrPort, error) {
	switch a.family() {
	case unix.AF_INET:
		return a.parseIPv4()
	case unix.AF_INET6:
		return a.parseIPv6()
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
}

// parseIPv4 parses a struct sockaddr_in.
func (a rawAddress) parseIPv4() (netip.AddrPort, error) {
	if len(a) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}, unix.EINVAL
	}
	ip := netip.AddrFrom4([4]byte(a[4:8]))
	return netip.AddrPortFrom(ip, a.port()), nil
}

// parseIPv6 parses a struct sockaddr_in6. The struct's last field is the zone, which the kernel lets a caller omit.
func (a rawAddress) parseIPv6() (netip.AddrPort, error) {
	const zoneOffset = unix.SizeofSockaddrInet6 - 4
	if len(a) < zoneOffset {
		return netip.AddrPort{}, unix.EINVAL
	}
	ip := netip.AddrFrom16([16]byte(a[8:24])).Unmap()
	hasZone := len(a) >= unix.SizeofSockaddrInet6
	if hasZone && ip.IsLinkLocalUnicast() {
		zone := binary.NativeEndian.Uint32(a[zoneOffset:])
		ip = ip.WithZone(strconv.Itoa(int(zone)))
	}
	return netip.AddrPortFrom(ip, a.port()), nil
}

// port returns the port of an IPv4 or IPv6 address.
func (a rawAddress) port() uint16 { return binary.BigEndian.Uint16(a[familySize:]) }
