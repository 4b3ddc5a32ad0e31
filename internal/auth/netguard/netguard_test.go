package netguard

import (
	"net"
	"net/netip"
	"testing"
)

// This test only classifies addresses. It opens no connection.
func TestInternalAddresses(t *testing.T) {
	cases := map[string]bool{
		"127.0.0.9": true, "::1": true, "::ffff:127.0.0.1": true, "0.0.0.0": true, "::": true, "169.254.1.1": true, "fe80::1%eth0": true,
		"203.0.113.7": false, "2001:db8::7": false,
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range own {
		cases[address.(*net.IPNet).IP.String()] = true
	}
	for address, want := range cases {
		if IsInternal(netip.MustParseAddr(address)) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}
