package listener

import (
	"context"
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
	unfinished := s.awaitConns(ctx, idleGrace, func(*conn) bool { return false })
	if len(unfinished) > 0 {
		s.Log.Warn("closing connections whose requests have not finished in time", "address", s.Listener.Addr(), "connections", len(unfinished))
	}
	for _, c := range unfinished {
		_ = c.Close()
	}
}

// AwaitRequests is like Drain, but closes no connection that has a request.
// If skipsStreams is set, it does not wait for a connection that is only sending responses of unknown length.
func (s *Server) AwaitRequests(ctx context.Context, idleGrace time.Duration, skipsStreams bool) {
	s.awaitConns(ctx, idleGrace, func(c *conn) bool { return skipsStreams && c.isOnlyStreaming() })
}

// awaitConns waits until each connection that is open at the call has closed, or is skipped. It returns those that are left when ctx ends.
func (s *Server) awaitConns(ctx context.Context, idleGrace time.Duration, isSkipped func(*conn) bool) []*conn {
	s.DisableKeepAlive()
	began := timestamp()
	remaining := slices.DeleteFunc(s.Limiter.allConns(), func(c *conn) bool { return c.server.Load() != s })
	for _, c := range remaining {
		c.sendGoAway()
	}
	for {
		remaining = slices.DeleteFunc(remaining, func(c *conn) bool {
			if c.hasStayedIdle(began, idleGrace) {
				_ = c.Close()
			}
			return !c.isOpen() || c.server.Load() != s || isSkipped(c)
		})
		if len(remaining) == 0 || !retry.Sleep(ctx, drainPollInterval) {
			return remaining
		}
	}
}

// isOnlyStreaming reports whether the connection has requests, and all of them are sending responses of unknown length.
func (c *conn) isOnlyStreaming() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.openEndedResponses.Load() >= max(c.streams, 1)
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
