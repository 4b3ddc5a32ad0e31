// Package outward classifies an address as this machine's, link-local or remote.
// Functions and users with limited tokens may connect only to remote addresses.
package outward

import (
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// A Place is where an address leads, as seen from this machine.
type Place int

// The places.
const (
	// Elsewhere is any other machine that is reached by an ordinary address.
	Elsewhere Place = iota
	// ThisMachine is loopback, and the addresses of this machine's interfaces.
	ThisMachine
	// Link is link-local, multicast and broadcast addresses, and the clouds' metadata services.
	Link
)

// metadata are the clouds' services that are not at a link-local address.
var metadata = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}

// PlaceOf says where an address leads, given this machine's own addresses.
func PlaceOf(ip netip.Addr, own []netip.Addr) Place {
	ip = ip.Unmap().WithZone("")
	switch {
	case ip.IsLoopback(), ip.IsUnspecified(), slices.Contains(own, ip):
		return ThisMachine
	case !ip.IsGlobalUnicast(), slices.Contains(metadata, ip):
		return Link
	}
	return Elsewhere
}

// OwnAddresses lists the addresses of this machine's interfaces.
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

// IsInward reports whether an address is this machine's, or one that only it should reach.
func IsInward(ip netip.Addr) bool {
	own, err := OwnAddresses()
	return err != nil || PlaceOf(ip, own) != Elsewhere
}

// Control returns a net.Dialer's Control that refuses inward addresses with an error.
// It checks the address that is connected to, so no redirect or name gets around it.
func Control(refusal error) func(network, address string, _ syscall.RawConn) error {
	return func(_, address string, _ syscall.RawConn) error {
		ip, err := netip.ParseAddrPort(address)
		if err == nil && IsInward(ip.Addr()) {
			return refusal
		}
		return err
	}
}
