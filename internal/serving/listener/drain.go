package listener

import (
	"context"
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/retry"
)

// drainPollInterval is how often a drain looks at the connections that are left.
const drainPollInterval = 5 * time.Millisecond

// DisableKeepAlive makes the server close each connection after its next response, and say so in that response.
// Unlike closing an idle connection, this cannot fail a request that the client is just sending.
func (s *Server) DisableKeepAlive() { s.isKeepAliveDisabled.Store(true) }

// StopAccepting closes the listener, and waits until Serve has returned.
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
	isFinished := func(c *conn) bool {
		if c.server.Load() != s {
			return true
		}
		idleSince := c.idleSince.Load()
		hasStayedIdle := idleSince != 0 && timestamp()-max(idleSince, began) >= int64(idleGrace)
		if hasStayedIdle || ctx.Err() != nil {
			_ = c.Close()
		}
		return !c.isOpen()
	}
	remaining := slices.DeleteFunc(s.Limiter.allConns(), isFinished)
	for len(remaining) > 0 {
		retry.Sleep(ctx, drainPollInterval)
		remaining = slices.DeleteFunc(remaining, isFinished)
	}
}
