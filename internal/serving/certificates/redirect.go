package certificates

import (
	"fmt"
	"net"
	"net/http"
	"strings"
)

// RedirectHandler returns the handler for a port without TLS. It answers the authority's challenges, and redirects every other request to HTTPS.
// httpsPort is empty for the default port.
func (s *Set) RedirectHandler(httpsPort string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.acme != nil && s.acme.issuer.HandleHTTPChallenge(w, r) {
			return
		}
		host := hostName(r.Host)
		if host == "" {
			http.Error(w, "This server needs HTTPS, and a Host header.", http.StatusBadRequest)
			return
		}
		authority := strings.TrimSuffix(net.JoinHostPort(host, httpsPort), ":")
		// With this status, a client repeats the method and the body.
		w.Header().Set("Location", fmt.Sprint("https://", authority, r.URL.RequestURI()))
		w.WriteHeader(http.StatusPermanentRedirect)
	})
}
