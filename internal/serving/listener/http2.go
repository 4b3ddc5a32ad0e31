package listener

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/stokefn/stoke/internal/failure"
)

// http2Config limits what one HTTP/2 connection can make the server hold.
var http2Config = &http.HTTP2Config{
	MaxConcurrentStreams: 100,
	MaxReadFrameSize:     16 << 10,
	// These are the flow-control windows for request bodies. One stream cannot use up its connection's window.
	MaxReceiveBufferPerStream:     256 << 10,
	MaxReceiveBufferPerConnection: 1 << 20,
	WriteByteTimeout:              idleTimeout,
}

// serveHTTP2 gives a connection to net/http. Each connection has a server of its own, because a server sends GOAWAY only to all of its connections.
func (s *Server) serveHTTP2(client session) {
	server := s.newNetHTTPServer(s.handleHTTP2)
	// net/http gets the connection after its decryption, so that the session can see the frames.
	server.Protocols = new(http.Protocols)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.HTTP2 = http2Config
	server.MaxHeaderBytes = maxHTTP2HeadBytes
	serveOne(server, newHTTP2Session(client))
	client.tcp.http2Server.Store(server)
}

// handleHTTP2 applies the limits to an HTTP/2 request, and passes it to the handler.
func (s *Server) handleHTTP2(w http.ResponseWriter, r *http.Request) {
	client := r.Context().Value(sessionKey{}).(*http2Session)
	if !client.tcp.openStream() {
		// This resets the stream. A response could not be sent to a client that does not read, and would hold memory that nothing counts.
		panic(http.ErrAbortHandler)
	}
	defer client.tcp.closeStream()
	memory := reservation{conn: client.tcp}
	defer memory.release()

	writer := newStream(client.tcp, w)
	defer writer.flushBody()
	refusal := checkPseudoHeaders(r)
	if refusal == nil {
		refusal = memory.admitHead(r)
	}
	if refusal != nil {
		refusal.Write(writer, false)
		return
	}
	r.TLS = client.tlsState
	r.Body = streamBody{ReadCloser: r.Body, stream: writer}
	delete(r.Header, "Host") // as in an HTTP/1 request, only r.Host has the host
	s.serve(client.tcp, writer, r)
}

// checkPseudoHeaders refuses a method, a path or a host that HTTP/1.1 could not carry. net/http accepts them over HTTP/2.
// A space in the method or the path would change the meaning of the request line that a function gets.
func checkPseudoHeaders(r *http.Request) *failure.Error {
	switch {
	case !httpguts.ValidHeaderFieldName(r.Method): // a method may have the same characters as a field's name
		return failure.BadRequest.New("the request's method is not valid")
	case strings.Contains(r.RequestURI, " "):
		return failure.BadRequest.New("the request's path has a space; write it as %%20")
	case !httpguts.ValidHostHeader(r.Host):
		return failure.BadRequest.New("the request's host is not valid")
	}
	return nil
}
