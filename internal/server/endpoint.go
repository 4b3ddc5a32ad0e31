package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/stokefn/stoke/internal/dispatch"
)

// An endpoint is an address that the server answers HTTP on.
type endpoint struct {
	listener net.Listener
	// secure, if set, is the address that was asked for, with TLS. listener is then a
	// port on loopback, for this machine's callers: the certificate would not name it.
	secure net.Listener
	server *http.Server
}

// listen binds an address, which the named flag sets.
func listen(flag, address string, log *slog.Logger) (*endpoint, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address with --%s", address, syscall.EADDRINUSE, flag)
	} else if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return &endpoint{listener: listener, server: &http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ConnContext:       dispatch.ConnContext,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}, nil
}

// protect puts the endpoint behind TLS, if there is a key pair. Its flags begin with a prefix.
func (e *endpoint) protect(pair KeyPair, prefix string, log *slog.Logger) error {
	config, err := pair.config(prefix, log)
	if config == nil {
		return err
	}
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		e.listener, e.secure = plain, tls.NewListener(e.listener, config)
	}
	return err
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

func urlOf(scheme string, listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return scheme + "://" + address.String()
}

// exposed reports whether other machines can reach the endpoint without TLS.
func (e *endpoint) exposed() bool { return !e.listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// serve answers requests until the endpoint is drained, or a listener fails.
func (e *endpoint) serve() error {
	ended := make(chan error, 2)
	for _, listener := range []net.Listener{e.listener, e.secure} {
		if listener != nil {
			go func() { ended <- e.server.Serve(listener) }()
		}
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
	if _ = e.listener.Close(); e.secure != nil {
		_ = e.secure.Close()
	}
}
