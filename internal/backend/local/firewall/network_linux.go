package firewall

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/auth/netguard"
)

const (
	// ownAddressesMaxAge is how long the cached list of the machine's addresses is used before it is read again.
	ownAddressesMaxAge = 250 * time.Millisecond
	resolveTimeout     = 2 * time.Second
)

// ownAddresses caches the addresses of the machine's network interfaces, for the firewalls of all sandboxes.
var ownAddresses struct {
	sync.Mutex
	list   []netip.Addr
	readAt time.Time
}

// currentNetwork returns a [Network] that describes this machine.
func currentNetwork() (Network, error) {
	ownAddresses.Lock()
	defer ownAddresses.Unlock()
	if time.Since(ownAddresses.readAt) > ownAddressesMaxAge {
		list, err := netguard.OwnAddresses()
		if err != nil {
			return Network{}, err
		}
		ownAddresses.list = list
		ownAddresses.readAt = time.Now()
	}
	return Network{OwnAddresses: ownAddresses.list, Resolve: resolveHost}, nil
}

// resolveHost returns the IP addresses of a host. If the lookup fails it returns none, so a rule for that host allows nothing.
func resolveHost(host string) []netip.Addr {
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	return addresses
}
