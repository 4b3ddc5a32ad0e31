package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	connections = 32
	loadTime    = 2 * time.Second
	loadRounds  = 7
)

// summary has wrk end with its requests, microseconds, p99 and errors. Statuses from 400 up count as errors.
const summary = `done = function(s, latency)
  local e = s.errors
  io.write(string.format("\nsummary %d %d %d %d", s.requests, s.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end`

// A throughput is requests a second, and their p99 in milliseconds.
type throughput struct{ rate, p99 float64 }

// press has wrk call a URL from every connection without a pause. Any error is fatal.
func press(b *testing.B, url string) throughput {
	stoketest.Need(b, stoketest.DebianProgram("wrk", "wrk"))
	out, err := exec.Command("wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", loadTime), "--timeout=30s", "-s", stoketest.File(b, "summary.lua", summary), url).Output()
	stoketest.Must(b, err)
	_, last, _ := strings.Cut(string(out), "\nsummary ")
	var requests, duration, p99, failures float64
	if _, err := fmt.Sscan(last, &requests, &duration, &p99, &failures); err != nil || failures > 0 {
		b.Fatalf("requests to %s failed:\n%s", url, out)
	}
	return throughput{requests / duration * 1e6, p99 / 1e3}
}

// compare presses URLs that say hello in turns, after a turn to warm up, and returns the medians of each.
func compare(b *testing.B, urls ...string) (medians []throughput) {
	rates, p99s := make([][]float64, len(urls)), make([][]float64, len(urls))
	for range loadRounds + 1 {
		for i, url := range urls {
			stoketest.Eventually(b, url+" says hello", func() bool { return fetch(newConnections, url, "hello") == nil })
			t := press(b, url)
			rates[i], p99s[i] = append(rates[i], t.rate), append(p99s[i], t.p99)
		}
	}
	for i := range urls {
		medians = append(medians, throughput{median(rates[i][1:]), median(p99s[i][1:])})
	}
	return medians
}

// daemon runs a program, and its children, until the benchmark ends.
func daemon(b *testing.B, dir string, command ...string) {
	stoketest.Need(b, stoketest.NewRequirement(command[0], "see CONTRIBUTING.md", "which", command[0]))
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	stoketest.Must(b, cmd.Start())
	b.Cleanup(func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() })
}

// nginxConfig is for a proxy with a worker for each core, no access log, and connections that stay open on both sides.
func nginxConfig(listen string, upstreams ...string) string {
	return fmt.Sprintf(`daemon off; user root; worker_processes %d; pid nginx.pid; error_log stderr error; events {}
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
	upstream function { server %s; keepalive 64; keepalive_requests 100000000; }
	server { listen %s reuseport; location / { proxy_pass http://function; proxy_http_version 1.1; proxy_set_header Connection ""; } }
}`, runtime.NumCPU(), strings.Join(upstreams, "; server "), listen)
}

// behindNginx returns the URL of an nginx in front of some Unix sockets.
func behindNginx(b *testing.B, sockets ...string) string {
	address := "127.0.0.1:" + stoketest.FreePort(b, "127.0.0.1")
	var upstreams []string
	for _, socket := range sockets {
		upstreams = append(upstreams, "unix:"+socket)
	}
	config := stoketest.File(b, "nginx.conf", nginxConfig(address, upstreams...))
	daemon(b, "", "nginx", "-e", "stderr", "-p", filepath.Dir(config), "-c", config)
	return "http://" + address + "/"
}

// behindNetHTTP returns the URL of the least that net/http can do: it sends a fixed request on a
// connection of the caller's own, and passes on the answer. That bounds any router that is built on it.
func behindNetHTTP(b *testing.B, socket string) string {
	type key struct{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream := r.Context().Value(key{}).(*bufio.ReadWriter)
		_, _ = upstream.WriteString("GET / HTTP/1.1\r\nHost: function\r\n\r\n")
		_ = upstream.Flush()
		resp, err := http.ReadResponse(upstream.Reader, r)
		if err != nil {
			panic(err)
		}
		defer resp.Body.Close()
		maps.Copy(w.Header(), resp.Header)
		body := make([]byte, resp.ContentLength)
		_, _ = io.ReadFull(resp.Body, body)
		_, _ = w.Write(body)
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			panic(err)
		}
		b.Cleanup(func() { _ = conn.Close() })
		return context.WithValue(ctx, key{}, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)))
	}
	server.Start()
	b.Cleanup(server.Close)
	return server.URL
}
