// Package outward keeps those who may not borrow the server's place in the network
// from having it connect to itself, or to a cloud's metadata service.
package outward

import (
	"net"
	"net/netip"
	"slices"
	"syscall"
)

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

// metadata are the clouds' services that are not at a link-local address.
var metadata = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}

// IsInward reports whether an address is this machine's, or one that only it should reach.
func IsInward(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	own, err := net.InterfaceAddrs()
	return err != nil || !ip.IsGlobalUnicast() || slices.Contains(metadata, ip) || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr().Unmap() == ip
	})
}
