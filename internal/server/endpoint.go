package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/listener"
)

// An endpoint is an address that the server answers HTTP on.
type endpoint struct {
	listener net.Listener
	// secure, if set, is the address that was asked for, with TLS. listener is then a
	// port on loopback, for this machine's callers: the certificate would not name it.
	secure net.Listener
	// forFunctions, if set, takes the connections that this machine's functions make to the address that was asked for.
	forFunctions net.Listener
	// isInternal is set if only functions call the endpoint.
	isInternal bool

	tls     *tls.Config
	limiter *listener.Limiter
	server  *http.Server
}

// listen binds an address, which the named flag sets, for at most so many connections.
func (c *Config) listen(flag, address string, connections int) (*endpoint, error) {
	e := &endpoint{limiter: listener.NewLimiter(connections)}
	e.server = &http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       e.baseContext,
		ErrorLog:          slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
	var err error
	if e.listener, err = e.bind(address); errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address with --%s", address, syscall.EADDRINUSE, flag)
	} else if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return e, nil
}

const anyLoopbackPort = "127.0.0.1:0"

func (e *endpoint) bind(address string) (net.Listener, error) {
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return e.limiter.Listen(tcp.(*net.TCPListener)), nil
}

// publicConnections is how many connections the router takes. Each can need two more descriptors, for an instance
// and a spool, and the other endpoints and the instances need theirs.
func (c *Config) publicConnections() int {
	return int(max(min(c.Limits.Connections.Max, descriptorLimit()/4), 1))
}

// otherConnections is how many each of the other endpoints takes, so that a full router keeps nobody from them.
func (c *Config) otherConnections() int {
	const least = 64
	return max(c.publicConnections()/4, least)
}

// protect puts the endpoint behind TLS, if there is a key pair. Its flags begin with a prefix.
func (e *endpoint) protect(pair KeyPair, prefix string, log *slog.Logger) (err error) {
	if e.tls, err = pair.config(prefix, log); e.tls == nil {
		return err
	}
	plain, err := e.bind(anyLoopbackPort)
	if err == nil {
		e.listener, e.secure = plain, tls.NewListener(e.listener, e.tls)
	}
	return err
}

// asked returns the listener at the address that was asked for.
func (e *endpoint) asked() net.Listener { return cmp.Or(e.secure, e.listener) }

// listenForFunctions opens forFunctions, with TLS if the address that was asked for has it.
func (e *endpoint) listenForFunctions() (err error) {
	if e.forFunctions, err = e.bind(anyLoopbackPort); err == nil && e.tls != nil {
		e.forFunctions = tls.NewListener(e.forFunctions, e.tls)
	}
	return err
}

// baseContext says whether a proxy can be in front of one of the endpoint's listeners.
func (e *endpoint) baseContext(l net.Listener) context.Context {
	if e.isInternal || l != e.asked() {
		return dispatch.Direct(context.Background())
	}
	return context.Background()
}

func (e *endpoint) listeners() []net.Listener {
	return slices.DeleteFunc([]net.Listener{e.listener, e.secure, e.forFunctions}, func(l net.Listener) bool { return l == nil })
}

func addressOf(l net.Listener) netip.AddrPort {
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// url is how this machine reaches the endpoint.
func (e *endpoint) url() string { return urlOf("http", e.listener) }

// secureURL is where the endpoint has TLS, or is empty.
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

// exposed reports whether other machines can reach the endpoint without TLS.
func (e *endpoint) exposed() bool { return !e.listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// serve answers requests until the endpoint is drained, or a listener fails.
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

// drain takes no more requests, and cuts off those still in flight when ctx ends.
func (e *endpoint) drain(ctx context.Context) {
	if e.server.Shutdown(ctx) != nil {
		_ = e.server.Close()
	}
}

func (e *endpoint) close() {
	for _, l := range e.listeners() {
		_ = l.Close()
	}
}
