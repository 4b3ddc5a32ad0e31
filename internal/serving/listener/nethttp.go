package listener

import (
	"context"
	"log/slog"
	"net"
	"net/http"
)

// sessionKey is the context key for the connection that was given to serveOne.
type sessionKey struct{}

// newNetHTTPServer returns a server of net/http for connections that have already been accepted.
func (s *Server) newNetHTTPServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    MaxHeadBytes,
		ReadHeaderTimeout: headTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return s.BaseContext },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, sessionKey{}, c)
		},
	}
}

// serveOne makes a server serve a connection in a new goroutine, which closes the connection when it is done.
func serveOne(server *http.Server, c net.Conn) {
	// net/http has no call to serve a single connection. Serve returns as soon as the listener has no more.
	_ = server.Serve(&singleListener{conn: c, address: c.LocalAddr()})
}

// A singleListener returns one connection, and is then closed.
type singleListener struct {
	conn    net.Conn
	address net.Addr
}

func (l *singleListener) Accept() (net.Conn, error) {
	c := l.conn
	if c == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return c, nil
}

func (*singleListener) Close() error     { return nil }
func (l *singleListener) Addr() net.Addr { return l.address }
