package listener

import (
	"io"
	"net/http"
)

// openStream counts a new HTTP/2 stream. It reports false if the limiter has no room.
// A connection's first stream needs no room, because the connection counts once even without a stream.
func (c *conn) openStream() bool {
	if c.idleSince.Load() == 0 && !c.limiter.makeRoomFor(c.client.network) {
		return false
	}
	c.changeStreams(1, 0)
	return true
}

func (c *conn) closeStream() { c.changeStreams(-1, 0) }

// changeStreams adds to the numbers of open streams and of stalled streams, and updates all that depends on those numbers.
func (c *conn) changeStreams(opened, stalled int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return
	}
	if change := max(c.streams+opened, 1) - max(c.streams, 1); change != 0 {
		c.limiter.count(c, change)
	}
	c.streams += opened
	c.stalledStreams += stalled

	var idleSince, stalledSince int64
	if c.streams == 0 {
		idleSince = timestamp()
	} else if c.stalledStreams >= c.streams {
		stalledSince = timestamp()
	}
	c.idleSince.Store(idleSince)
	c.streamsStalledSince.Store(stalledSince)
}

// A streamBody is an HTTP/2 request's body. Its stream counts as stalled during a read.
type streamBody struct {
	io.ReadCloser
	conn *conn
}

func (b streamBody) Read(p []byte) (int, error) {
	b.conn.changeStreams(0, 1)
	defer b.conn.changeStreams(0, -1)
	return b.ReadCloser.Read(p)
}

// A streamWriter writes an HTTP/2 response. Its stream counts as stalled during a write, which waits for the client's flow control.
type streamWriter struct {
	http.ResponseWriter
	conn *conn
	// hasUnflushedBody is set if net/http may have buffered a part of the body.
	hasUnflushedBody bool
}

// Unwrap lets [http.ResponseController] set the stream's deadlines.
func (w *streamWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *streamWriter) Write(p []byte) (int, error) {
	w.conn.changeStreams(0, 1)
	defer w.conn.changeStreams(0, -1)
	w.hasUnflushedBody = true
	return w.ResponseWriter.Write(p)
}

// FlushError sends what has been written so far. [http.ResponseController] calls it.
func (w *streamWriter) FlushError() error {
	w.conn.changeStreams(0, 1)
	defer w.conn.changeStreams(0, -1)
	w.hasUnflushedBody = false
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// flushBody sends the rest of the body while the stream is still counted. net/http would send it only after the handler has returned.
func (w *streamWriter) flushBody() {
	if w.hasUnflushedBody {
		_ = w.FlushError() // if the client has gone, there is nothing left to do
	}
}
