package listener_test

import (
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/serving/listener"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAHeadIsBoundedInSizeAndFields(t *testing.T) {
	lines := strings.Repeat("\n", 300_000)
	cases := map[string]struct {
		text string
		want int
	}{
		"a large head":                    {headStart + largeField(60<<10) + "\r\n", http.StatusOK},
		"many fields":                     {headStart + manyFields(listener.MaxHeadFields) + "\r\n", http.StatusOK},
		"a body of many lines":            {headStart + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(lines)) + lines, http.StatusOK},
		"just too large":                  {headStart + largeField(listener.MaxHeadBytes) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"too large, and never finished":   {headStart + largeField(1<<20), http.StatusRequestHeaderFieldsTooLarge},
		"too many fields":                 {headStart + manyFields(listener.MaxHeadFields+1) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"too many fields, never finished": {headStart + manyFields(2*listener.MaxHeadFields), http.StatusRequestHeaderFieldsTooLarge},
	}
	withAndWithoutTLS(t, func(t *testing.T, hasTLS bool) {
		s := startServer(t, 100, hasTLS)
		for name, c := range cases {
			stoketest.Equal(t, "the status for "+name, s.status(c.text), c.want)
			for _, first := range []string{ordinaryRequest, chunkedRequest} {
				reused := s.send(first)
				stoketest.Equal(t, "the status of the first request", reused.answer().status, http.StatusOK)
				stoketest.Equal(t, "the status for "+name+" on a reused connection", reused.send(c.text).answer().status, c.want)
			}
		}
	})
}

func TestUnfinishedHeadsShareABudget(t *testing.T) {
	const size = 60 << 10
	withAndWithoutTLS(t, func(t *testing.T, hasTLS bool) {
		s := startServer(t, 10_000, hasTLS)
		for range 320 {
			s.send(headStart + largeField(size))
		}
		stoketest.Equal(t, "the status of an ordinary request", s.status(ordinaryRequest), http.StatusOK)
		stoketest.Eventually(t, "only the heads that fit the budget are left", func() bool { return s.openConns() <= listener.MaxHeadMemory/(2*size)+1 })
		stoketest.Equal(t, "the status of a large request", s.status(headStart+largeField(size)+"\r\n"), http.StatusOK)
		s.Limiter.CloseAll()
		stoketest.Equal(t, "what is left in use", [2]int64{s.openConns(), s.headMemory()}, [2]int64{})
	})
}

func TestAnUnfinishedTLSHelloCountsAsAHead(t *testing.T) {
	s := startServer(t, 100, true)
	c, err := net.Dial("tcp", s.Listener.Addr().String())
	stoketest.Must(t, err)
	defer c.Close()
	// These are three handshake records of 16 KiB. The first begins a hello of 65,535 bytes.
	record := "\x16\x03\x01\x40\x00" + "\x01\x00\xff\xff" + strings.Repeat("x", 16<<10-4)
	_, err = fmt.Fprint(c, record, record, record)
	stoketest.Must(t, err)
	stoketest.Eventually(t, "the hello has a reservation", func() bool { return s.headMemory() >= 48<<10 })
}

func TestClientsThatStallGiveWayToOthers(t *testing.T) {
	for name, text := range map[string]string{
		"silent":               "",
		"in a head":            headStart,
		"in a body":            headStart + "Content-Length: 10\r\n\r\nx",
		"in a chunked body":    headStart + "Transfer-Encoding: chunked\r\n\r\n",
		"idle":                 ordinaryRequest,
		"idle after a chunked": chunkedRequest,
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutTLS(t, func(t *testing.T, hasTLS bool) {
				s := startServer(t, 4, hasTLS)
				for range 20 {
					s.send(text)
				}
				stoketest.Eventually(t, "a request is answered", func() bool { return s.status(ordinaryRequest) == http.StatusOK })
				if open := s.openConns(); open > 4 {
					t.Errorf("%d connections are open", open)
				}
			})
		})
	}
}

func TestARequestThatWaitsForTheServerIsNotEvicted(t *testing.T) {
	s := startServer(t, 4, false)
	s.send(holdRequest)
	s.send("POST /hold HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\nx")
	for _, first := range []string{ordinaryRequest, chunkedRequest} {
		reused := s.send(first)
		reused.answer()
		reused.send(holdRequest)
	}
	for range 4 {
		<-s.held
	}
	stoketest.Equal(t, "the status of one more request", s.status(ordinaryRequest), 0)
	stoketest.Equal(t, "the number of connections", s.openConns(), 4)
}

// useSecondAddress makes the test's further connections come from another client.
func (s *testServer) useSecondAddress() {
	if runtime.GOOS != "linux" {
		s.t.Skip("it needs a second loopback address, which only Linux has by default")
	}
	s.dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}
}

func TestOneClientCannotHoldEveryConnection(t *testing.T) {
	s := startServer(t, 4, false)
	for range 4 {
		s.send(holdRequest)
		<-s.held
	}
	s.useSecondAddress()
	stoketest.Equal(t, "the status of another client's request", s.status(ordinaryRequest), http.StatusOK)
}
