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

	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/spool"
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

func TestAnUploadThatStallsAfterAQuickStartLosesTheOnlySlot(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 1, countBody)
	f := r.front()
	f.send(sized(8<<20) + strings.Repeat("x", 4<<20))
	stoketest.Eventually(t, "the upload has an instance", func() bool { return r.started.Load() > 0 })
	stoketest.Equal(t, "the answer to a GET", f.body(get), "0")
}

func TestOnlySoManyUploadsWaitForATurn(t *testing.T) {
	r := newRig(t, 1, 2, countBody)
	r.adjust = func(o *dispatch.Options) { o.Limits.Connections.Max = 8 }
	f := r.front()
	var clients []net.Conn
	for n := range int32(3) { // one gets the turn, and one may wait
		clients = append(clients, f.send(sized(1<<20)+"x"))
		stoketest.Eventually(t, "the upload has arrived", func() bool { return f.arrived.Load() == n+1 && r.started.Load() > 0 })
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
	other := disk.New("default/f")
	for other.Offer(make([]byte, 64<<10)) == spool.Taken {
		continue
	}
	r := newRig(t, 1, 2, countBody)
	r.adjust = func(o *dispatch.Options) { o.Disk = disk }
	f := r.front()
	f.send(sized(1<<20) + "x")
	stoketest.Eventually(t, "a stalled upload has the turn", func() bool { return r.started.Load() > 0 })

	time.AfterFunc(200*time.Millisecond, other.Release)
	stoketest.Equal(t, "the answer", f.body(sized(1<<20)+strings.Repeat("x", 1<<20)), fmt.Sprint(1<<20))
}

// echoLines answers each line of the body as it comes.
func echoLines(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	for lines := bufio.NewReader(r.Body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		fmt.Fprint(w, "got ", line)
		_ = http.NewResponseController(w).Flush()
	}
}

// firstLine sends the start of a request, and returns the first line of the answer's body.
func (f *front) firstLine(text string) string {
	f.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(f.send(text)), nil) //nolint:bodyclose // the connection is closed
	stoketest.Must(f.t, err)
	line, err := bufio.NewReader(resp.Body).ReadString('\n')
	stoketest.Must(f.t, err)
	return line
}

func TestSeveralBodiesStreamBothWaysAtOnce(t *testing.T) {
	f := newRig(t, 10, 1, echoLines).front()
	for _, start := range []string{chunked + "2\r\na\n\r\n", chunked + "2\r\na\n\r\n", sized(1<<20) + "a\n"} {
		stoketest.Equal(t, "the first line", f.firstLine(start), "got a\n")
	}
}

func TestABodyStreamsBothWaysBesideAFloodOfStalledUploads(t *testing.T) {
	t.Parallel()
	r := newRig(t, 10, 4, echoLines)
	f := r.front()
	for range 50 {
		f.send(chunked + "1\r\nx\r\n")
	}
	stoketest.Eventually(t, "the uploads have arrived", func() bool { return f.arrived.Load() == 50 && r.started.Load() > 0 })
	stoketest.Equal(t, "the first line", f.firstLine(chunked+"2\r\na\n\r\n"), "got a\n")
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
