package listener_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/serving/listener"
	"github.com/stokefn/stoke/internal/serving/listener/listenertest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A testServer answers a request once it has read the body, with the way that the request came. These paths make it do more:
//
//   - /hold signals held, and waits until release is closed.
//   - /large answers with 1 MiB.
//   - /panic panics.
//   - /deadlines lets both deadlines pass while it neither reads nor writes, and then sets new ones.
type testServer struct {
	*listener.Server
	t             *testing.T
	held, release chan struct{}
	dialer        net.Dialer
}

func startServer(t *testing.T, maxConns int, hasTLS bool) *testServer {
	s := &testServer{t: t, held: make(chan struct{}, 1000), release: make(chan struct{})}
	var config *tls.Config
	if hasTLS {
		config = stoketest.NewKeyPair(t, "test").ServerConfig(t, "h2", "http/1.1")
	}
	s.Server = listenertest.Start(t, maxConns, config, s.handle)
	return s
}

func (s *testServer) handle(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/deadlines" {
		for _, timeout := range []time.Duration{time.Millisecond, time.Minute} {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout))
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout))
			time.Sleep(20 * time.Millisecond)
		}
		s.held <- struct{}{}
	}
	n, _ := io.Copy(io.Discard, r.Body)
	switch r.URL.Path {
	case "/hold":
		s.held <- struct{}{}
		select {
		case <-s.release:
		case <-s.t.Context().Done():
		}
	case "/large":
		_, _ = w.Write(make([]byte, 1<<20))
	case "/panic":
		panic("on purpose")
	}
	isFast := r.Context().Value(http.ServerContextKey) == nil
	fmt.Fprintf(w, "%s fast=%v tls=%v body=%d hosts=%q", r.Proto, isFast, r.TLS != nil, n, append(r.Header["Host"], r.Host))
}

// withAndWithoutTLS runs a test twice.
func withAndWithoutTLS(t *testing.T, test func(t *testing.T, hasTLS bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("TLS", func(t *testing.T) { test(t, true) })
}

// dial opens a connection to the server. With TLS, the connection asks for a protocol.
func (s *testServer) dial(protocol string) net.Conn {
	c, err := s.dialer.Dial("tcp", s.Listener.Addr().String())
	stoketest.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	if s.TLS == nil {
		return c
	}
	return tls.Client(c, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocol}, CurvePreferences: []tls.CurveID{tls.X25519}})
}

// An http1Client writes raw text to one connection, and reads the responses.
type http1Client struct {
	net.Conn
	reader *bufio.Reader
}

// send opens a connection to the server, and writes raw text to the connection.
func (s *testServer) send(text string) http1Client {
	c := s.dial("http/1.1")
	return http1Client{c, bufio.NewReader(c)}.send(text)
}

func (c http1Client) send(text string) http1Client {
	_, _ = io.WriteString(c, text) // the server may have closed the connection already
	return c
}

// An answer is a response. Its status is 0 if the server closed the connection without a response.
type answer struct {
	status int
	body   string
	closes bool
}

func (c http1Client) answer() answer {
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return answer{}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // a refusal may end with a reset
	return answer{resp.StatusCode, string(body), resp.Close}
}

func (s *testServer) status(text string) int { return s.send(text).answer().status }

func (s *testServer) openConns() int64 {
	conns, _ := s.Limiter.Usage()
	return conns
}

func (s *testServer) headMemory() int64 {
	_, bytes := s.Limiter.Usage()
	return bytes
}

const (
	headStart       = "GET / HTTP/1.1\r\nHost: h\r\n"
	ordinaryRequest = headStart + "\r\n"
	holdRequest     = "GET /hold HTTP/1.1\r\nHost: h\r\n\r\n"
	chunkedRequest  = "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"
)

func manyFields(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "F%d: x\r\n", i)
	}
	return text.String()
}

func largeField(bytes int) string { return "Cookie: " + strings.Repeat("x", bytes) + "\r\n" }
