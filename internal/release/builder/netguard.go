package builder

import (
	"errors"
	"net"
	"net/http"
	"slices"

	"github.com/stokefn/stoke/internal/auth/netguard"
)

var errInternalAddress = errors.New("a namespace's token cannot have the server fetch from its own or a link-local address; upload the code instead")

// guardedClient downloads the archives of packages that were written with a token limited to one namespace.
// It refuses internal addresses, so that such a token cannot reach services that only the server can reach.
var guardedClient = &http.Client{Transport: guardedTransport{direct: newTransport(nil, netguard.RefuseInternal(errInternalAddress))}}

// A guardedTransport refuses requests to internal addresses, whether or not they go through a proxy.
type guardedTransport struct {
	direct http.RoundTripper // Used when there is no proxy. It checks each address as it connects.
}

func (t guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if proxy, err := http.ProxyFromEnvironment(req); proxy == nil || err != nil {
		return t.direct.RoundTrip(req)
	}
	// The proxy connects to the host, so the host's addresses must be checked beforehand.
	// A failed lookup is not an error, because only the proxy may be able to resolve the name.
	addresses, _ := net.DefaultResolver.LookupNetIP(req.Context(), "ip", req.URL.Hostname())
	if slices.ContainsFunc(addresses, netguard.IsInternal) {
		return nil, errInternalAddress
	}
	return unrestrictedClient.Transport.RoundTrip(req)
}
