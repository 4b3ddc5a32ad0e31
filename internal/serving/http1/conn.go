package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	// readBufferSize is also the size of the largest plain head of a request.
	readBufferSize = 8 << 10
	// discardTimeout is how long a client may take to send the part of a body that the handler did not read.
	discardTimeout = 30 * time.Second
	// closingDiscardTimeout replaces discardTimeout if the connection is then closed.
	closingDiscardTimeout = 500 * time.Millisecond
)

// ErrNotPlain is returned for a request that net/http must serve. That request begins with [Conn.Buffered].
var ErrNotPlain = errors.New("the request is not plain HTTP/1.1")

// A Conn serves the plain requests on a client's connection, one after another. Its owner sets the timeout between requests,
// and closes the connection.
type Conn struct {
	transport     net.Conn
	reader        *bufio.Reader
	ctx           *connContext
	remoteAddress string
	tlsState      *tls.ConnectionState

	// Each request reuses these.
	parser  headParser
	request http.Request
	body    requestBody
	writer  responseWriter
}

// NewConn returns a Conn whose requests have a context with the values of ctx. tlsState is nil if the connection has no TLS.
func NewConn(ctx context.Context, transport net.Conn, tlsState *tls.ConnectionState) *Conn {
	c := &Conn{
		transport:     transport,
		reader:        bufio.NewReaderSize(transport, readBufferSize),
		remoteAddress: transport.RemoteAddr().String(),
		tlsState:      tlsState,
	}
	c.ctx = newConnContext(ctx, c)
	return c
}

// Buffered returns the bytes that have been read from the connection, and that belong to no request that has been served.
func (c *Conn) Buffered() []byte {
	buffered, _ := c.reader.Peek(c.reader.Buffered())
	return buffered
}

// ServeNext waits for the next request, and passes it to a handler. It reports whether the connection can carry another request.
// A panic in the handler is not recovered.
func (c *Conn) ServeNext(handler http.Handler) (canReuse bool, err error) {
	if err := c.awaitRequest(); err != nil {
		return false, err
	}
	parsed, isPlain := c.parser.readRequestHead(c.reader)
	if !isPlain {
		return false, ErrNotPlain
	}
	c.request = *parsed.WithContext(c.ctx)
	c.request.RemoteAddr = c.remoteAddress
	c.request.TLS = c.tlsState
	c.body = requestBody{body: body{reader: c.reader, remaining: parsed.ContentLength}, ctx: c.ctx}
	c.request.Body = http.NoBody
	if parsed.ContentLength > 0 {
		c.request.Body = &c.body
	}
	c.writer.reset(c.transport, &c.request)

	c.callHandler(handler)
	canReuse = c.writer.finish()
	if c.body.remaining > 0 {
		return c.discardBody(canReuse), nil
	}
	return canReuse, nil
}

// awaitRequest waits for the first byte of a request. Like net/http, it skips the line break that some clients send after the body of a POST.
func (c *Conn) awaitRequest() error {
	const maxSkipped = 4
	for skipped := 0; ; skipped++ {
		next, err := c.reader.Peek(1)
		if err != nil {
			return err
		}
		isLineBreak := next[0] == '\r' || next[0] == '\n'
		if !isLineBreak || c.request.Method != http.MethodPost || skipped == maxSkipped {
			return nil
		}
		_, _ = c.reader.Discard(1)
	}
}

func (c *Conn) callHandler(handler http.Handler) {
	c.ctx.beginRequest(c.request.ContentLength > 0)
	defer c.ctx.endRequest()
	handler.ServeHTTP(&c.writer, &c.request)
}

// discardBody reads the rest of a request's body, and reports whether the connection can still be reused.
// It reads even from a connection that is about to be closed. Closing with data unread would reset the connection,
// and the client might lose the response.
func (c *Conn) discardBody(canReuse bool) bool {
	canReuse = canReuse && c.body.err == nil
	timeout := closingDiscardTimeout
	if canReuse {
		timeout = discardTimeout
	}
	_ = c.transport.SetReadDeadline(time.Now().Add(timeout))
	_, err := io.Copy(io.Discard, &c.body.body)
	return canReuse && err == nil
}
