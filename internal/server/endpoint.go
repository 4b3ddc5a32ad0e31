package server

import (
	"context"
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
	server   *http.Server
}

// listen binds an address, which the named flag sets.
func listen(flag, address string, log *slog.Logger) (*endpoint, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address with --%s", address, syscall.EADDRINUSE, flag)
	} else if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return &endpoint{listener, &http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ConnContext:       dispatch.ConnContext,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}, nil
}

// url is how this machine reaches the endpoint.
func (e *endpoint) url() string {
	address := *e.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

// serve answers requests until the endpoint is drained.
func (e *endpoint) serve() error {
	if err := e.server.Serve(e.listener); !errors.Is(err, http.ErrServerClosed) {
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

func (e *endpoint) close() { _ = e.listener.Close() }
