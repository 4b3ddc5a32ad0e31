package peer

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"
)

// Transport returns one for requests to the server that a [Key.Client] names.
func Transport(config *tls.Config) *http.Transport {
	return &http.Transport{DialTLSContext: (&tls.Dialer{NetDialer: &net.Dialer{Timeout: 2 * time.Second}, Config: config}).DialContext}
}

// NeverArrived reports whether a request failed before it had a connection, and so can be sent again without being doubled.
func NeverArrived(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
