package listener

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A testServer is an HTTP server with a limiter. It answers a request once it has read the body.
// For the path /hold, it instead signals held and waits until the test ends.
type testServer struct {
	*Limiter
	t       *testing.T
	address string
	held    chan struct{}
	dialer  net.Dialer
}

func startServer(t *testing.T, maxConns int) *testServer {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	stoketest.Must(t, err)
	s := &testServer{
		Limiter: NewLimiter(maxConns),
		t:       t,
		address: tcp.Addr().String(),
		held:    make(chan struct{}, 1000),
	}
	web := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/hold" {
			s.held <- struct{}{}
			<-t.Context().Done()
		}
	})}
	s.Configure(web)
	go func() { _ = web.Serve(s.Listen(tcp)) }()
	t.Cleanup(func() { _ = web.Close() })
	return s
}

// send opens a connection to the server, and writes raw text to the connection.
func (s *testServer) send(text string) net.Conn {
	c, err := s.dialer.Dial("tcp", s.address)
	stoketest.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(c, text) // the server may have closed the connection already
	return c
}

// status sends raw text, and returns the response's status. It returns 0 if the server closes the connection without a response.
func (s *testServer) status(text string) int {
	resp, err := http.ReadResponse(bufio.NewReader(s.send(text)), nil)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

func (s *testServer) openConns() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

const (
	headStart       = "GET / HTTP/1.1\r\nHost: h\r\n"
	ordinaryRequest = headStart + "\r\n"
)

func manyFields(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "F%d: x\r\n", i)
	}
	return text.String()
}

func largeField(bytes int) string { return "Cookie: " + strings.Repeat("x", bytes) + "\r\n" }

func TestAHeadIsBoundedInSizeAndFields(t *testing.T) {
	s := startServer(t, 100)
	lines := strings.Repeat("\n", 20_000)
	for name, c := range map[string]struct {
		text string
		want int
	}{
		"a large head":                    {headStart + largeField(60<<10) + "\r\n", http.StatusOK},
		"many fields":                     {headStart + manyFields(MaxHeadFields) + "\r\n", http.StatusOK},
		"a body of many lines":            {headStart + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(lines)) + lines, http.StatusOK},
		"just too large":                  {headStart + largeField(MaxHeadBytes) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"too large, and never finished":   {headStart + largeField(1<<20), http.StatusRequestHeaderFieldsTooLarge},
		"too many fields":                 {headStart + manyFields(MaxHeadFields+1) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"too many fields, never finished": {headStart + manyFields(2*MaxHeadFields), http.StatusRequestHeaderFieldsTooLarge},
	} {
		stoketest.Equal(t, "the status for "+name, s.status(c.text), c.want)
	}
}

func TestUnfinishedHeadsShareABudget(t *testing.T) {
	const size = 60 << 10
	s := startServer(t, 10_000)
	for range 400 {
		s.send(headStart + largeField(size))
	}
	stoketest.Equal(t, "the status of an ordinary request", s.status(ordinaryRequest), http.StatusOK)
	stoketest.Eventually(t, "only the heads that fit the budget are left", func() bool {
		return s.openConns() <= maxHeadMemory/(2*size)+1
	})
	stoketest.Equal(t, "the status of a large request", s.status(headStart+largeField(size)+"\r\n"), http.StatusOK)
}

func TestClientsThatStallGiveWayToOthers(t *testing.T) {
	for name, text := range map[string]string{
		"silent":    "",
		"in a head": headStart,
		"in a body": headStart + "Content-Length: 10\r\n\r\nx",
		"idle":      ordinaryRequest,
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, 4)
			for range 20 {
				s.send(text)
			}
			stoketest.Eventually(t, "a request is answered", func() bool { return s.status(ordinaryRequest) == http.StatusOK })
			if open := s.openConns(); open > 4 {
				t.Errorf("%d connections are open", open)
			}
		})
	}
}

func TestARequestThatWaitsForTheServerIsNotEvicted(t *testing.T) {
	s := startServer(t, 2)
	s.send("GET /hold HTTP/1.1\r\nHost: h\r\n\r\n")
	s.send("POST /hold HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\nx")
	<-s.held
	<-s.held
	stoketest.Equal(t, "the status of one more request", s.status(ordinaryRequest), 0)
	stoketest.Equal(t, "the number of connections", s.openConns(), 2)
}

func TestOneClientCannotHoldEveryConnection(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a second loopback address, which only Linux has by default")
	}
	s := startServer(t, 4)
	for range 4 {
		s.send("GET /hold HTTP/1.1\r\nHost: h\r\n\r\n")
		<-s.held
	}
	s.dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}
	stoketest.Equal(t, "the status of another client's request", s.status(ordinaryRequest), http.StatusOK)
}
