package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/stokefn/stoke/internal/serving/listener"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	// idleGrace is how long a connection must stay idle before a drain closes it, if another server will take over the sockets.
	// A client that is busy sends its next request sooner, and is told in the response to open a new connection.
	idleGrace = time.Second
)

// An endpoint is the ports at which one HTTP handler is served. The ports share one limit on connections.
type endpoint struct {
	config *Config
	stops  *stopStack
	// flag is the name of the flag that gives the endpoint's address.
	flag    string
	limiter *listener.Limiter
	// main is at the configured address.
	main *port
	// cleartext is the port for callers on this machine. It is main unless main has TLS, whose certificate is not valid for a loopback address.
	cleartext *port
	// loopback holds the ports other than main, which only this machine can reach.
	loopback []*port
}

// A port serves HTTP on one socket. It is a [service].
type port struct {
	listener.Server
	// drainGrace is how long drain lets a connection stay idle. It is 0 unless another server will take over the socket.
	drainGrace time.Duration
}

// listen opens an endpoint, which the stack will close.
func (c *Config) listen(stops *stopStack, flag, address string, maxConnections int) (*endpoint, error) {
	e := &endpoint{config: c, stops: stops, flag: flag, limiter: listener.NewLimiter(maxConnections)}
	stops.add(e.limiter.CloseAll)
	var err error
	e.main, err = e.openPort(flag, address)
	e.cleartext = e.main
	return e, err
}

// openPort opens a port that counts against the endpoint's limit. The name identifies its socket across a reload, and in errors.
func (e *endpoint) openPort(name, address string) (*port, error) {
	tcp, err := e.config.sockets.Listen(name, address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address with --%s", address, syscall.EADDRINUSE, name)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("cannot listen on %s: %w; use Stoke's systemd unit, or choose a port above 1023 with --%s", address, syscall.EACCES, name)
	case err != nil:
		return nil, fmt.Errorf("--%s: %w", name, err)
	}
	p := &port{Server: listener.Server{
		Listener:    e.limiter.Listen(tcp),
		Limiter:     e.limiter,
		BaseContext: context.Background(),
		Log:         e.config.Log,
	}}
	e.stops.add(func() { _ = p.Listener.Close() })
	return p, nil
}

// addLoopbackPort adds a port that only this machine can reach. No trusted proxy is in front of such a port.
func (e *endpoint) addLoopbackPort(purpose string) (*port, error) {
	p, err := e.openPort(e.flag+"/"+purpose, anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	p.BaseContext = proxy.WithDirectClients(p.BaseContext)
	e.loopback = append(e.loopback, p)
	return p, nil
}

// enableTLS serves the configured address with TLS, and adds a port without TLS for callers on this machine.
func (e *endpoint) enableTLS(config *tls.Config) (err error) {
	e.main.TLS = config
	e.cleartext, err = e.addLoopbackPort("cleartext")
	return err
}

// ports returns the ports at which the endpoint's handler is served.
func (e *endpoint) ports() []*port { return append([]*port{e.main}, e.loopback...) }

func (e *endpoint) setHandler(handler http.Handler) {
	for _, p := range e.ports() {
		p.Handler = handler
	}
}

// secureURL returns the endpoint's HTTPS URL, or "" if it has no TLS.
func (e *endpoint) secureURL() string {
	if e.main.TLS == nil {
		return ""
	}
	return e.main.url()
}

func (p *port) address() netip.AddrPort {
	address := p.Listener.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// url returns the URL at which callers on this machine reach the port.
func (p *port) url() string {
	address := p.address()
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), address.Port())
	}
	if p.TLS != nil {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// isExposed reports whether other machines can reach the port.
func (p *port) isExposed() bool { return !p.address().Addr().IsLoopback() }

func (p *port) serve() error {
	p.Serve()
	return nil
}

func (p *port) awaitCurrentWork(ctx context.Context, skipsStreams bool) {
	p.drainGrace = idleGrace // a client that connects meanwhile is about to send its request
	p.AwaitRequests(ctx, idleGrace, skipsStreams)
}

func (p *port) drain(ctx context.Context) {
	p.StopAccepting()
	p.Drain(ctx, p.drainGrace)
}

// asServices returns ports as a list of services.
func asServices(ports ...*port) []service {
	services := make([]service, len(ports))
	for i, p := range ports {
		services[i] = p
	}
	return services
}
