package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/serving/listener"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

const anyLoopbackPort = "127.0.0.1:0"

// An endpoint is an HTTP server and its listeners. It is a [service].
type endpoint struct {
	// plain listens without TLS, at the configured address. If the endpoint has TLS, secure listens at that address,
	// and plain listens on a loopback port for callers on this machine, which the certificate would not be valid for.
	plain, secure net.Listener
	// forFunctions, if set, gets the connections that sandboxed functions make to the configured address.
	forFunctions net.Listener
	// isInternal is set if only functions call the endpoint.
	isInternal bool

	tls     *tls.Config
	limiter *listener.Limiter
	server  *http.Server
}

func newEndpoint(address string, maxConnections int, log *slog.Logger) (*endpoint, error) {
	e := &endpoint{limiter: listener.NewLimiter(maxConnections)}
	e.server = &http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       e.baseContext,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	var err error
	e.plain, err = e.bind(address)
	return e, err
}

func (e *endpoint) bind(address string) (net.Listener, error) {
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return e.limiter.Listen(tcp.(*net.TCPListener)), nil
}

// enableTLS serves the configured address with TLS. It does nothing if the key pair is empty.
// flagPrefix is what the names of the pair's flags begin with, for errors.
func (e *endpoint) enableTLS(pair KeyPair, flagPrefix string, log *slog.Logger) error {
	config, err := pair.tlsConfig(flagPrefix, log)
	if config == nil {
		return err
	}
	loopback, err := e.bind(anyLoopbackPort)
	if err != nil {
		return err
	}
	e.tls = config
	e.secure = tls.NewListener(e.plain, config)
	e.plain = loopback
	return nil
}

// configured returns the listener at the configured address.
func (e *endpoint) configured() net.Listener { return cmp.Or(e.secure, e.plain) }

// listenForFunctions opens forFunctions. It has TLS if the configured address does.
func (e *endpoint) listenForFunctions() error {
	loopback, err := e.bind(anyLoopbackPort)
	if err != nil {
		return err
	}
	e.forFunctions = loopback
	if e.tls != nil {
		e.forFunctions = tls.NewListener(loopback, e.tls)
	}
	return nil
}

// baseContext marks the requests of every listener that cannot have a trusted proxy in front of it.
func (e *endpoint) baseContext(l net.Listener) context.Context {
	if e.isInternal || l != e.configured() {
		return proxy.WithDirectClients(context.Background())
	}
	return context.Background()
}

func (e *endpoint) listeners() []net.Listener {
	all := []net.Listener{e.plain, e.secure, e.forFunctions}
	return slices.DeleteFunc(all, func(l net.Listener) bool { return l == nil })
}

func addressOf(l net.Listener) netip.AddrPort {
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// plainURL returns the URL at which callers on this machine reach the endpoint without TLS.
func (e *endpoint) plainURL() string { return urlOf("http", e.plain) }

// secureURL returns the endpoint's HTTPS URL, or "" if it has no TLS.
func (e *endpoint) secureURL() string {
	if e.secure == nil {
		return ""
	}
	return urlOf("https", e.secure)
}

func urlOf(scheme string, l net.Listener) string {
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return scheme + "://" + address.String()
}

// isExposedWithoutTLS reports whether other machines can reach the endpoint without TLS.
func (e *endpoint) isExposedWithoutTLS() bool { return !e.plain.Addr().(*net.TCPAddr).IP.IsLoopback() }

func (e *endpoint) serve() error {
	e.limiter.Configure(e.server)
	ended := make(chan error, len(e.listeners()))
	for _, l := range e.listeners() {
		go func() { ended <- e.server.Serve(l) }()
	}
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// drain closes the connections of the requests that are still in flight when ctx ends.
func (e *endpoint) drain(ctx context.Context) {
	if err := e.server.Shutdown(ctx); err != nil {
		_ = e.server.Close()
	}
}

func (e *endpoint) close() {
	for _, l := range e.listeners() {
		_ = l.Close()
	}
}
