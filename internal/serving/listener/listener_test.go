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

// A server answers once it has read the body. At /hold it then waits until the test ends.
type server struct {
	*Limiter
	t       *testing.T
	address string
	held    chan struct{}
	dialer  net.Dialer
}

func serve(t *testing.T, connections int) *server {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	stoketest.Must(t, err)
	s := &server{Limiter: NewLimiter(connections), t: t, address: tcp.Addr().String(), held: make(chan struct{}, 1000)}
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

// send opens a connection and writes a text on it.
func (s *server) send(text string) net.Conn {
	c, err := s.dialer.Dial("tcp", s.address)
	stoketest.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(c, text) // the server may have closed it already
	return c
}

// status returns that of the answer to a text, or 0 if the connection is closed without one.
func (s *server) status(text string) int {
	resp, err := http.ReadResponse(bufio.NewReader(s.send(text)), nil)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

// count returns how many connections match.
func (s *server) count(matches func(*conn) bool) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if matches(c) {
			n++
		}
	}
	return n
}

const start, ordinary = "GET / HTTP/1.1\r\nHost: h\r\n", start + "\r\n"

func fields(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "F%d: x\r\n", i)
	}
	return text.String()
}

func large(bytes int) string { return "Cookie: " + strings.Repeat("x", bytes) + "\r\n" }

func TestAHeadIsBoundedInSizeAndFields(t *testing.T) {
	s, lines := serve(t, 100), strings.Repeat("\n", 20_000)
	for name, c := range map[string]struct {
		text string
		want int
	}{
		"a large head":                    {start + large(60<<10) + "\r\n", http.StatusOK},
		"many fields":                     {start + fields(MaxHeadFields) + "\r\n", http.StatusOK},
		"a body of many lines":            {start + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(lines)) + lines, http.StatusOK},
		"just too large":                  {start + large(MaxHeadBytes) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"too large, and never finished":   {start + large(1<<20), http.StatusRequestHeaderFieldsTooLarge},
		"too many fields":                 {start + fields(MaxHeadFields+1) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"too many fields, never finished": {start + fields(2*MaxHeadFields), http.StatusRequestHeaderFieldsTooLarge},
	} {
		stoketest.Equal(t, "the status for "+name, s.status(c.text), c.want)
	}
}

func TestUnfinishedHeadsShareABudget(t *testing.T) {
	const size = 60 << 10
	s := serve(t, 10_000)
	for range 400 {
		s.send(start + large(size))
	}
	stoketest.Equal(t, "the status of an ordinary request", s.status(ordinary), http.StatusOK)
	stoketest.Eventually(t, "only the heads that fit the budget are left", func() bool {
		return s.count(func(*conn) bool { return true }) <= headBudget/(2*size)+1
	})
	stoketest.Equal(t, "the status of a large request", s.status(start+large(size)+"\r\n"), http.StatusOK)
}

func TestClientsThatStallGiveWayToOthers(t *testing.T) {
	for name, text := range map[string]string{
		"silent":    "",
		"in a head": start,
		"in a body": start + "Content-Length: 10\r\n\r\nx",
		"idle":      ordinary,
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, 4)
			for range 20 {
				s.send(text)
			}
			stoketest.Eventually(t, "a request is answered", func() bool { return s.status(ordinary) == http.StatusOK })
			if open := s.count(func(*conn) bool { return true }); open > 4 {
				t.Errorf("%d connections are open", open)
			}
		})
	}
}

func TestARequestThatWaitsForTheServerIsNotEvicted(t *testing.T) {
	s := serve(t, 2)
	s.send("GET /hold HTTP/1.1\r\nHost: h\r\n\r\n")
	s.send("POST /hold HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\nx")
	<-s.held
	<-s.held
	stoketest.Equal(t, "the status of one more request", s.status(ordinary), 0)
	stoketest.Equal(t, "the number of connections", s.count(func(*conn) bool { return true }), 2)
}

func TestOneClientCannotHoldEveryConnection(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a second loopback address, which only Linux has by default")
	}
	s := serve(t, 4)
	for range 4 {
		s.send("GET /hold HTTP/1.1\r\nHost: h\r\n\r\n")
		<-s.held
	}
	s.dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}
	stoketest.Equal(t, "the status of another client's request", s.status(ordinary), http.StatusOK)
}
