package builder

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
)

var errInward = errors.New("a namespace's token cannot have the server fetch from its own or a link-local address; upload the code instead")

// outwardDownloader is for those who may not borrow the server's place in the network.
// It checks the address that it connects to, so no redirect or name gets around it.
var outwardDownloader = &http.Client{Transport: outward{transport(nil, func(_, address string, _ syscall.RawConn) error {
	ip, err := netip.ParseAddrPort(address)
	if err == nil && isInward(ip.Addr()) {
		return errInward
	}
	return err
})}}

type outward struct{ direct http.RoundTripper }

func (o outward) RoundTrip(req *http.Request) (*http.Response, error) {
	if proxy, err := http.ProxyFromEnvironment(req); proxy == nil || err != nil {
		return o.direct.RoundTrip(req)
	}
	// The proxy makes the connection. A name that only it can look up is left to it.
	addresses, _ := net.DefaultResolver.LookupNetIP(req.Context(), "ip", req.URL.Hostname())
	if slices.ContainsFunc(addresses, isInward) {
		return nil, errInward
	}
	return downloader.Transport.RoundTrip(req)
}

// metadata are the clouds' services that are not at a link-local address.
var metadata = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}

func isInward(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	own, err := net.InterfaceAddrs()
	return err != nil || !ip.IsGlobalUnicast() || slices.Contains(metadata, ip) || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr().Unmap() == ip
	})
}
