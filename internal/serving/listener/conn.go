package listener

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// shortestField is the fewest bytes in which a client can send a field with a new name.
const shortestField = len("abc:\n")

var started = time.Now()

// tick returns the monotonic time, which is never 0.
func tick() int64 { return int64(time.Since(started)) + 1 }

// A conn is a client's connection. It knows whether the server is waiting for the client, and since when.
type conn struct {
	*net.TCPConn
	limiter *Limiter
	client  netip.Prefix
	// encrypted is set if the head's lines cannot be counted here.
	encrypted bool
	// greeted is set once the server has answered the TLS hello. Bytes that come before that are not fields.
	greeted bool

	// These are ticks, or 0 while the server does not wait in that way.
	headSince, readSince, writeSince atomic.Int64
	// expectsBody tells a read of the body from net/http's read that watches for a hang-up.
	expectsBody atomic.Bool

	// headBytes and headLines count what has come of an unfinished head.
	headBytes, headLines int
	// charged is the connection's part of the budget for heads.
	charged atomic.Int64
}

func (c *conn) waitingSince() int64 {
	var bodySince int64
	if c.expectsBody.Load() { // the read that watches for a hang-up can begin just before this is cleared
		bodySince = c.readSince.Load()
	}
	return cmp.Or(c.headSince.Load(), bodySince, c.writeSince.Load())
}

// awaitHead notes that the connection is between requests.
func (c *conn) awaitHead() {
	c.limiter.charge(c, 0)
	c.headBytes, c.headLines = 0, 0
	c.headSince.Store(tick())
}

func (c *conn) Read(p []byte) (int, error) {
	if c.headSince.Load() != 0 {
		return c.readHead(p)
	}
	if c.expectsBody.Load() {
		c.readSince.Store(tick())
		defer c.readSince.Store(0)
	}
	return c.TCPConn.Read(p)
}

// readHead checks what has come so far only when more is asked for. Until then, part of it may be the body.
func (c *conn) readHead(p []byte) (int, error) {
	fields := c.fieldsSoFar()
	if !c.encrypted && fields > MaxHeadFields+1 {
		_, _ = fmt.Fprintf(c, "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n%v\n", errHeadTooLarge)
		return 0, c.refuse()
	}
	if c.headBytes > 0 && !c.limiter.charge(c, int64(2*c.headBytes+fields*fieldCost)) {
		return 0, c.refuse()
	}
	n, err := c.TCPConn.Read(p)
	c.headBytes, c.headLines = c.headBytes+n, c.headLines+bytes.Count(p[:n], []byte("\n"))
	return n, err
}

// fieldsSoFar returns how many fields an unfinished head has. With TLS it returns the most that the head can have.
func (c *conn) fieldsSoFar() int {
	switch {
	case !c.encrypted:
		return c.headLines - 1
	case c.greeted:
		return c.headBytes / shortestField
	}
	return 0
}

// refuse gives the client a moment to read what it was sent. Closing at once, with data unread, would reset the connection.
func (c *conn) refuse() error {
	const linger = 500 * time.Millisecond
	_, _ = c.CloseWrite(), c.SetReadDeadline(time.Now().Add(linger))
	_, _ = io.Copy(io.Discard, c.TCPConn)
	_ = c.Close()
	return io.EOF
}

func (c *conn) Write(p []byte) (int, error) {
	if c.encrypted && !c.greeted {
		c.greeted, c.headBytes = true, 0
	}
	c.writeSince.Store(tick())
	defer c.writeSince.Store(0)
	return c.TCPConn.Write(p)
}

func (c *conn) Close() error {
	err := c.TCPConn.Close()
	c.limiter.charge(c, 0)
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.limiter.forgetLocked(c)
	return err
}
