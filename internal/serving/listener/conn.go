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

const (
	// minFieldBytes is used to estimate the largest number of header fields in a request head whose text cannot be read.
	// It allows three letters for a field's name, because there are too few shorter names to matter.
	minFieldBytes = len("abc:\n")
	// lingerTimeout is how long a refused connection stays open, so that the client can read the response.
	lingerTimeout = 500 * time.Millisecond
)

var processStart = time.Now()

// timestamp returns the monotonic time in nanoseconds. The result is never 0, so 0 can stand for no time.
func timestamp() int64 { return int64(time.Since(processStart)) + 1 }

// A conn is a client's connection. It records since when the server has been waiting for the client,
// and it applies the limits to a request's head while the head is still arriving.
type conn struct {
	*net.TCPConn
	limiter *Limiter
	client  netip.Prefix
	// isTLS is set if the connection uses TLS. This type then sees only encrypted bytes, and cannot count the head's lines.
	isTLS bool
	// hasSentServerHello is set once the server has answered the client's TLS hello. The bytes before that are not part of a head.
	hasSentServerHello bool

	// These are the timestamps at which the server began to wait for a request's head, for a read of the body, and for a write.
	// Each is 0 while the server is not waiting for that thing.
	headSince, readSince, writeSince atomic.Int64
	// expectsBody is set while part of a request's body has yet to be read. At other times, a read during a request is
	// the background read with which net/http detects a closed connection, and does not count as waiting for the client.
	expectsBody atomic.Bool

	// headBytes and headLines count how much of an unfinished head has arrived.
	headBytes, headLines int
	// chargedBytes is how much of maxHeadMemory the connection's current head uses.
	chargedBytes atomic.Int64
}

// waitingSince returns the timestamp at which the server began to wait for the client, or 0 if the server is not waiting.
func (c *conn) waitingSince() int64 {
	var bodySince int64
	// net/http's background read can begin just before expectsBody is cleared, so readSince may be set although the body is complete.
	if c.expectsBody.Load() {
		bodySince = c.readSince.Load()
	}
	return cmp.Or(c.headSince.Load(), bodySince, c.writeSince.Load())
}

// expectHead records that the server is now waiting for the next request's head. It releases the previous head's memory.
func (c *conn) expectHead() {
	c.limiter.releaseHeadMemory(c)
	c.headBytes = 0
	c.headLines = 0
	c.headSince.Store(timestamp())
}

func (c *conn) Read(p []byte) (int, error) {
	if c.headSince.Load() != 0 {
		return c.readHead(p)
	}
	if c.expectsBody.Load() {
		c.readSince.Store(timestamp())
		defer c.readSince.Store(0)
	}
	return c.TCPConn.Read(p)
}

// readHead reads more of a request's head. It first applies the limits to the bytes from earlier reads.
// It cannot check bytes as soon as they arrive, because they may include the body. Only a further read shows that they were all head.
func (c *conn) readHead(p []byte) (int, error) {
	fields := c.fieldsSoFar()
	// MaxHeadFields does not include the Host field.
	if !c.isTLS && fields > MaxHeadFields+1 {
		const responseHead = "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
		_, _ = fmt.Fprintf(c, responseHead+"%v\n", errHeadTooLarge)
		c.lingerAndClose()
		return 0, io.EOF
	}
	if c.headBytes > 0 {
		// The text is counted twice, to allow for the buffers in which net/http assembles it.
		memory := int64(2*c.headBytes + fields*fieldOverhead)
		if !c.limiter.chargeHeadMemory(c, memory) {
			c.lingerAndClose()
			return 0, io.EOF
		}
	}
	n, err := c.TCPConn.Read(p)
	c.headBytes += n
	c.headLines += bytes.Count(p[:n], []byte("\n"))
	return n, err
}

// fieldsSoFar returns how many fields of an unfinished head have arrived.
// With TLS the fields cannot be counted, so it returns how many fields could fit in the bytes that have arrived.
func (c *conn) fieldsSoFar() int {
	switch {
	case !c.isTLS:
		return c.headLines - 1 // the first line is the request line
	case c.hasSentServerHello:
		return c.headBytes / minFieldBytes
	}
	return 0
}

// lingerAndClose discards what the client sends for up to lingerTimeout, and then closes the connection.
// Closing at once, with data unread, would reset the connection, and the client might lose the response.
func (c *conn) lingerAndClose() {
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, c.TCPConn)
	_ = c.Close()
}

func (c *conn) Write(p []byte) (int, error) {
	if c.isTLS && !c.hasSentServerHello {
		c.hasSentServerHello = true
		c.headBytes = 0
	}
	c.writeSince.Store(timestamp())
	defer c.writeSince.Store(0)
	return c.TCPConn.Write(p)
}

func (c *conn) Close() error {
	err := c.TCPConn.Close()
	c.limiter.releaseHeadMemory(c)
	c.limiter.remove(c)
	return err
}
