package dispatch

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"
)

// hangUpInterval is how often a waiting request's connection is looked at.
const hangUpInterval = 100 * time.Millisecond

var errCallerGone = errors.New("the caller has gone")

type connKey struct{}

// ConnContext is the http.Server.ConnContext of a server that dispatches. That
// server sees a caller hang up only once the request's body has been read, so
// until then the dispatcher looks at the connection itself.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, c)
}

func (x *exchange) hasUnreadBody() bool { return x.r.ContentLength != 0 && x.body == nil }

// callerGone reports whether the caller of a request that has not begun has hung up.
func (x *exchange) callerGone() bool {
	if x.r.Context().Err() != nil {
		return true
	}
	if !x.hasUnreadBody() {
		return false
	}
	c, ok := x.r.Context().Value(connKey{}).(net.Conn)
	return ok && hasHungUp(c)
}

// watchCaller returns a context that ends when the caller hangs up.
func (x *exchange) watchCaller() (ctx context.Context, stop func()) {
	if x.event != nil {
		return x.waiting, func() {}
	}
	if !x.hasUnreadBody() {
		return x.r.Context(), func() {}
	}
	ctx, cancel := context.WithCancel(x.r.Context())
	go func() {
		defer cancel()
		for tick := time.Tick(hangUpInterval); !x.callerGone(); {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}
