package listener

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stokefn/stoke/internal/serving/socket"
)

const (
	// lingerTimeout is how long a refused connection stays open, so that the client can read the response.
	lingerTimeout = 500 * time.Millisecond
	// minStall is how long a read or a write during a request must last before it counts as waiting for the client.
	minStall = 250 * time.Millisecond
)

var processStart = time.Now()

// timestamp returns the monotonic time in nanoseconds. The result is never 0, so 0 can stand for no time.
func timestamp() int64 { return int64(time.Since(processStart)) + 1 }

// A conn is a client's TCP connection. It records what it uses of its limiter's resources,
// and since when the server has been waiting for the client.
type conn struct {
	*net.TCPConn
	// socket reads and writes the TCP connection.
	socket  *socket.Socket
	limiter *Limiter
	client  *clientNetwork
	// server is the server that serves the connection. It is nil before that, and after a handler has hijacked the connection.
	server atomic.Pointer[Server]
	// http2Server is the server of net/http that serves the connection, if the connection speaks HTTP/2.
	http2Server atomic.Pointer[http.Server]

	// These are timestamps, and each is 0 while the server is not waiting for that thing.
	// idleSince is for the head of a request, while no request is in progress. readSince and writeSince are for a read and a write.
	idleSince, readSince, writeSince atomic.Int64
	// streamsWaitingSince is set while every open HTTP/2 stream waits for the client.
	streamsWaitingSince atomic.Int64
	// expectsData is set while the client owes the rest of something that it has begun: an HTTP/1 body, or an HTTP/2 head.
	// At other times, a read during a request only detects a closed connection, and does not count as waiting for the client.
	expectsData atomic.Bool
	// hasReadWhileIdle is set if anything has arrived since the connection became idle.
	hasReadWhileIdle atomic.Bool
	// openEndedResponses counts the responses in progress whose length is unknown.
	openEndedResponses atomic.Int64

	mu       sync.Mutex
	isClosed bool
	// streams counts the open HTTP/2 streams. waitingStreams counts those that are in a read or a write.
	streams, waitingStreams int64
	// headMemory is the sum of the connection's reservations. It changes only under mu.
	headMemory atomic.Int64
}

// waitingSince returns the timestamp at which the server began to wait for the client, or 0 if the server is not waiting.
func (c *conn) waitingSince() int64 {
	var dataSince int64
	// A read that detects a closed connection can begin just before expectsData is cleared, so readSince may be set although nothing is owed.
	if c.expectsData.Load() {
		dataSince = c.readSince.Load()
	}
	stalledSince := cmp.Or(dataSince, c.writeSince.Load(), c.streamsWaitingSince.Load())
	if timestamp()-stalledSince < int64(minStall) {
		stalledSince = 0
	}
	return cmp.Or(c.idleSince.Load(), stalledSince)
}

// markIdle records that no request is in progress, and that the server waits for the next one.
func (c *conn) markIdle() {
	c.expectsData.Store(false)
	c.hasReadWhileIdle.Store(false)
	c.idleSince.Store(timestamp())
}

func (c *conn) Read(p []byte) (int, error) {
	if c.expectsData.Load() {
		c.readSince.Store(timestamp())
		defer c.readSince.Store(0)
	}
	n, err := c.socket.Read(p)
	if n > 0 {
		c.hasReadWhileIdle.Store(true)
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	c.writeSince.Store(timestamp())
	defer c.writeSince.Store(0)
	return c.socket.Write(p)
}

// addHeadMemory changes the sum of the connection's reservations. It does nothing once the connection is closed.
func (c *conn) addHeadMemory(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isClosed {
		c.headMemory.Add(bytes)
		c.limiter.headMemory.Add(bytes)
	}
}

// lingerAndClose discards what the client sends for up to lingerTimeout, and then closes the connection.
// Closing at once, with data unread, would reset the connection, and the client might lose the response.
func (c *conn) lingerAndClose() {
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, c.TCPConn)
	_ = c.Close()
}

// Close closes the connection, and gives back all that it uses of its limiter's resources.
func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return net.ErrClosed
	}
	c.isClosed = true
	c.limiter.headMemory.Add(-c.headMemory.Swap(0))
	c.limiter.remove(c, max(c.streams, 1))
	return c.TCPConn.Close()
}

// isOpen reports whether the connection has yet to be closed.
func (c *conn) isOpen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.isClosed
}
