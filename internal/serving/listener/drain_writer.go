package listener

import "net/http"

// serve calls the server's handler. Every request on every path comes through here.
func (s *Server) serve(c *conn, w http.ResponseWriter, r *http.Request) {
	writer := &drainingWriter{ResponseWriter: w, server: s, conn: c}
	defer writer.endResponse()
	s.Handler.ServeHTTP(writer, r)
	writer.beginResponse()
}

// A drainingWriter does what a drain needs at the moment that a response begins. It counts the response if its length is unknown.
// If keep-alive is disabled, it adds "Connection: close". Over HTTP/2, net/http sends a GOAWAY frame in place of that header.
type drainingWriter struct {
	http.ResponseWriter
	server                *Server
	conn                  *conn
	hasBegun, isOpenEnded bool
}

func (w *drainingWriter) beginResponse() {
	if w.hasBegun {
		return
	}
	w.hasBegun = true
	if w.server.isKeepAliveDisabled.Load() {
		w.Header().Set("Connection", "close")
	}
	if w.Header()["Content-Length"] == nil {
		w.isOpenEnded = true
		w.conn.openEndedResponses.Add(1)
	}
}

func (w *drainingWriter) endResponse() {
	if w.isOpenEnded {
		w.conn.openEndedResponses.Add(-1)
	}
}

func (w *drainingWriter) WriteHeader(status int) {
	w.beginResponse()
	w.ResponseWriter.WriteHeader(status)
}

func (w *drainingWriter) Write(p []byte) (int, error) {
	w.beginResponse()
	return w.ResponseWriter.Write(p)
}

// Unwrap lets [http.ResponseController] reach the other methods of the writer.
func (w *drainingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
