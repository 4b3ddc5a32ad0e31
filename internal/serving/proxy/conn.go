package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/http1"
	"github.com/stokefn/stoke/internal/serving/socket"
)

// maxHeaderBytes limits the size of the headers in a function's response.
const maxHeaderBytes = 1 << 20

var errHeadersTooLong = errors.New("the response's headers are over 1 MiB")

// A conn is an HTTP/1.1 connection to an instance. The request's own goroutine reads and writes it.
// http.Transport is not used, because it adds two goroutines per connection, and cannot report for certain whether a failed request was sent.
type conn struct {
	net.Conn
	// socket reads and writes the connection.
	socket *socket.Socket
	// limitedReader limits how much can be read while a response's headers arrive. reader is a buffer on top of limitedReader.
	limitedReader io.LimitedReader
	reader        *bufio.Reader
	responses     http1.ResponseReader
}

// connect returns the slot's idle connection if it is still open, and otherwise a new connection. It sets the connection's deadline.
func (p *Proxy) connect(ctx context.Context, slot *dispatch.Slot, deadline func() time.Time) (*conn, error) {
	if idle, ok := slot.IdleConn.(*conn); ok {
		_ = idle.SetDeadline(deadline())
		// This must be known before a request is written, because a request that may have reached the function cannot be retried.
		if idle.reader.Buffered() == 0 && idle.socket.IsOpenAndIdle() {
			return idle, nil
		}
		idle.close()
	}
	c, err := p.dial(ctx, slot)
	if err == nil {
		_ = c.SetDeadline(deadline())
	}
	return c, err
}

// dial opens a new connection to the slot's instance. It does not stop if the caller hangs up, because a failed dial counts against the instance.
func (p *Proxy) dial(ctx context.Context, slot *dispatch.Slot) (*conn, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.DialTimeout)
	defer cancel()
	address := slot.Address()
	if slot.Unlinked {
		// Without a link to the pool, the dispatcher would not know if the instance had exited and its address had been reused.
		if err := p.ConfirmAddress(ctx, slot.Instance(), address); err != nil {
			return nil, err
		}
	}
	raw, err := new(net.Dialer).DialContext(ctx, address.Network, address.Addr)
	// A Unix socket whose backlog is full fails at once with EAGAIN, whereas a TCP connection would wait.
	for errors.Is(err, syscall.EAGAIN) {
		time.Sleep(5 * time.Millisecond)
		raw, err = new(net.Dialer).DialContext(ctx, address.Network, address.Addr)
	}
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw, socket: socket.New(raw)}
	c.limitedReader.R = c.socket
	c.reader = bufio.NewReader(&c.limitedReader)
	return c, nil
}

// localErrors are the errors that mean that this process or its machine has run out of a resource, or forbids the connection.
var localErrors = []error{
	syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC, syscall.EADDRNOTAVAIL, syscall.EADDRINUSE,
	syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EPERM, syscall.EACCES,
}

// isLocalError reports whether a failure to connect was caused by this process or its machine, and not by the instance.
func isLocalError(err error) bool {
	return slices.ContainsFunc(localErrors, func(local error) bool { return errors.Is(err, local) })
}

// isStillListening reports whether the slot's instance accepts a new connection and keeps that connection open for a moment.
// It distinguishes a function that dropped one connection from an instance that is exiting.
// An exiting instance may still accept a connection, but closes the connection at once.
func (p *Proxy) isStillListening(ctx context.Context, slot *dispatch.Slot) bool {
	c, err := p.dial(ctx, slot)
	if err != nil {
		return isLocalError(err)
	}
	defer c.close()
	_ = c.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	_, err = c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// readResponse reads the status and the headers of a response. It skips informational (1xx) responses, except 101 Switching Protocols.
// The response is valid until the next call.
func (c *conn) readResponse(r *http.Request) (*http.Response, error) {
	c.limitedReader.N = maxHeaderBytes
	for {
		resp, err := c.responses.Read(c.reader, r)
		if err != nil && c.limitedReader.N <= 0 {
			return nil, errHeadersTooLong
		}
		if err != nil {
			return nil, err
		}
		if resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			c.limitedReader.N = math.MaxInt64
			return resp, nil
		}
	}
}

// closeWrite closes the sending half of the connection, so that the instance reads an end of file.
func (c *conn) closeWrite() {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func (c *conn) close() { _ = c.Close() }
