package http1

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

// watchDelay is how long after the first call of Done a context starts to watch its connection. Most requests have ended by then.
const watchDelay = 10 * time.Millisecond

// A connContext is the context of all requests on one connection. It is cancelled when the client hangs up during a request.
//
// Noticing a hang-up takes a goroutine that reads from the connection. That goroutine is started only for a request that calls Done.
type connContext struct {
	context.Context
	cancel context.CancelFunc
	conn   *Conn

	mu sync.Mutex
	// isServing is set while a handler runs. isReadingBody is set until that handler has read the request's body, or has failed to.
	isServing, isReadingBody bool
	// isWatchWanted is set once the request has called Done.
	isWatchWanted bool
	// watchTimer calls watch, which closes watchEnded. Both are nil until the watch is wanted and the body has been read.
	watchTimer *time.Timer
	watchEnded chan struct{}
}

func newConnContext(parent context.Context, conn *Conn) *connContext {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	return &connContext{Context: ctx, cancel: cancel, conn: conn}
}

func (c *connContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isWatchWanted = true
	c.scheduleWatchLocked()
	return c.Context.Done()
}

// beginRequest records that a handler is about to run.
func (c *connContext) beginRequest(hasBody bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isServing = true
	c.isReadingBody = hasBody
	c.isWatchWanted = false
	c.watchTimer = nil
}

// endBody records that the handler no longer reads from the connection.
func (c *connContext) endBody() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isReadingBody = false
	c.scheduleWatchLocked()
}

// endRequest records that the handler has returned, and waits until the context no longer reads from the connection.
func (c *connContext) endRequest() {
	c.mu.Lock()
	c.isServing = false
	c.mu.Unlock()
	if c.watchTimer != nil && !c.watchTimer.Stop() {
		_ = c.conn.transport.SetReadDeadline(time.Now())
		<-c.watchEnded
	}
}

func (c *connContext) scheduleWatchLocked() {
	if c.isServing && c.isWatchWanted && !c.isReadingBody && c.watchTimer == nil {
		c.watchEnded = make(chan struct{})
		c.watchTimer = time.AfterFunc(watchDelay, c.watch)
	}
}

// watch cancels the context if the client closes the connection. It stops early if the client sends its next request.
func (c *connContext) watch() {
	defer close(c.watchEnded)
	// The lock keeps this from removing the deadline with which endRequest interrupts the read.
	c.mu.Lock()
	if c.isServing {
		_ = c.conn.transport.SetReadDeadline(time.Time{})
	}
	isServing := c.isServing
	c.mu.Unlock()
	if !isServing {
		return
	}
	if _, err := c.conn.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel()
	}
}

// A requestBody is a body that tells the context when the context may begin to read from the connection.
type requestBody struct {
	body
	ctx *connContext
	// err is io.EOF after the whole body, or the error of the read that failed. Every later read returns it.
	err error
}

func (b *requestBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.body.Read(p)
	if b.err != nil {
		b.ctx.endBody()
	}
	return n, b.err
}
