// Package listenertest runs a [listener.Server] in a test.
package listenertest

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/serving/listener"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Start serves a handler on a loopback port, with the fast path, until the test ends. config is nil for a server without TLS.
func Start(tb testing.TB, maxConns int, config *tls.Config, handler http.HandlerFunc) *listener.Server {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	stoketest.Must(tb, err)
	limiter := listener.NewLimiter(maxConns)
	server := &listener.Server{
		Listener:    limiter.Listen(tcp),
		Limiter:     limiter,
		TLS:         config,
		Handler:     handler,
		BaseContext: context.Background(),
		HasFastPath: true,
		Log:         stoketest.DiscardLogger,
	}
	go server.Serve()
	tb.Cleanup(func() {
		server.StopAccepting()
		limiter.CloseAll()
	})
	return server
}
