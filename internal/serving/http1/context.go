package http1

import (
	"context"
	"sync"
	"time"
)

// watchDelay is how long after the first call of Done a context starts to watch its connection. Most requests have ended by then.
const watchDelay = 10 * time.Millisecond

// A requestContext is the context of a request. It is cancelled when the handler returns, or when the client hangs up.
//
// Noticing a hang-up takes a goroutine that reads from the connection. That goroutine is started only if something waits on Done.
// A handler that only polls Err does not learn of a hang-up.
type requestContext struct {
	context.Context
	cancel context.CancelFunc
	conn   *Conn
	// bodyEnded is closed when the body has been read or has failed. It is nil if the request has no body.
	bodyEnded chan struct{}

	mu sync.Mutex
	// watchTimer calls watch, which closes watchEnded. Both are nil until Done is called.
	watchTimer *time.Timer
	watchEnded chan struct{}
	hasEnded   bool
}

func newRequestContext(conn *Conn) *requestContext {
	ctx, cancel := context.WithCancel(conn.baseContext)
	return &requestContext{Context: ctx, cancel: cancel, conn: conn}
}

func (c *requestContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchTimer == nil && !c.hasEnded {
		c.watchEnded = make(chan struct{})
		c.watchTimer = time.AfterFunc(watchDelay, c.watch)
	}
	return c.Context.Done()
}

// watch cancels the context if the client closes the connection. It stops early if the client sends its next request.
func (c *requestContext) watch() {
	defer close(c.watchEnded)
	// Until the body has ended, the handler reads from the connection.
	if c.bodyEnded != nil {
		select {
		case <-c.bodyEnded:
		case <-c.Context.Done():
			return
		}
	}
	if !c.clearDeadlineUnlessEnded() {
		return
	}
	if _, err := c.conn.reader.Peek(1); err != nil {
		c.cancel()
	}
}

// clearDeadlineUnlessEnded removes the connection's read deadline, and reports whether the request is still in progress.
// The lock keeps it from removing the deadline with which end interrupts the watch.
func (c *requestContext) clearDeadlineUnlessEnded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasEnded {
		_ = c.conn.transport.SetReadDeadline(time.Time{})
	}
	return !c.hasEnded
}

// end cancels the context, and waits until it no longer reads from the connection.
func (c *requestContext) end() {
	c.mu.Lock()
	c.hasEnded = true
	c.mu.Unlock()
	c.cancel()
	if c.watchTimer != nil && !c.watchTimer.Stop() {
		_ = c.conn.transport.SetReadDeadline(time.Now())
		<-c.watchEnded
	}
}

// A requestBody is a body that tells its request's context when the context may begin to read from the connection.
type requestBody struct {
	body
	ended chan<- struct{}
	// err is io.EOF after the whole body, or the error of the read that failed. Every later read returns it.
	err error
}

// newBody returns the request's body. It must be called before the context is used.
func (c *requestContext) newBody(length int64) *requestBody {
	c.bodyEnded = make(chan struct{})
	return &requestBody{body: body{reader: c.conn.reader, remaining: length}, ended: c.bodyEnded}
}

func (b *requestBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.body.Read(p)
	if b.err != nil {
		close(b.ended)
	}
	return n, b.err
}
