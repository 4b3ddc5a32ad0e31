package listener

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/retry"
)

const (
	// drainPollInterval is how often a drain looks at the connections that are left.
	drainPollInterval = 5 * time.Millisecond
	// goAwayGrace is how long an HTTP/2 client has to close a connection that has no streams, after it has been told to.
	goAwayGrace = time.Second
	// arrivingGraceFactor multiplies the grace of an idle connection on which a TLS handshake or a head has begun to arrive.
	arrivingGraceFactor = 3
)

// DisableKeepAlive makes the server close each connection after its next response, and say so in that response.
// Unlike closing an idle connection, this cannot fail a request that the client is just sending.
func (s *Server) DisableKeepAlive() { s.isKeepAliveDisabled.Store(true) }

// StopAccepting closes the listener, and waits until Serve has returned. Serve need not have been called yet.
func (s *Server) StopAccepting() {
	_ = s.Listener.Close()
	s.accepting.Lock()
	defer s.accepting.Unlock()
}

// Drain disables keep-alive, and waits until the connections that are open at the call have closed. The server may still be accepting.
// It closes a connection that stays idle for idleGrace, and closes all that are left when ctx ends.
// It ignores connections that a handler has hijacked, such as WebSockets.
func (s *Server) Drain(ctx context.Context, idleGrace time.Duration) {
	s.DisableKeepAlive()
	began := timestamp()
	isFinished := func(c *conn) bool { return c.server.Load() != s || !c.isOpen() }
	remaining := slices.DeleteFunc(s.Limiter.allConns(), isFinished)
	for _, c := range remaining {
		c.sendGoAway()
	}
	for len(remaining) > 0 {
		for _, c := range remaining {
			if ctx.Err() != nil || c.hasStayedIdle(began, idleGrace) {
				_ = c.Close()
			}
		}
		retry.Sleep(ctx, drainPollInterval)
		remaining = slices.DeleteFunc(remaining, isFinished)
	}
}

// hasStayedIdle reports whether the connection has had no request for its grace period, counted from no earlier than a timestamp.
func (c *conn) hasStayedIdle(earliest int64, grace time.Duration) bool {
	switch {
	case c.http2Server.Load() != nil:
		grace = max(grace, goAwayGrace)
	case c.hasReadWhileIdle.Load():
		grace *= arrivingGraceFactor
	}
	idleSince := c.idleSince.Load()
	return idleSince != 0 && timestamp()-max(idleSince, earliest) >= int64(grace)
}

// sendGoAway tells an HTTP/2 client to open no more streams on the connection. It does nothing to an HTTP/1 connection.
func (c *conn) sendGoAway() {
	if server := c.http2Server.Load(); server != nil {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = server.Shutdown(ended) // with this context, it does not wait for the streams
	}
}

// serve calls the server's handler. Every request on every path comes through here.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	writer := &closingWriter{ResponseWriter: w, server: s}
	s.Handler.ServeHTTP(writer, r)
	writer.beginResponse()
}

// A closingWriter adds "Connection: close" to a response if keep-alive is disabled when the response begins.
// Over HTTP/2, net/http sends a GOAWAY frame in place of that header.
type closingWriter struct {
	http.ResponseWriter
	server   *Server
	hasBegun bool
}

func (w *closingWriter) beginResponse() {
	if !w.hasBegun && w.server.isKeepAliveDisabled.Load() {
		w.Header().Set("Connection", "close")
	}
	w.hasBegun = true
}

func (w *closingWriter) WriteHeader(status int) {
	w.beginResponse()
	w.ResponseWriter.WriteHeader(status)
}

func (w *closingWriter) Write(p []byte) (int, error) {
	w.beginResponse()
	return w.ResponseWriter.Write(p)
}

// Unwrap lets [http.ResponseController] reach the other methods of the writer.
func (w *closingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
