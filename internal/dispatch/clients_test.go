package dispatch_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/dispatch"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A front is a dispatcher behind a real server, for clients that do not behave.
type front struct {
	t *testing.T
	*httptest.Server
	arrived atomic.Int32
}

func (r *rig) front() *front {
	d, f := r.dispatcher(time.Minute, 3), &front{t: r.t}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		f.arrived.Add(1)
		call := dispatch.Target("default", "f:1")
		call.Path = req.URL.Path
		d.Serve(w, req, call)
	}))
	r.t.Cleanup(f.Close)
	return f
}

// send opens a connection and writes a text on it.
func (f *front) send(text string) net.Conn {
	c, err := net.Dial("tcp", f.Listener.Addr().String())
	stoketest.Must(f.t, err)
	f.t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(30 * time.Second))
	_, err = io.WriteString(c, text)
	stoketest.Must(f.t, err)
	return c
}

// read returns the trailers of a connection's response, and its whole body.
func (f *front) read(c net.Conn) (http.Header, string) {
	f.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	stoketest.Must(f.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	stoketest.Must(f.t, err)
	return resp.Trailer, string(body)
}

func (f *front) body(text string) string {
	f.t.Helper()
	_, body := f.read(f.send(text))
	return body
}

const (
	get     = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	chunked = "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
)

func sized(length int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n", length)
}

func countBody(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, n)
}

func TestStalledUploadsStartNoInstancesAndKeepNobodyWaiting(t *testing.T) {
	for _, c := range []struct {
		name                              string
		concurrency, slots, mostInstances int
	}{
		{"many slots", 50, 8, 1},
		{"one slot in each instance", 50, 1, 3},
		{"one slot in all", 1, 1, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.concurrency, c.slots, countBody)
			f := r.front()
			var last net.Conn
			for range 50 {
				f.send(chunked + "1\r\nx\r\n")
				last = f.send(sized(1<<20) + "x")
			}
			stoketest.Eventually(t, "the uploads have arrived", func() bool { return f.arrived.Load() == 100 && r.started.Load() > 0 })

			stoketest.Equal(t, "the answer to a GET", f.body(get), "0")
			_, err := last.Write(make([]byte, 1<<20-1))
			stoketest.Must(t, err)
			_, body := f.read(last)
			stoketest.Equal(t, "the answer to an upload that goes on", body, fmt.Sprint(1<<20))
			if n := int(r.started.Load()); n > c.mostInstances || r.overloaded.Load() {
				t.Errorf("%d instances were started; one had too many requests: %v", n, r.overloaded.Load())
			}
		})
	}
}

func TestSeveralBodiesStreamBothWaysAtOnce(t *testing.T) {
	f := newRig(t, 10, 1, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintln(w, "got", lines.Text())
			_ = http.NewResponseController(w).Flush()
		}
	}).front()
	for _, head := range []string{chunked + "2\r\na\n\r\n", chunked + "2\r\na\n\r\n", sized(1<<20) + "a\n"} {
		resp, err := http.ReadResponse(bufio.NewReader(f.send(head)), nil) //nolint:bodyclose // the connection is closed
		stoketest.Must(t, err)
		line, err := bufio.NewReader(resp.Body).ReadString('\n')
		stoketest.Must(t, err)
		stoketest.Equal(t, "the first line", line, "got a\n")
	}
}

func TestClientsThatDoNotReadHoldNoSlot(t *testing.T) {
	const size = 6 << 20 // more than a socket's buffers take
	var finished atomic.Int32
	f := newRig(t, 1, 1, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("x", size))
		finished.Add(1)
	}).front()
	var clients []net.Conn
	for range 4 {
		clients = append(clients, f.send(get))
	}
	stoketest.Eventually(t, "the function has written every answer", func() bool { return finished.Load() == 4 })
	for _, c := range clients {
		_, body := f.read(c)
		stoketest.Equal(t, "the length of an answer", len(body), size)
	}
}

func TestAClientThatDoesNotReadIsCutOffWhenTheDiskIsFull(t *testing.T) {
	t.Parallel()
	f := newRig(t, 1, 1, func(w http.ResponseWriter, r *http.Request) {
		for piece, err := make([]byte, 1<<20), error(nil); err == nil && r.URL.Path == "/endless"; {
			_, err = w.Write(piece)
		}
	}).front()
	endless := f.send("GET /endless HTTP/1.1\r\nHost: h\r\n\r\n")
	resp, err := http.ReadResponse(bufio.NewReader(endless), nil) //nolint:bodyclose // the connection is closed
	stoketest.Must(t, err)
	stoketest.Equal(t, "the answer to another request", f.body(get), "")
	if _, err := io.Copy(io.Discard, resp.Body); err == nil {
		t.Error("the answer that was cut off looks whole")
	}
}

func TestTrailersPassBothWaysAfterAShortBody(t *testing.T) {
	f := newRig(t, 1, 1, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Checksum")
		countBody(w, r)
		w.Header().Set("Checksum", r.Trailer.Get("Checksum")+r.Trailer.Get("X-Stoke-Token"))
	}).front()
	trailers, body := f.read(f.send(chunked + "1\r\nx\r\n0\r\nChecksum: abc\r\nX-Stoke-Token: forged\r\n\r\n"))
	stoketest.Equal(t, "the body and the trailer", body+" "+trailers.Get("Checksum"), "1 abc")
}

func TestARequestThatARetiringInstanceRefusesGoesToAnother(t *testing.T) {
	var calls atomic.Int32
	r := newRig(t, 5, 5, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("X-Stoke-Retiring", "refused")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		countBody(w, r)
	})
	stoketest.Equal(t, "the answer", r.front().body(sized(3)+"abc"), "3")
	stoketest.Equal(t, "the number of instances", r.started.Load(), 2)
}
