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
	// lingerTimeout replaces discardTimeout if the connection is then closed.
	lingerTimeout = 500 * time.Millisecond
)

// ErrNotPlain is returned for a request that net/http must serve. That request begins with [Conn.Buffered].
var ErrNotPlain = errors.New("the request is not plain HTTP/1.1")

// A Conn serves the plain requests on a client's connection, one after another. Its owner sets the timeout between requests,
// and closes the connection.
type Conn struct {
	transport     net.Conn
	reader        *bufio.Reader
	baseContext   context.Context
	remoteAddress string
	tlsState      *tls.ConnectionState
}

// NewConn returns a Conn whose requests have contexts that derive from ctx. tlsState is nil if the connection has no TLS.
func NewConn(ctx context.Context, transport net.Conn, tlsState *tls.ConnectionState) *Conn {
	return &Conn{
		transport:     transport,
		reader:        bufio.NewReaderSize(transport, readBufferSize),
		baseContext:   ctx,
		remoteAddress: transport.RemoteAddr().String(),
		tlsState:      tlsState,
	}
}

// Buffered returns the bytes that have been read from the connection, and that belong to no request that has been served.
func (c *Conn) Buffered() []byte {
	buffered, _ := c.reader.Peek(c.reader.Buffered())
	return buffered
}

// ServeNext waits for the next request, and passes it to a handler. It reports whether the connection can carry another request.
// A panic in the handler is not recovered.
func (c *Conn) ServeNext(handler http.Handler) (canReuse bool, err error) {
	if _, err := c.reader.Peek(1); err != nil {
		return false, err
	}
	parsed, isPlain := readRequestHead(c.reader)
	if !isPlain {
		return false, ErrNotPlain
	}
	ctx := newRequestContext(c)
	request := parsed.WithContext(ctx)
	request.RemoteAddr = c.remoteAddress
	request.TLS = c.tlsState
	request.Body = http.NoBody
	var content *requestBody
	if request.ContentLength > 0 {
		content = ctx.newBody(request.ContentLength)
		request.Body = content
	}

	writer := newResponseWriter(c.transport, request)
	func() {
		defer ctx.end() // even if the handler panics
		handler.ServeHTTP(writer, request)
	}()
	canReuse = writer.finish()
	if content != nil && content.remaining > 0 {
		return c.discard(content, canReuse), nil
	}
	return canReuse, nil
}

// discard reads the rest of a request's body, and reports whether the connection can still be reused.
// It reads even from a connection that is about to be closed. Closing with data unread would reset the connection,
// and the client might lose the response.
func (c *Conn) discard(content *requestBody, canReuse bool) bool {
	canReuse = canReuse && content.err == nil
	timeout := lingerTimeout
	if canReuse {
		timeout = discardTimeout
	}
	_ = c.transport.SetReadDeadline(time.Now().Add(timeout))
	_, err := io.Copy(io.Discard, &content.body)
	return canReuse && err == nil
}
