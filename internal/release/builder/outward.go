package builder

import (
	"errors"
	"net"
	"net/http"
	"slices"

	"github.com/stokefn/stoke/internal/auth/outward"
)

var errInward = errors.New("a namespace's token cannot have the server fetch from its own or a link-local address; upload the code instead")

// outwardDownloader is for those who may not borrow the server's place in the network.
var outwardDownloader = &http.Client{Transport: outwardOnly{transport(nil, outward.Control(errInward))}}

type outwardOnly struct{ direct http.RoundTripper }

func (o outwardOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if proxy, err := http.ProxyFromEnvironment(req); proxy == nil || err != nil {
		return o.direct.RoundTrip(req)
	}
	// The proxy makes the connection. A name that only it can look up is left to it.
	addresses, _ := net.DefaultResolver.LookupNetIP(req.Context(), "ip", req.URL.Hostname())
	if slices.ContainsFunc(addresses, outward.IsInward) {
		return nil, errInward
	}
	return downloader.Transport.RoundTrip(req)
}
