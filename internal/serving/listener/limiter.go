package listener

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/serving/socket"
)

// evictionSampleSize is how many connections are compared to choose a connection to close.
const evictionSampleSize = 32

// A Limiter limits the connections of one or more servers, and the memory of their requests' heads.
// An HTTP/2 connection counts once for each of its open streams, and at least once.
//
// When connections or memory run short, the limiter closes the connections that have waited longest for their clients.
// Stalled clients therefore cannot lock other clients out. If the limiter is full and no connection is waiting,
// it closes one connection of a client that has many.
type Limiter struct {
	maxConns int64
	// openConns is the count that maxConns limits.
	openConns atomic.Int64
	// headMemory is the sum of all reservations, in bytes.
	headMemory atomic.Int64

	mu      sync.Mutex
	conns   map[*conn]struct{}
	clients map[netip.Prefix]*clientNetwork
}

// A clientNetwork is a client that has open connections. See [ClientNetwork].
type clientNetwork struct {
	prefix netip.Prefix
	// openConns is the client's share of the limiter's openConns.
	openConns atomic.Int64
}

// NewLimiter returns a limiter that allows maxConns open connections.
func NewLimiter(maxConns int) *Limiter {
	return &Limiter{maxConns: int64(maxConns), conns: map[*conn]struct{}{}, clients: map[netip.Prefix]*clientNetwork{}}
}

// Listen wraps a TCP listener, so that its connections count against the limit.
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
		network := ClientNetwork(tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr())
		if l.limiter.makeRoomFor(network) {
			return l.limiter.add(tcp, network), nil
		}
		_ = tcp.Close()
	}
}

// ClientNetwork identifies a client by its IPv4 address, or by its IPv6 /64 network.
// A whole IPv6 network counts as one client because one machine can use every address in the network.
func ClientNetwork(address netip.Addr) netip.Prefix {
	const networkBits = 64
	address = address.Unmap()
	network, _ := address.Prefix(min(address.BitLen(), networkBits)) // this cannot fail, since the length fits the address
	return network
}

// add registers a new connection.
func (l *Limiter) add(tcp *net.TCPConn, network netip.Prefix) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clients[network] == nil {
		l.clients[network] = &clientNetwork{prefix: network}
	}
	c := &conn{TCPConn: tcp, socket: socket.New(tcp), limiter: l, client: l.clients[network]}
	l.conns[c] = struct{}{}
	l.count(c, 1)
	return c
}

// remove unregisters a connection that counts as weight connections.
func (l *Limiter) remove(c *conn, weight int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, c)
	l.count(c, -weight)
	if c.client.openConns.Load() == 0 {
		delete(l.clients, c.client.prefix)
	}
}

// count changes how many connections c counts as.
func (l *Limiter) count(c *conn, change int64) {
	l.openConns.Add(change)
	c.client.openConns.Add(change)
}

// makeRoomFor reports whether a client may open one more connection. If the limiter is full, it first closes another connection.
func (l *Limiter) makeRoomFor(network netip.Prefix) bool {
	if l.openConns.Load() < l.maxConns {
		return true
	}
	victim := l.findLongestWaiting(func(*conn) bool { return true })
	if victim == nil {
		victim = l.findConnOfLargerClient(network)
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
// It returns nil unless that client has over twice as many connections as the client at network would have with one more.
func (l *Limiter) findConnOfLargerClient(network netip.Prefix) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ownConns int64
	if own := l.clients[network]; own != nil {
		ownConns = own.openConns.Load()
	}
	var found *conn
	threshold := 2 * (ownConns + 1)
	compared := 0
	for c := range l.conns { // a map's random order makes this a random sample
		if count := c.client.openConns.Load(); count > threshold {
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

func (l *Limiter) allConns() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.conns))
}

// CloseAll closes every open connection, including those that a handler has hijacked.
func (l *Limiter) CloseAll() {
	for _, c := range l.allConns() {
		_ = c.Close()
	}
}
