// Package listener limits the resources that clients can take up in an HTTP server: open connections, and memory for request heads.
// A request's head is its request line and its header fields.
//
// When connections or memory run short, the limiter closes the connections that have waited longest for their clients.
// Stalled clients therefore cannot lock other clients out. If the server is full and no connection is waiting,
// the limiter closes one connection of a client that has many.
//
// A request with a head of ordinary size takes no lock in this package.
package listener

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

const (
	// maxHeadMemory limits the memory of all unfinished heads and all large heads together, in bytes.
	maxHeadMemory = 32 << 20
	// evictionSampleSize is how many connections are compared to choose a connection to close.
	evictionSampleSize = 32
)

// A Limiter limits the connections of one server, and the memory of their requests' heads.
type Limiter struct {
	maxConns int
	// headMemory is the sum of the chargedBytes of all connections.
	headMemory atomic.Int64

	mu    sync.Mutex
	conns map[*conn]struct{}
	// connsPerClient counts the open connections of each client.
	connsPerClient map[netip.Prefix]int
}

// NewLimiter returns a limiter that allows maxConns open connections.
func NewLimiter(maxConns int) *Limiter {
	return &Limiter{
		maxConns:       maxConns,
		conns:          map[*conn]struct{}{},
		connsPerClient: map[netip.Prefix]int{},
	}
}

// Listen wraps a TCP listener, so that its connections count against the limit. To serve TLS, wrap the result in a TLS listener.
func (l *Limiter) Listen(tcp *net.TCPListener) net.Listener {
	return &limitedListener{TCPListener: tcp, limiter: l}
}

// A limitedListener returns only the connections that its limiter admits, and closes the other connections.
type limitedListener struct {
	*net.TCPListener
	limiter *Limiter
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		c := &conn{TCPConn: tcp, limiter: l.limiter, client: clientOf(tcp)}
		if l.limiter.admit(c) {
			return c, nil
		}
		_ = tcp.Close()
	}
}

// clientOf identifies a connection's client by its IPv4 address, or by its IPv6 /64 network.
// A whole IPv6 network counts as one client because one machine can use every address in the network.
func clientOf(tcp *net.TCPConn) netip.Prefix {
	const networkBits = 64
	address := tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	client, _ := address.Prefix(min(address.BitLen(), networkBits)) // this cannot fail, since the length fits the address
	return client
}

// admit registers a new connection. If the server is full, it first closes another connection.
// It reports false if the server is full and no connection may be closed.
func (l *Limiter) admit(c *conn) bool {
	l.mu.Lock()
	isFull := len(l.conns) >= l.maxConns
	l.mu.Unlock()
	if isFull && !l.makeRoomFor(c.client) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = struct{}{}
	l.connsPerClient[c.client]++
	return true
}

// remove unregisters a connection. It does nothing if the connection has been removed already.
func (l *Limiter) remove(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, isRegistered := l.conns[c]; !isRegistered {
		return
	}
	delete(l.conns, c)
	l.connsPerClient[c.client]--
	if l.connsPerClient[c.client] == 0 {
		delete(l.connsPerClient, c.client)
	}
}

// makeRoomFor closes one connection to make room for a client's new connection. It reports whether it closed a connection.
func (l *Limiter) makeRoomFor(client netip.Prefix) bool {
	victim := l.findLongestWaiting(func(*conn) bool { return true })
	if victim == nil {
		victim = l.findConnOfLargerClient(client)
	}
	if victim == nil {
		return false
	}
	_ = victim.Close()
	return true
}

// findLongestWaiting samples the eligible connections on which the server is waiting for the client,
// and returns the connection that has waited longest. It returns nil if no eligible connection is waiting.
func (l *Limiter) findLongestWaiting(isEligible func(*conn) bool) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	var oldest *conn
	var oldestSince int64
	compared := 0
	for c := range l.conns { // a map's random order makes this a random sample
		since := c.waitingSince()
		if since == 0 || !isEligible(c) {
			continue
		}
		if oldest == nil || since < oldestSince {
			oldest = c
			oldestSince = since
		}
		compared++
		if compared == evictionSampleSize {
			break
		}
	}
	return oldest
}

// findConnOfLargerClient samples the open connections, and returns the connection whose client has the most connections.
// It returns nil unless that client has over twice as many connections as newClient would have with its new connection.
func (l *Limiter) findConnOfLargerClient(newClient netip.Prefix) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found *conn
	threshold := 2 * (l.connsPerClient[newClient] + 1)
	compared := 0
	for c := range l.conns { // a map's random order makes this a random sample
		if count := l.connsPerClient[c.client]; count > threshold {
			found = c
			threshold = count
		}
		compared++
		if compared == evictionSampleSize {
			break
		}
	}
	return found
}

// chargeHeadMemory sets how many bytes of maxHeadMemory a connection's head uses. While the total is over the limit,
// it closes other waiting connections that use head memory. If that is not enough, it releases the charge and reports false.
func (l *Limiter) chargeHeadMemory(c *conn, bytes int64) bool {
	if bytes == 0 {
		l.releaseHeadMemory(c)
		return true
	}
	previous := c.chargedBytes.Swap(bytes)
	l.headMemory.Add(bytes - previous)
	for l.headMemory.Load() > maxHeadMemory {
		victim := l.findLongestWaiting(func(other *conn) bool { return other != c && other.chargedBytes.Load() > 0 })
		if victim == nil {
			l.releaseHeadMemory(c)
			return false
		}
		_ = victim.Close()
	}
	return true
}

// releaseHeadMemory gives back the memory that was charged for a connection's head.
func (l *Limiter) releaseHeadMemory(c *conn) {
	// Most heads are charged nothing. The check keeps their requests from writing to the counter that all connections share.
	if c.chargedBytes.Load() != 0 {
		l.headMemory.Add(-c.chargedBytes.Swap(0))
	}
}
