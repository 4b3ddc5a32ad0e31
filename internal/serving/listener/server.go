// Package listener serves HTTP on TCP listeners, and limits the resources that clients can take up:
// open connections, and memory for request heads. A request's head is its request line and its header fields.
//
// A connection is served in one of three ways, and all three call the same handler:
//
//   - The fast path of package http1 serves plain HTTP/1.1 requests.
//   - net/http takes the connection over for good at the first request that is not plain.
//   - net/http serves HTTP/2, if the client chose that protocol in the TLS handshake.
//
// A request with a head of ordinary size takes no lock that other connections share.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/serving/http1"
)

const (
	// headTimeout is how long a client may take for its TLS handshake, to begin its first request, and to finish any request's head.
	headTimeout = 30 * time.Second
	// idleTimeout is how long a connection stays open between requests.
	idleTimeout = 2 * time.Minute
	// acceptRetryDelay is the pause after a failure to accept, which usually means that the process is out of file descriptors.
	acceptRetryDelay = 50 * time.Millisecond
)

// A Server serves HTTP on one listener. Set its fields before the call of Serve.
type Server struct {
	// Listener must return the connections of a listener from Limiter.Listen.
	Listener net.Listener
	Limiter  *Limiter
	// TLS is nil for a server without TLS. The server speaks HTTP/2 if NextProtos has "h2".
	TLS     *tls.Config
	Handler http.Handler
	// BaseContext is the parent of every request's context.
	BaseContext context.Context
	// HasFastPath must be set only if the handler works within the restrictions that package http1 describes.
	HasFastPath bool
	Log         *slog.Logger

	// accepting is held while Serve runs.
	accepting sync.Mutex
	// isKeepAliveDisabled is set once every connection is to be closed after its next response.
	isKeepAliveDisabled atomic.Bool
	// netHTTP1 is the server of net/http that takes over HTTP/1 connections.
	netHTTP1 *http.Server
}

// Serve accepts connections until the listener is closed. The connections stay open after it has returned.
func (s *Server) Serve() {
	s.accepting.Lock()
	defer s.accepting.Unlock()
	s.netHTTP1 = s.newHTTP1Server()
	for {
		accepted, err := s.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Log.Warn("cannot accept a connection", "address", s.Listener.Addr(), "error", err)
			retry.Sleep(s.BaseContext, acceptRetryDelay)
			continue
		}
		c := accepted.(*conn)
		c.markIdle()
		c.server.Store(s)
		go s.serveConn(c)
	}
}

// A session is a client's connection as HTTP sees it, which is after the decryption of TLS if there is any.
type session struct {
	net.Conn
	tcp *conn
	// tlsState is nil if the connection has no TLS.
	tlsState *tls.ConnectionState
}

func (s *Server) serveConn(c *conn) {
	client := session{Conn: c, tcp: c}
	if s.TLS != nil {
		var err error
		if client, err = s.handshake(c); err != nil {
			s.Log.Debug("a TLS handshake failed", "client", c.RemoteAddr(), "error", err)
			_ = c.Close()
			return
		}
	}
	switch {
	case client.tlsState != nil && client.tlsState.NegotiatedProtocol == "h2":
		s.serveHTTP2(client)
	case s.HasFastPath:
		s.serveFastPath(client)
	default:
		serveOne(s.netHTTP1, newHTTP1Session(client, nil))
	}
}

// serveFastPath serves a connection's plain requests. At the first other request, it hands the connection over to net/http.
func (s *Server) serveFastPath(client session) {
	defer s.closeAfterPanic(client)
	fast := http1.NewConn(s.BaseContext, client.Conn, client.tlsState)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handleHTTP1(client.tcp, w, r) })
	for timeout := headTimeout; ; timeout = idleTimeout {
		_ = client.SetReadDeadline(time.Now().Add(timeout))
		canReuse, err := fast.ServeNext(handler)
		if errors.Is(err, http1.ErrNotPlain) {
			serveOne(s.netHTTP1, newHTTP1Session(client, fast.Buffered()))
			return
		}
		if !canReuse {
			_ = client.Close()
			return
		}
		client.tcp.markIdle()
	}
}

// closeAfterPanic must be deferred. As in net/http, a handler's panic ends only its own connection.
func (s *Server) closeAfterPanic(client session) {
	cause := recover()
	if cause == nil {
		return
	}
	if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
		s.Log.Error("a request's handler panicked", "client", client.RemoteAddr(), "cause", cause, "stack", string(debug.Stack()))
	}
	_ = client.Close()
}

// handleHTTP1 passes an HTTP/1 request to the handler, from either path.
func (s *Server) handleHTTP1(c *conn, w http.ResponseWriter, r *http.Request) {
	c.idleSince.Store(0)
	hasBody := r.ContentLength != 0
	c.expectsData.Store(hasBody)
	if r.ContentLength < 0 && r.Trailer == nil {
		r.Trailer = http.Header{} // net/http puts the trailers in the original request, so the copy below must share its map
	}
	if hasBody {
		// Replace the body in a copy of the request, because net/http inspects the type of the original request's body.
		r = r.WithContext(r.Context())
		r.Body = trackedBody{ReadCloser: r.Body, conn: c}
	}
	s.serve(c, w, r)
}

// A trackedBody is an HTTP/1 request's body that clears its connection's expectsData when the body ends or fails.
type trackedBody struct {
	io.ReadCloser
	conn *conn
}

func (b trackedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.conn.expectsData.Store(false)
	}
	return n, err
}
