package listener

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// openStream counts a new HTTP/2 stream. It reports false if the limiter has no room.
func (c *conn) openStream() bool {
	// A connection's first stream needs no room, because the connection counts once even without a stream.
	isFirst := c.idleSince.Load() != 0
	if !isFirst && !c.limiter.makeRoomFor(c.client.prefix) {
		return false
	}
	c.updateStreams(func() { c.streams++ })
	return c.isOpen() // the limiter may have made room by closing this very connection
}

func (c *conn) closeStream() { c.updateStreams(func() { c.streams-- }) }

// updateStreams calls change, which changes the number of open or of waiting streams. It then updates all that depends on those numbers.
func (c *conn) updateStreams(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return
	}
	weightBefore := max(c.streams, 1)
	change()
	if weight := max(c.streams, 1); weight != weightBefore {
		c.limiter.count(c, weight-weightBefore)
	}

	var idleSince, waitingSince int64
	if c.streams == 0 {
		idleSince = timestamp()
	} else if c.waitingStreams == c.streams {
		waitingSince = timestamp()
	}
	c.idleSince.Store(idleSince)
	c.streamsWaitingSince.Store(waitingSince)
}

// A stream is an HTTP/2 request as its handler sees it. It counts as waiting for the client during a read or a write.
//
// It also makes deadlines work as they do on an HTTP/1 connection, where they limit only a read or a write.
// net/http would end an HTTP/2 stream at its deadline even if the handler was busy with something else.
type stream struct {
	http.ResponseWriter
	conn *conn
	// hasUnflushedBody is set if net/http may have buffered a part of the response's body.
	hasUnflushedBody bool

	mu               sync.Mutex
	reading, writing direction
}

// A direction is the reading or the writing half of a stream.
type direction struct {
	isActive bool
	deadline time.Time
	// apply gives net/http a deadline.
	apply func(time.Time) error
}

func newStream(c *conn, w http.ResponseWriter) *stream {
	s := &stream{ResponseWriter: w, conn: c}
	controller := http.NewResponseController(w)
	s.reading.apply = controller.SetReadDeadline
	s.writing.apply = controller.SetWriteDeadline
	return s
}

// begin records the start of a read or a write, and applies its deadline.
func (s *stream) begin(d *direction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.reading.isActive && !s.writing.isActive {
		s.conn.updateStreams(func() { s.conn.waitingStreams++ })
	}
	d.isActive = true
	if !d.deadline.IsZero() {
		_ = d.apply(d.deadline)
	}
}

// end records the end of a read or a write, and lifts its deadline.
func (s *stream) end(d *direction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d.isActive = false
	if !d.deadline.IsZero() {
		_ = d.apply(time.Time{})
	}
	if !s.reading.isActive && !s.writing.isActive {
		s.conn.updateStreams(func() { s.conn.waitingStreams-- })
	}
}

func (s *stream) setDeadline(d *direction, deadline time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	d.deadline = deadline
	if d.isActive {
		return d.apply(deadline)
	}
	return nil
}

func (s *stream) SetReadDeadline(deadline time.Time) error {
	return s.setDeadline(&s.reading, deadline)
}

func (s *stream) SetWriteDeadline(deadline time.Time) error {
	return s.setDeadline(&s.writing, deadline)
}

// EnableFullDuplex does nothing, because an HTTP/2 handler may always read the request's body while it writes the response.
func (*stream) EnableFullDuplex() error { return nil }

func (s *stream) Write(p []byte) (int, error) {
	s.begin(&s.writing)
	defer s.end(&s.writing)
	s.hasUnflushedBody = true
	return s.ResponseWriter.Write(p)
}

// FlushError sends what has been written so far. [http.ResponseController] calls it.
func (s *stream) FlushError() error {
	s.begin(&s.writing)
	defer s.end(&s.writing)
	s.hasUnflushedBody = false
	return http.NewResponseController(s.ResponseWriter).Flush()
}

// flushBody sends the rest of the body while the stream is still counted. net/http would send it only after the handler has returned.
func (s *stream) flushBody() {
	if s.hasUnflushedBody {
		_ = s.FlushError() // if the client has gone, there is nothing left to do
	}
}

// A streamBody is the body of a stream's request.
type streamBody struct {
	io.ReadCloser
	stream *stream
}

func (b streamBody) Read(p []byte) (int, error) {
	b.stream.begin(&b.stream.reading)
	defer b.stream.end(&b.stream.reading)
	return b.ReadCloser.Read(p)
}
