package firewall

import (
	"net/netip"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/outward"
)

// dnsPort is always open. A machine's resolver is often on loopback or link-local, and can change at any time.
const dnsPort = 53

// Rules say what a sandbox may reach, beside other machines, DNS and its own ports.
type Rules struct {
	// All opens every address.
	All      bool
	Services []v1.LocalService
	// Redirects send TCP connections that are meant for one listener of this machine to another.
	Redirects []Redirect
}

// A Redirect is the address of a listener, and the address that a sandbox is connected to in its place.
type Redirect struct{ From, To netip.AddrPort }

// A Network is what the rules need to know of the machine.
type Network struct {
	// Own are the addresses of the machine's interfaces.
	Own []netip.Addr
	// Resolve returns the addresses that a host name or an address stands for.
	Resolve func(host string) []netip.Addr
}

// Allows reports whether a sandbox may send to an address.
func (r Rules) Allows(to netip.AddrPort, network Network) bool {
	place := outward.PlaceOf(to.Addr(), network.Own)
	// Nothing can listen on port 0. The C library connects to it to sort the addresses of a name.
	if r.All || place == outward.Elsewhere || to.Port() == dnsPort || to.Port() == 0 {
		return true
	}
	return slices.ContainsFunc(r.Services, func(service v1.LocalService) bool {
		host, port, err := service.Split()
		switch {
		case err != nil || port != to.Port():
			return false
		case host == "":
			return place == outward.ThisMachine
		}
		return slices.ContainsFunc(network.Resolve(host), func(ip netip.Addr) bool { return sameHost(ip, to.Addr()) })
	})
}

// Redirected returns the address that a TCP connection goes to in place of the given one, if there is such an address.
func (r Rules) Redirected(to netip.AddrPort, network Network) (netip.AddrPort, bool) {
	if outward.PlaceOf(to.Addr(), network.Own) != outward.ThisMachine {
		return to, false
	}
	for _, redirect := range r.Redirects {
		listener := redirect.From.Addr()
		if redirect.From.Port() == to.Port() && (listener.IsUnspecified() || sameHost(listener, to.Addr())) {
			return redirect.To, true
		}
	}
	return to, false
}

// sameHost compares two addresses. It treats all the addresses that "localhost" can mean as equal.
func sameHost(a, b netip.Addr) bool {
	a, b = a.Unmap().WithZone(""), b.Unmap().WithZone("")
	isLocalhost := func(ip netip.Addr) bool { return ip.IsUnspecified() || ip == loopbackLike(ip) }
	return a == b || (isLocalhost(a) && isLocalhost(b))
}
