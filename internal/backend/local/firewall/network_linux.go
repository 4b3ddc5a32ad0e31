package firewall

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/auth/outward"
)

const (
	// ownAddressesLife is how long the list of the machine's addresses is used before it is read again.
	ownAddressesLife = 250 * time.Millisecond
	resolveTimeout   = 2 * time.Second
)

var ownAddresses struct {
	sync.Mutex
	list   []netip.Addr
	readAt time.Time
}

// currentNetwork describes this machine.
func currentNetwork() (Network, error) {
	ownAddresses.Lock()
	defer ownAddresses.Unlock()
	if time.Since(ownAddresses.readAt) > ownAddressesLife {
		list, err := outward.OwnAddresses()
		if err != nil {
			return Network{}, err
		}
		ownAddresses.list, ownAddresses.readAt = list, time.Now()
	}
	return Network{Own: ownAddresses.list, Resolve: resolve}, nil
}

func resolve(host string) []netip.Addr {
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a name that does not resolve allows nothing
	return addresses
}
