package listener

import (
	"crypto/tls"
	"errors"
	"io"
	"time"
)

// freeTLSBytes is how much a client may send that TLS cannot use yet, without a reservation. It is a little over the largest record.
const freeTLSBytes = 17 << 10

const cleartextResponse = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port serves HTTPS. Use a URL that starts with https://.\n"

// handshake runs the TLS handshake on a new connection.
func (s *Server) handshake(c *conn) (session, error) {
	encrypted := &encryptedConn{conn: c, memory: reservation{conn: c}}
	secure := tls.Server(encrypted, s.TLS)
	_ = c.SetDeadline(time.Now().Add(headTimeout))
	err := secure.Handshake()
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		_, _ = io.WriteString(c, cleartextResponse)
		c.lingerAndClose()
	}
	if err != nil {
		return session{}, err
	}
	_ = c.SetDeadline(time.Time{})
	encrypted.markUsed()
	c.markIdle()
	return session{Conn: decryptedConn{secure, encrypted}, tcp: c, tlsState: new(secure.ConnectionState())}, nil
}

// An encryptedConn is the connection beneath TLS. It reserves memory for a large message that TLS has buffered but cannot use yet,
// such as a client's hello that never ends.
type encryptedConn struct {
	*conn
	// unusedBytes counts what has arrived since TLS last gave a result.
	unusedBytes int64
	memory      reservation
}

func (c *encryptedConn) Read(p []byte) (int, error) {
	// The bytes are counted twice, to allow for the buffers in which TLS assembles them.
	if c.unusedBytes > freeTLSBytes && !c.memory.resize(2*c.unusedBytes) {
		return 0, io.EOF
	}
	n, err := c.conn.Read(p)
	c.unusedBytes += int64(n)
	return n, err
}

func (c *encryptedConn) markUsed() {
	c.unusedBytes = 0
	c.memory.release()
}

// A decryptedConn is the connection above TLS.
type decryptedConn struct {
	*tls.Conn
	encrypted *encryptedConn
}

func (c decryptedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.encrypted.markUsed()
	}
	return n, err
}
