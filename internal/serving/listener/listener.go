// Package listener bounds what clients can make an HTTP server hold: connections, and the memory of requests' heads.
//
// When either runs short, the connections that have waited longest for their clients are closed. So clients that
// stall cannot keep others out. If no connection is waiting, a client that has many connections loses one.
// A request with an ordinary head takes no lock here.
package listener

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/failure"
)

// A request's head may have this many bytes and fields.
const (
	MaxHeadBytes  = 64 << 10
	MaxHeadFields = 500
)

const (
	// fieldCost is about what net/http allocates for a header field, beside its text.
	fieldCost = 128
	// ordinaryHead is the memory that any request's head may have. The limit on connections bounds that.
	ordinaryHead = 16 << 10
	// headBudget is the memory that larger and unfinished heads have together.
	headBudget = 32 << 20
	// evictionSample is how many waiting connections are compared to choose the one to close.
	evictionSample = 32
)

// A Limiter bounds the connections of one server.
type Limiter struct {
	most      int
	headBytes atomic.Int64

	mu    sync.Mutex
	conns map[*conn]struct{}
	// perClient counts the connections of each client.
	perClient map[netip.Prefix]int
}

// NewLimiter returns a limiter that allows so many connections.
func NewLimiter(most int) *Limiter {
	return &Limiter{most: most, conns: map[*conn]struct{}{}, perClient: map[netip.Prefix]int{}}
}

// Listen returns a listener whose connections count against the limit. TLS goes on top of that.
func (l *Limiter) Listen(tcp *net.TCPListener) net.Listener { return &limited{tcp, l} }

type limited struct {
	*net.TCPListener
	limiter *Limiter
}

func (l *limited) Accept() (net.Conn, error) {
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

// clientOf returns a connection's IPv4 address, or its IPv6 network. One machine can use every address of such a network.
func clientOf(tcp *net.TCPConn) netip.Prefix {
	const networkBits = 64
	address := tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	client, _ := address.Prefix(min(address.BitLen(), networkBits)) // the length is valid
	return client
}

// admit counts a new connection, if there is room or room can be made.
func (l *Limiter) admit(c *conn) bool {
	l.mu.Lock()
	isFull := len(l.conns) >= l.most
	l.mu.Unlock()
	if isFull && !l.evict(func(*conn) bool { return true }) && !l.evictFromLargerClient(c.client) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = struct{}{}
	l.perClient[c.client]++
	return true
}

func (l *Limiter) forgetLocked(c *conn) {
	if _, isCounted := l.conns[c]; !isCounted {
		return
	}
	delete(l.conns, c)
	l.perClient[c.client]--
	if l.perClient[c.client] == 0 {
		delete(l.perClient, c.client)
	}
}

// evictFromLargerClient closes a connection of a client that has over twice as many as a newcomer would have.
// It reports whether it found such a client.
func (l *Limiter) evictFromLargerClient(newcomer netip.Prefix) bool {
	var victim *conn
	compared := 0
	l.mu.Lock()
	most := 2 * (l.perClient[newcomer] + 1)
	for c := range l.conns { // in random order
		if l.perClient[c.client] > most {
			victim, most = c, l.perClient[c.client]
		}
		if compared++; compared == evictionSample {
			break
		}
	}
	l.mu.Unlock()
	if victim != nil {
		_ = victim.Close()
	}
	return victim != nil
}

// evict closes an eligible connection that has waited long for its client, and reports whether it found one.
func (l *Limiter) evict(eligible func(*conn) bool) bool {
	var oldest *conn
	var oldestSince int64
	compared := 0
	l.mu.Lock()
	for c := range l.conns { // in random order
		since := c.waitingSince()
		if since == 0 || !eligible(c) {
			continue
		}
		if oldest == nil || since < oldestSince {
			oldest, oldestSince = c, since
		}
		if compared++; compared == evictionSample {
			break
		}
	}
	l.mu.Unlock()
	if oldest != nil {
		_ = oldest.Close()
	}
	return oldest != nil
}

// charge sets the memory that a connection's head has. It reports whether the budget allows that.
func (l *Limiter) charge(c *conn, cost int64) bool {
	if cost == 0 && c.charged.Load() == 0 {
		return true
	}
	l.headBytes.Add(cost - c.charged.Swap(cost))
	for cost > 0 && l.headBytes.Load() > headBudget {
		if !l.evict(func(other *conn) bool { return other != c && other.charged.Load() > 0 }) {
			l.charge(c, 0)
			return false
		}
	}
	return true
}

type connKey struct{}

// Configure has a server keep to the limits. The server must have its handler, and serve only the limiter's listeners.
func (l *Limiter) Configure(server *http.Server) {
	server.MaxHeaderBytes = MaxHeadBytes
	server.ConnContext = func(ctx context.Context, accepted net.Conn) context.Context {
		c := connOf(accepted)
		_, c.encrypted = accepted.(*tls.Conn)
		c.awaitHead()
		return context.WithValue(ctx, connKey{}, c)
	}
	server.ConnState = func(accepted net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			connOf(accepted).awaitHead()
		}
		if state == http.StateActive { // net/http has read the head
			connOf(accepted).headSince.Store(0)
		}
	}
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		c.expectsBody.Store(r.ContentLength != 0)
		if refusal := l.checkHead(c, r); refusal != nil {
			w.Header().Set("Connection", "close")
			refusal.Write(w, false)
			return
		}
		if r.ContentLength != 0 {
			r = r.WithContext(r.Context()) // a copy, since net/http goes by the type of the original's body
			r.Body = body{r.Body, c}
		}
		handler.ServeHTTP(w, r)
	})
}

func connOf(accepted net.Conn) *conn {
	if secure, ok := accepted.(*tls.Conn); ok {
		accepted = secure.NetConn()
	}
	return accepted.(*conn)
}

// checkHead applies the limits to a head that is complete.
func (l *Limiter) checkHead(c *conn, r *http.Request) *failure.Error {
	size, fields := len(r.RequestURI)+len(r.Host), 0
	for name, values := range r.Header {
		for _, value := range values {
			size, fields = size+len(name)+len(": \r\n")+len(value), fields+1
		}
	}
	switch cost := int64(size + fields*fieldCost); {
	case size > MaxHeadBytes || fields > MaxHeadFields:
		return errHeadTooLarge
	case !l.charge(c, max(cost-ordinaryHead, 0)):
		return failure.Overloaded.New("the server holds too many requests with large headers")
	}
	return nil
}

var errHeadTooLarge = failure.HeadTooLarge.New("a request's head may have %d KiB and %d fields", MaxHeadBytes>>10, MaxHeadFields)

// A body tells its connection when the client has sent all of it.
type body struct {
	io.ReadCloser
	conn *conn
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.conn.expectsBody.Store(false)
	}
	return n, err
}
