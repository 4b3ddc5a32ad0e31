package firewall

import (
	"net/netip"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/netguard"
)

// dnsPort is allowed at every address. A machine's DNS resolver often has a loopback or link-local address,
// and that address can change at any time.
const dnsPort = 53

// Rules list the addresses on this machine and its link that a sandbox may reach.
// A sandbox can always reach other machines, DNS, and the ports that it has bound itself.
type Rules struct {
	// AllowAll allows every address.
	AllowAll bool
	// Services are the local services that are allowed.
	Services []v1.LocalService
	// Redirects send TCP connections that are meant for one listener on this machine to a different listener.
	Redirects []Redirect
}

// A Redirect connects a sandbox to the address To when it asks for the listener at the address From.
type Redirect struct{ From, To netip.AddrPort }

// A Network holds the facts about this machine that [Rules] depend on.
type Network struct {
	// OwnAddresses are the addresses of the machine's network interfaces.
	OwnAddresses []netip.Addr
	// Resolve returns the IP addresses of a host, which is either a name or an IP address.
	Resolve func(host string) []netip.Addr
}

// Allows reports whether a sandbox may connect or send to an address.
func (r Rules) Allows(to netip.AddrPort, network Network) bool {
	location := netguard.LocationOf(to.Addr(), network.OwnAddresses)
	// Port 0 is safe, because nothing can listen on it. The C library connects to port 0 when it sorts a name's addresses.
	isAlwaysOpenPort := to.Port() == dnsPort || to.Port() == 0
	if r.AllowAll || location == netguard.Remote || isAlwaysOpenPort {
		return true
	}
	return slices.ContainsFunc(r.Services, func(service v1.LocalService) bool {
		host, port, err := service.Split()
		if err != nil || port != to.Port() {
			return false
		}
		if host == "" {
			return location == netguard.Local
		}
		return slices.ContainsFunc(network.Resolve(host), func(ip netip.Addr) bool { return isSameHost(ip, to.Addr()) })
	})
}

// Redirected returns the address to which a TCP connection is redirected, and reports whether any redirect applies.
func (r Rules) Redirected(to netip.AddrPort, network Network) (netip.AddrPort, bool) {
	if netguard.LocationOf(to.Addr(), network.OwnAddresses) != netguard.Local {
		return to, false
	}
	for _, redirect := range r.Redirects {
		listenerIP := redirect.From.Addr()
		reachesListenerIP := listenerIP.IsUnspecified() || isSameHost(listenerIP, to.Addr())
		if reachesListenerIP && redirect.From.Port() == to.Port() {
			return redirect.To, true
		}
	}
	return to, false
}

// isSameHost reports whether two addresses are equal. It treats all the addresses that "localhost" can mean as equal.
func isSameHost(a, b netip.Addr) bool {
	a = a.Unmap().WithZone("")
	b = b.Unmap().WithZone("")
	isLocalhost := func(ip netip.Addr) bool { return ip.IsUnspecified() || ip == loopbackFor(ip) }
	return a == b || (isLocalhost(a) && isLocalhost(b))
}
