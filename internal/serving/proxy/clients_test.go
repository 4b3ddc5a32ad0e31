package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/serving/listener/listenertest"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/serving/spool"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A testServer is a real HTTP server in front of a proxy. Tests connect to it over raw TCP, to act as slow or stalled clients.
type testServer struct {
	t       *testing.T
	address string
	// arrived counts the requests that have reached the handler.
	arrived atomic.Int32
}

func (f *fixture) startServer() *testServer {
	p := f.newProxy(time.Minute, 3)
	server := &testServer{t: f.t}
	handler := func(w http.ResponseWriter, req *http.Request) {
		server.arrived.Add(1)
		call := proxy.NewCall("default", kind.ParseCallee("f:1"))
		call.Path = req.URL.Path
		p.Serve(w, req, call)
	}
	server.address = listenertest.Start(f.t, 1000, nil, handler).Listener.Addr().String()
	return server
}

// send opens a connection to the server, and writes raw text to the connection.
func (server *testServer) send(text string) net.Conn {
	c, err := net.Dial("tcp", server.address)
	stoketest.Must(server.t, err)
	server.t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(30 * time.Second))
	_, err = io.WriteString(c, text)
	stoketest.Must(server.t, err)
	return c
}

// readResponse reads a response from a connection, and returns the response's trailers and its whole body.
func (server *testServer) readResponse(c net.Conn) (http.Header, string) {
	server.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	stoketest.Must(server.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	stoketest.Must(server.t, err)
	return resp.Trailer, string(body)
}

// responseBody sends a request as raw text, and returns the response's body.
func (server *testServer) responseBody(text string) string {
	server.t.Helper()
	_, body := server.readResponse(server.send(text))
	return body
}

const (
	getRequest  = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	chunkedPost = "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
	// plainUploadSize is the length of a body that the proxy streams, and that is small enough for the fast path.
	plainUploadSize = 100 << 10
)

// sizedPost returns the head of a POST request whose body has a known length.
func sizedPost(length int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n", length)
}

// countBody answers with the length of the request's body.
func countBody(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, n)
}

func TestStalledUploadsStartNoInstancesAndKeepNobodyWaiting(t *testing.T) {
	for _, c := range []struct {
		name                             string
		concurrency, slots, maxInstances int
	}{
		{"many slots", 50, 8, 1},
		{"one slot in each instance", 50, 1, 3},
		{"one slot in all", 1, 1, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, c.concurrency, c.slots, countBody)
			server := f.startServer()
			var last net.Conn
			for range 50 {
				server.send(chunkedPost + "1\r\nx\r\n")
				server.send(sizedPost(plainUploadSize) + "x")
				last = server.send(sizedPost(1<<20) + "x")
			}
			stoketest.Eventually(t, "the uploads have arrived", func() bool { return server.arrived.Load() == 150 && f.started.Load() > 0 })

			stoketest.Equal(t, "the answer to a GET", server.responseBody(getRequest), "0")
			_, err := last.Write(make([]byte, 1<<20-1))
			stoketest.Must(t, err)
			_, body := server.readResponse(last)
			stoketest.Equal(t, "the answer to an upload that goes on", body, fmt.Sprint(1<<20))
			if n := int(f.started.Load()); n > c.maxInstances || f.overloaded.Load() {
				t.Errorf("%d instances were started; one had too many requests: %v", n, f.overloaded.Load())
			}
		})
	}
}

func TestAnUploadThatStallsAfterAQuickStartLosesTheOnlySlot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1, 1, countBody)
	server := f.startServer()
	server.send(sizedPost(8<<20) + strings.Repeat("x", 4<<20))
	stoketest.Eventually(t, "the upload has an instance", func() bool { return f.started.Load() > 0 })
	stoketest.Equal(t, "the answer to a GET", server.responseBody(getRequest), "0")
}

func TestOnlySoManyUploadsWaitForATurn(t *testing.T) {
	f := newFixture(t, 1, 2, countBody)
	f.adjustProxy = func(p *proxy.Proxy) { p.Limits.Connections.Max = 8 }
	server := f.startServer()
	var clients []net.Conn
	for n := range int32(3) { // one upload gets the turn, a second may wait, and a third is too many
		clients = append(clients, server.send(sizedPost(1<<20)+"x"))
		stoketest.Eventually(t, "the upload has arrived", func() bool { return server.arrived.Load() == n+1 && f.started.Load() > 0 })
	}
	answers := make(chan string, len(clients))
	for _, c := range clients {
		go func() {
			line, _ := bufio.NewReader(c).ReadString('\n')
			answers <- line
		}()
	}
	stoketest.Contains(t, <-answers, "429")
}

func TestAnUploadGoesOnWhenTheDiskHasRoomAgain(t *testing.T) {
	disk := &spool.Disk{Dir: t.TempDir(), Size: 4 << 20}
	other := disk.NewSpool("default/f")
	for other.TryWrite(make([]byte, 64<<10)) == spool.Written {
		continue
	}
	f := newFixture(t, 1, 2, countBody)
	f.adjustProxy = func(p *proxy.Proxy) { p.Disk = disk }
	server := f.startServer()
	server.send(sizedPost(1<<20) + "x")
	stoketest.Eventually(t, "a stalled upload has the turn", func() bool { return f.started.Load() > 0 })

	time.AfterFunc(200*time.Millisecond, other.Release)
	stoketest.Equal(t, "the answer", server.responseBody(sizedPost(1<<20)+strings.Repeat("x", 1<<20)), fmt.Sprint(1<<20))
}

// echoLines writes a line of the response for each line of the request's body, as soon as that line arrives.
func echoLines(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	lines := bufio.NewReader(r.Body)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		fmt.Fprint(w, "got ", line)
		_ = http.NewResponseController(w).Flush()
	}
}

// firstLine sends the start of a request, and returns the first line of the answer's body.
func (server *testServer) firstLine(text string) string {
	server.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(server.send(text)), nil) //nolint:bodyclose // the connection is closed
	stoketest.Must(server.t, err)
	line, err := bufio.NewReader(resp.Body).ReadString('\n')
	stoketest.Must(server.t, err)
	return line
}

func TestSeveralBodiesStreamBothWaysAtOnce(t *testing.T) {
	server := newFixture(t, 10, 1, echoLines).startServer()
	for _, start := range []string{chunkedPost + "2\r\na\n\r\n", chunkedPost + "2\r\na\n\r\n", sizedPost(1<<20) + "a\n", sizedPost(plainUploadSize) + "a\n"} {
		stoketest.Equal(t, "the first line", server.firstLine(start), "got a\n")
	}
}

func TestABodyStreamsBothWaysBesideAFloodOfStalledUploads(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 10, 4, echoLines)
	server := f.startServer()
	for range 50 {
		server.send(chunkedPost + "1\r\nx\r\n")
	}
	stoketest.Eventually(t, "the uploads have arrived", func() bool { return server.arrived.Load() == 50 && f.started.Load() > 0 })
	stoketest.Equal(t, "the first line", server.firstLine(chunkedPost+"2\r\na\n\r\n"), "got a\n")
}

func TestClientsThatDoNotReadHoldNoSlot(t *testing.T) {
	const size = 6 << 20 // this is more than a socket's buffers can hold
	var finished atomic.Int32
	server := newFixture(t, 1, 1, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("x", size))
		finished.Add(1)
	}).startServer()
	var clients []net.Conn
	for range 4 {
		clients = append(clients, server.send(getRequest))
	}
	stoketest.Eventually(t, "the function has written every answer", func() bool { return finished.Load() == 4 })
	for _, c := range clients {
		_, body := server.readResponse(c)
		stoketest.Equal(t, "the length of an answer", len(body), size)
	}
}

func TestAClientThatDoesNotReadIsCutOffWhenTheDiskIsFull(t *testing.T) {
	t.Parallel()
	server := newFixture(t, 1, 1, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/endless" {
			return
		}
		piece := make([]byte, 1<<20)
		for {
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	}).startServer()
	endless := server.send("GET /endless HTTP/1.1\r\nHost: h\r\n\r\n")
	resp, err := http.ReadResponse(bufio.NewReader(endless), nil) //nolint:bodyclose // the connection is closed
	stoketest.Must(t, err)
	stoketest.Equal(t, "the answer to another request", server.responseBody(getRequest), "")
	if _, err := io.Copy(io.Discard, resp.Body); err == nil {
		t.Error("the answer that was cut off looks whole")
	}
}

func TestTrailersPassBothWaysAfterAShortBody(t *testing.T) {
	server := newFixture(t, 1, 1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Checksum")
		countBody(w, r)
		w.Header().Set("Checksum", r.Trailer.Get("Checksum")+r.Trailer.Get("X-Stoke-Token"))
	}).startServer()
	trailers, body := server.readResponse(server.send(chunkedPost + "1\r\nx\r\n0\r\nChecksum: abc\r\nX-Stoke-Token: forged\r\n\r\n"))
	stoketest.Equal(t, "the body and the trailer", body+" "+trailers.Get("Checksum"), "1 abc")
}

func TestARequestThatARetiringInstanceRefusesGoesToAnother(t *testing.T) {
	var calls atomic.Int32
	f := newFixture(t, 5, 5, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("X-Stoke-Retiring", "refused")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		countBody(w, r)
	})
	stoketest.Equal(t, "the answer", f.startServer().responseBody(sizedPost(3)+"abc"), "3")
	stoketest.Equal(t, "the number of instances", f.started.Load(), 2)
}
