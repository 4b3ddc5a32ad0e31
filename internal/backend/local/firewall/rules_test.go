package firewall_test

import (
	"net/netip"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/firewall"
)

// network is a machine at 10.0.0.5, which is also named db.test. These tests open no socket.
var network = firewall.Network{
	OwnAddresses: []netip.Addr{netip.MustParseAddr("10.0.0.5"), netip.MustParseAddr("2001:db8::5")},
	Resolve: func(host string) []netip.Addr {
		if host == "db.test" {
			host = "10.0.0.5"
		}
		return []netip.Addr{netip.MustParseAddr(host)}
	},
}

func TestRulesAllow(t *testing.T) {
	allowOnly := func(service v1.LocalService) firewall.Rules {
		return firewall.Rules{Services: []v1.LocalService{service}}
	}
	tests := map[string]struct {
		rules            firewall.Rules
		allowed, refused []string
	}{
		"by default": {
			allowed: []string{"10.0.0.6:5432", "93.184.216.34:443", "[2001:db8::6]:80", "127.0.0.53:53", "169.254.169.254:53"},
			refused: []string{
				"127.0.0.1:5432", "127.8.9.10:80", "[::1]:80", "0.0.0.0:80", "[::]:80", "[::ffff:127.0.0.1]:80",
				"10.0.0.5:22", "[::ffff:10.0.0.5]:22", "[2001:db8::5]:22",
				"169.254.169.254:80", "[::ffff:169.254.169.254]:80", "[fe80::1%2]:80", "[fd00:ec2::254]:80", "100.100.100.200:80",
				"224.0.0.251:5353", "255.255.255.255:67",
			},
		},
		"a port": {
			rules:   allowOnly("80"),
			allowed: []string{"127.0.0.1:80", "[::1]:80", "10.0.0.5:80"},
			refused: []string{"127.0.0.1:81", "169.254.169.254:80"},
		},
		"a loopback address": {
			rules:   allowOnly("127.0.0.1:80"),
			allowed: []string{"127.0.0.1:80", "[::1]:80", "0.0.0.0:80"},
			refused: []string{"127.0.0.2:80", "10.0.0.5:80", "127.0.0.1:81"},
		},
		"a name": {
			rules:   allowOnly("DB.test:5432"),
			allowed: []string{"10.0.0.5:5432"},
			refused: []string{"127.0.0.1:5432"},
		},
		"a link-local address": {
			rules:   allowOnly("169.254.169.254:80"),
			allowed: []string{"169.254.169.254:80"},
			refused: []string{"169.254.169.253:80", "127.0.0.1:80"},
		},
		"all": {rules: firewall.Rules{AllowAll: true}, allowed: []string{"127.0.0.1:5432", "169.254.169.254:80"}},
	}
	for name, test := range tests {
		for want, addresses := range map[bool][]string{true: test.allowed, false: test.refused} {
			for _, address := range addresses {
				if got := test.rules.Allows(netip.MustParseAddrPort(address), network); got != want {
					t.Errorf("%s: %s is allowed: %t", name, address, got)
				}
			}
		}
	}
}

func TestRulesRedirectOnlyWhatWouldReachTheListener(t *testing.T) {
	target := netip.MustParseAddrPort("127.0.0.1:40000")
	tests := []struct {
		listener, to string
		want         bool
	}{
		{"127.0.0.1:8888", "127.0.0.1:8888", true},
		{"127.0.0.1:8888", "[::1]:8888", true},
		{"127.0.0.1:8888", "127.0.0.1:8889", false},
		{"[::]:443", "10.0.0.5:443", true},
		{"[::]:443", "127.3.3.3:443", true},
		{"[::]:443", "10.0.0.6:443", false},
		{"10.0.0.5:443", "127.0.0.1:443", false},
	}
	for _, test := range tests {
		redirect := firewall.Redirect{From: netip.MustParseAddrPort(test.listener), To: target}
		rules := firewall.Rules{Redirects: []firewall.Redirect{redirect}}
		got, redirected := rules.Redirected(netip.MustParseAddrPort(test.to), network)
		if redirected != test.want || (got == target) != test.want {
			t.Errorf("with a listener at %s, a connection to %s goes to %s", test.listener, test.to, got)
		}
	}
}
