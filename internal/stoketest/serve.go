package stoketest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

// Serve runs an HTTP handler at an IP address of this machine until the test ends, and returns its URL.
// httptest.NewServer would listen only on loopback, which pods cannot reach.
func Serve(tb testing.TB, address string, handler http.HandlerFunc) string {
	tb.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	Must(tb, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	tb.Cleanup(server.Close)
	return server.URL
}
