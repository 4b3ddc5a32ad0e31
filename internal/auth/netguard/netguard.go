// Package netguard classifies an IP address as local to this machine, link-local or remote.
// Functions and users with limited tokens may connect only to remote addresses.
package netguard

import (
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// A Location is where an address leads, as seen from this machine.
type Location int

// The locations that an address can have.
const (
	// Remote covers the ordinary unicast addresses of other machines, private ranges included.
	Remote Location = iota
	// Local covers loopback, the unspecified address, and the addresses of this machine's network interfaces.
	Local
	// LinkLocal covers link-local, multicast and broadcast addresses, and the metadata services of cloud providers.
	LinkLocal
)

// metadataAddresses lists the cloud metadata services that are outside the link-local ranges.
var metadataAddresses = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}

// LocationOf classifies ip. The argument own lists this machine's addresses, as [OwnAddresses] returns them.
func LocationOf(ip netip.Addr, own []netip.Addr) Location {
	ip = ip.Unmap().WithZone("")
	switch {
	case ip.IsLoopback(), ip.IsUnspecified(), slices.Contains(own, ip):
		return Local
	case !ip.IsGlobalUnicast(), slices.Contains(metadataAddresses, ip):
		return LinkLocal
	}
	return Remote
}

// OwnAddresses returns the addresses of this machine's network interfaces.
func OwnAddresses() ([]netip.Addr, error) {
	interfaces, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

// IsInternal reports whether ip is [Local] or [LinkLocal].
// If this machine's addresses cannot be listed, every address counts as internal.
func IsInternal(ip netip.Addr) bool {
	own, err := OwnAddresses()
	return err != nil || LocationOf(ip, own) != Remote
}

// RefuseInternal returns a function for net.Dialer.Control that fails with refusal if the address is internal.
// The function sees the resolved IP address of each connection, so a redirect or a DNS name cannot get around it.
func RefuseInternal(refusal error) func(network, address string, _ syscall.RawConn) error {
	return func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		if IsInternal(target.Addr()) {
			return refusal
		}
		return nil
	}
}
