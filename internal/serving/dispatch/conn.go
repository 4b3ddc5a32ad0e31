package dispatch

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
)

// maxHeaderBytes bounds the headers of a function's response.
const maxHeaderBytes = 1 << 20

var errHeadersTooLong = errors.New("the response's headers are over 1 MiB")

// A conn is an HTTP/1.1 connection to an instance. The request's own goroutine
// drives it. http.Transport would add two more, and could not say for certain
// whether a failed request had been sent.
type conn struct {
	net.Conn
	budget    io.LimitedReader
	in        *bufio.Reader
	idleSince time.Time
}

// connect returns the slot's idle connection if it is still open, or a new one.
func (s slot) connect(ctx context.Context, opts *Options) (*conn, error) {
	if s.conn != nil {
		if s.conn.in.Buffered() == 0 && isQuiet(s.conn.Conn) {
			return s.conn, nil
		}
		s.conn.close()
	}
	return s.dial(ctx, opts)
}

func (s slot) dial(ctx context.Context, opts *Options) (*conn, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), opts.DialTimeout)
	defer cancel()
	address := s.loan.Address
	if s.cutOff {
		if err := opts.Confirm(ctx, s.loan.Instance, address); err != nil {
			return nil, err
		}
	}
	raw, err := new(net.Dialer).DialContext(ctx, address.Network, address.Addr)
	for errors.Is(err, syscall.EAGAIN) { // a Unix socket with a full backlog refuses, where TCP would wait
		time.Sleep(5 * time.Millisecond)
		raw, err = new(net.Dialer).DialContext(ctx, address.Network, address.Addr)
	}
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw, budget: io.LimitedReader{R: raw}}
	c.in = bufio.NewReader(&c.budget)
	return c, nil
}

// ownFaults are the errors that say this process or its machine lacks something, or forbids a connection.
var ownFaults = []error{
	syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC, syscall.EADDRNOTAVAIL, syscall.EADDRINUSE,
	syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EPERM, syscall.EACCES,
}

// isOwnFault reports whether a failure to connect says nothing about the instance.
func isOwnFault(err error) bool {
	return slices.ContainsFunc(ownFaults, func(own error) bool { return errors.Is(err, own) })
}

// stillListens tells a function that dropped a connection from an instance that
// is dying, whose slot must not go to the next request. A dying one may accept
// a connection, but does not keep it.
func (s slot) stillListens(ctx context.Context, opts *Options) bool {
	c, err := s.dial(ctx, opts)
	if err != nil {
		return isOwnFault(err)
	}
	defer c.close()
	_ = c.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	_, err = c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// readResponse reads the headers of the final response, or of a switch of protocols.
func (c *conn) readResponse(r *http.Request) (*http.Response, error) {
	c.budget.N = maxHeaderBytes
	for {
		resp, err := http.ReadResponse(c.in, r)
		if err != nil && c.budget.N <= 0 {
			return nil, errHeadersTooLong
		} else if err != nil {
			return nil, err
		}
		if resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			c.budget.N = math.MaxInt64
			return resp, nil
		}
	}
}

// closeWrite tells the instance that no more of the request will come.
func (c *conn) closeWrite() {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func (c *conn) close() { _ = c.Close() }
