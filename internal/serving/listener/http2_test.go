package listener_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/stokefn/stoke/internal/serving/listener"
	"github.com/stokefn/stoke/internal/stoketest"
)

// An http2Client writes frames as a test tells it to. It never opens a flow-control window.
type http2Client struct {
	*http2.Framer
	lastStream uint32
	hasGoAway  bool
}

// An http2Request describes a stream. Its method, path and host have defaults.
type http2Request struct {
	method, path, host string
	fields             []hpack.HeaderField
	// If leavesHeadOpen or leavesBodyOpen is set, the client never ends that part.
	leavesHeadOpen, leavesBodyOpen bool
}

// dialHTTP2 opens a connection, and sends requests on it. It ignores errors, because the server may close the connection at any time.
func (s *testServer) dialHTTP2(requests ...http2Request) *http2Client {
	conn := s.dial("h2")
	_, _ = io.WriteString(conn, http2.ClientPreface)
	c := &http2Client{Framer: http2.NewFramer(conn, conn)}
	c.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = c.WriteSettings()
	for _, request := range requests {
		c.send(request)
	}
	return c
}

func (c *http2Client) send(request http2Request) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range append([]hpack.HeaderField{
		{Name: ":method", Value: cmp.Or(request.method, http.MethodGet)},
		{Name: ":scheme", Value: "https"},
		{Name: ":path", Value: cmp.Or(request.path, "/")},
		{Name: ":authority", Value: cmp.Or(request.host, "h")},
	}, request.fields...) {
		_ = encoder.WriteField(field)
	}
	c.lastStream = (c.lastStream + 1) | 1
	fragments := slices.Collect(slices.Chunk(block.Bytes(), 16<<10))
	for i, fragment := range fragments {
		isLast := i == len(fragments)-1 && !request.leavesHeadOpen
		if i == 0 {
			_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: c.lastStream, BlockFragment: fragment, EndHeaders: isLast, EndStream: !request.leavesBodyOpen})
		} else {
			_ = c.WriteContinuation(c.lastStream, isLast, fragment)
		}
	}
}

// answer returns the response to the last request. Its status is 0 if the server has reset the stream or closed the connection.
func (c *http2Client) answer() (got answer) {
	for {
		frame, err := c.ReadFrame()
		if err != nil {
			return got
		}
		if frame.Header().Type == http2.FrameGoAway {
			c.hasGoAway = true
		}
		if frame.Header().StreamID != c.lastStream {
			continue
		}
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			got.status, _ = strconv.Atoi(frame.PseudoValue("status"))
		case *http2.DataFrame:
			got.body += string(frame.Data())
		case *http2.RSTStreamFrame:
			return got
		}
		if frame.Header().Flags.Has(http2.FlagDataEndStream) {
			return got
		}
	}
}

func repeatedField(count, size int) []hpack.HeaderField {
	return slices.Repeat([]hpack.HeaderField{{Name: "f", Value: strings.Repeat("x", size)}}, count)
}

func TestHTTP2RefusesWhatHTTP1Would(t *testing.T) {
	s := startServer(t, 100, true)
	for name, c := range map[string]struct {
		request http2Request
		want    int
	}{
		"a large head":        {http2Request{fields: repeatedField(1, 60<<10)}, http.StatusOK},
		"many fields":         {http2Request{fields: repeatedField(listener.MaxHeadFields, 1)}, http.StatusOK},
		"too large":           {http2Request{fields: repeatedField(1, 70_000)}, http.StatusRequestHeaderFieldsTooLarge},
		"too many fields":     {http2Request{fields: repeatedField(listener.MaxHeadFields+1, 1)}, http.StatusRequestHeaderFieldsTooLarge},
		"a space in a method": {http2Request{method: "POST /specialize"}, http.StatusBadRequest},
		"a space in a path":   {http2Request{path: "/specialize HTTP/1.1"}, http.StatusBadRequest},
		"a space in a query":  {http2Request{path: "/?a b"}, http.StatusBadRequest},
		"a quote in a host":   {http2Request{host: `h";proto=https`}, http.StatusBadRequest},
		"a line break":        {http2Request{fields: []hpack.HeaderField{{Name: "f", Value: "a\r\nb: c"}}}, 0},
	} {
		stoketest.Equal(t, "the status for "+name, s.dialHTTP2(c.request).answer().status, c.want)
	}
	twoHosts := http2Request{fields: []hpack.HeaderField{{Name: "host", Value: "other"}}}
	stoketest.Equal(t, "the answer", s.dialHTTP2(twoHosts).answer().body, `HTTP/2.0 fast=false tls=true body=0 hosts=["h"]`)
	stoketest.Eventually(t, "no head has a reservation", func() bool { return s.headMemory() == 0 })
}

func TestUnfinishedHTTP2HeadsShareTheBudget(t *testing.T) {
	s := startServer(t, 10_000, true)
	// Each of these fields is compressed to one byte.
	compressed := http2Request{fields: repeatedField(1800, 1), leavesHeadOpen: true}
	for range 200 {
		s.dialHTTP2(compressed)
	}
	stoketest.Equal(t, "the status of an ordinary request", s.dialHTTP2(http2Request{}).answer().status, http.StatusOK)
	stoketest.Eventually(t, "only the heads that fit the budget are left", func() bool {
		return s.openConns() <= listener.MaxHeadMemory/(3*listener.MaxHeadBytes)+1
	})
}

func TestHTTP2StreamsCountAsConnections(t *testing.T) {
	s := startServer(t, 4, true)
	client := s.dialHTTP2()
	for range 4 {
		client.send(http2Request{path: "/hold"})
		<-s.held
	}
	stoketest.Equal(t, "the count", s.openConns(), 4)
	stoketest.Equal(t, "the status of one more connection", s.status(ordinaryRequest), 0)
	client.send(http2Request{})
	stoketest.Equal(t, "the status of one more stream", client.answer().status, 0)
	close(s.release)
	stoketest.Eventually(t, "the connection counts once", func() bool { return s.openConns() == 1 })
}

func TestOneHTTP2ClientCannotHoldEveryConnection(t *testing.T) {
	s := startServer(t, 4, true)
	s.dialHTTP2(slices.Repeat([]http2Request{{path: "/hold"}}, 4)...)
	for range 4 {
		<-s.held
	}
	s.useSecondAddress()
	stoketest.Equal(t, "the status of another client's request", s.status(ordinaryRequest), http.StatusOK)
}

func TestHTTP2ClientsThatStallGiveWayToOthers(t *testing.T) {
	for name, requests := range map[string][]http2Request{
		"idle":                nil,
		"in a head":           {{leavesHeadOpen: true}},
		"in a later head":     {{path: "/hold"}, {leavesHeadOpen: true}},
		"in bodies":           {{leavesBodyOpen: true}, {leavesBodyOpen: true}},
		"in large responses":  {{path: "/large"}, {path: "/large"}},
		"with a small answer": {{path: "/large"}, {path: "/large"}, {}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, 4, true)
			for range 8 {
				s.dialHTTP2(requests...)
			}
			stoketest.Eventually(t, "a request is answered", func() bool { return s.dialHTTP2(http2Request{}).answer().status == http.StatusOK })
		})
	}
}

func TestAnHTTP2DeadlineLimitsOnlyAReadOrAWrite(t *testing.T) {
	s := startServer(t, 10, true)
	client := s.dialHTTP2(http2Request{path: "/deadlines", leavesBodyOpen: true})
	<-s.held
	stoketest.Must(t, client.WriteData(client.lastStream, true, []byte("abc")))
	stoketest.Contains(t, client.answer().body, "body=3")
}

func TestADrainTellsHTTP2ClientsToReconnect(t *testing.T) {
	s := startServer(t, 10, true)
	idle := s.dialHTTP2(http2Request{})
	idle.answer()
	busy := s.dialHTTP2(http2Request{path: "/hold"})
	<-s.held
	drained := s.drainInBackground(t.Context(), 0)
	idle.answer() // this reads until the server closes the connection
	stoketest.Equal(t, "whether the idle client got GOAWAY", idle.hasGoAway, true)
	close(s.release)
	status := busy.answer().status
	stoketest.Equal(t, "the status, and whether the busy client got GOAWAY", fmt.Sprint(status, busy.hasGoAway), "200 true")
	<-drained
}
