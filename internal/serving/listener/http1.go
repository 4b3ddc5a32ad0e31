package listener

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

// newHTTP1Server returns the server with which net/http serves HTTP/1.
func (s *Server) newHTTP1Server() *http.Server {
	server := s.newNetHTTPServer(func(w http.ResponseWriter, r *http.Request) {
		client := r.Context().Value(sessionKey{}).(*http1Session)
		client.stopCountingHead()
		memory := reservation{conn: client.tcp}
		defer memory.release()
		if refusal := memory.admitHead(r); refusal != nil {
			w.Header().Set("Connection", "close")
			refusal.Write(w, false)
			return
		}
		r.TLS = client.tlsState
		s.handleHTTP1(client.tcp, w, r)
	})
	// StateActive cannot mark the end of a head, because net/http skips that state if a later request's head arrives in one piece.
	server.ConnState = func(c net.Conn, state http.ConnState) {
		client := c.(*http1Session)
		switch state {
		case http.StateIdle:
			client.expectHead()
		case http.StateHijacked:
			client.tcp.server.Store(nil)
		}
	}
	return server
}

// A http1Session is an HTTP/1 connection that net/http serves. It applies the limits to a head while the head is still arriving.
type http1Session struct {
	session
	// unread holds the bytes that the fast path has taken from the connection. They are read first.
	unread []byte

	// mu guards the fields below, because net/http reads in a second goroutine while a handler runs.
	mu            sync.Mutex
	isReadingHead bool
	// headBytes and headLines count how much of an unfinished head has arrived.
	headBytes, headLines int
	memory               reservation
}

func newHTTP1Session(client session, unread []byte) *http1Session {
	return &http1Session{session: client, unread: unread, isReadingHead: true, memory: reservation{conn: client.tcp}}
}

// expectHead records that the server is now waiting for the next request's head.
func (c *http1Session) expectHead() {
	c.stopCountingHead()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isReadingHead = true
	c.tcp.markIdle()
}

// stopCountingHead records that no head is unfinished, and releases the memory of the last unfinished head.
func (c *http1Session) stopCountingHead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.memory.release()
	c.isReadingHead = false
	c.headBytes = 0
	c.headLines = 0
}

func (c *http1Session) Read(p []byte) (int, error) {
	// Bytes cannot be checked as soon as they arrive, because they may include the body. Only a further read shows that they were all head.
	// A read of one byte does not show that. net/http makes such a read just after a head has ended, to notice a closed connection.
	if len(p) > 1 && !c.admitUnfinishedHead() {
		c.tcp.lingerAndClose()
		return 0, io.EOF
	}
	n, err := c.readUnreadFirst(p)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isReadingHead {
		c.headBytes += n
		c.headLines += bytes.Count(p[:n], []byte("\n"))
	}
	return n, err
}

func (c *http1Session) readUnreadFirst(p []byte) (int, error) {
	if len(c.unread) == 0 {
		c.unread = nil // free the fast path's buffer
		return c.session.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// admitUnfinishedHead reports whether the part of a head that has arrived is within the limits. It answers a head that has too many fields.
func (c *http1Session) admitUnfinishedHead() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// MaxHeadFields includes neither the request line nor the Host field.
	if c.headLines > MaxHeadFields+2 {
		const responseHead = "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
		_, _ = fmt.Fprintf(c, responseHead+"%v\n", errHeadTooLarge)
		return false
	}
	// The text is counted twice, to allow for the buffers in which net/http assembles it.
	return c.memory.resize(int64(2*c.headBytes + c.headLines*fieldOverhead))
}

// CloseWrite closes the sending half of the connection. net/http calls it so that a client that is still sending gets its response.
func (c *http1Session) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
