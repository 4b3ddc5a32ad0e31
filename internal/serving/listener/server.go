package listener

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"github.com/stokefn/stoke/internal/failure"
)

// These limit the size of one request's head, and the number of its header fields.
const (
	MaxHeadBytes  = 64 << 10
	MaxHeadFields = 500
)

const (
	// fieldOverhead is roughly how many bytes net/http allocates for a header field, in addition to the field's text.
	fieldOverhead = 128
	// freeHeadMemory is how many bytes a complete head may use without a charge against maxHeadMemory.
	// The limit on connections bounds the total of this uncharged memory.
	freeHeadMemory = 16 << 10
)

var errHeadTooLarge = failure.HeadersTooLarge.New(
	"the request's URL and headers are too large; the limits are %d KiB and %d header fields", MaxHeadBytes>>10, MaxHeadFields)

// connKey is the context key for a request's *conn.
type connKey struct{}

// Configure sets a server's connection hooks and wraps its handler, so that the server applies the limits.
// Set the server's Handler before the call. The server must serve only listeners that come from [Limiter.Listen].
func (l *Limiter) Configure(server *http.Server) {
	server.MaxHeaderBytes = MaxHeadBytes
	server.ConnContext = func(ctx context.Context, accepted net.Conn) context.Context {
		c := unwrapConn(accepted)
		_, c.isTLS = accepted.(*tls.Conn)
		c.expectHead()
		return context.WithValue(ctx, connKey{}, c)
	}
	server.ConnState = func(accepted net.Conn, state http.ConnState) {
		switch state {
		case http.StateIdle:
			unwrapConn(accepted).expectHead()
		case http.StateActive:
			// net/http has read the head, so the server is no longer waiting for it.
			unwrapConn(accepted).headSince.Store(0)
		}
	}
	server.Handler = l.wrapHandler(server.Handler)
}

// wrapHandler returns a handler that refuses a request whose head is over the limits, and passes any other request to next.
func (l *Limiter) wrapHandler(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		hasBody := r.ContentLength != 0
		c.expectsBody.Store(hasBody)
		if refusal := l.checkHead(c, r); refusal != nil {
			w.Header().Set("Connection", "close")
			refusal.Write(w, false)
			return
		}
		if hasBody {
			// Replace the body in a copy of the request, because net/http inspects the type of the original request's body.
			r = r.WithContext(r.Context())
			r.Body = trackedBody{ReadCloser: r.Body, conn: c}
		}
		next.ServeHTTP(w, r)
	}
}

// unwrapConn returns the limiter's connection that underlies an accepted connection, with or without TLS.
func unwrapConn(accepted net.Conn) *conn {
	if secure, ok := accepted.(*tls.Conn); ok {
		accepted = secure.NetConn()
	}
	return accepted.(*conn)
}

// checkHead returns a failure if a complete head is too large, or if the server has no memory left for the head.
func (l *Limiter) checkHead(c *conn, r *http.Request) *failure.Error {
	size := len(r.RequestURI) + len(r.Host)
	fields := 0
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
			fields++
		}
	}
	if size > MaxHeadBytes || fields > MaxHeadFields {
		return errHeadTooLarge
	}
	memory := int64(size + fields*fieldOverhead)
	if !l.chargeHeadMemory(c, max(memory-freeHeadMemory, 0)) {
		return failure.Overloaded.New("the server holds too many requests with large headers")
	}
	return nil
}

// A trackedBody is a request's body that clears its connection's expectsBody when the body ends or fails.
type trackedBody struct {
	io.ReadCloser
	conn *conn
}

func (b trackedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.conn.expectsBody.Store(false)
	}
	return n, err
}
