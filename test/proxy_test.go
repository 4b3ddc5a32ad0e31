package test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// raw is a Node function that works on the streams themselves.
const raw = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request, response }) => {
	switch (request.path) {
	case '/echo':
		response.flushHeaders();
		return void request.pipe(response);
	case '/redirect':
		response.writeHead(307, ['Location', '../else%20where', 'Set-Cookie', 'a=1', 'Set-Cookie', 'b=2', 'Content-Encoding', 'gzip', 'Trailer', 'X-Sum']);
		response.addTrailers({ 'X-Sum': '1' });
		return void response.end('<html>not really gzip');
	case '/events':
		response.on('close', () => console.log('stream closed'));
		response.type('text/event-stream').write('data: first\n');
		await get(request.query.gate);
		return void response.write('data: second\n');
	case '/ticks':
		response.flushHeaders();
		for (let i = 0; i < 25; i++) await new Promise((done) => setTimeout(done, 200)).then(() => response.write('.'));
		return void response.end();
	case '/half':
		response.write('half', () => process.exit(1));
		return;
	case '/drop':
		request.socket.destroy();
		return 'unheard';
	case '/early':
		response.status(401).write('no');
		return void response.end();
	case '/name':
		return process.env.HOSTNAME;
	case '/port':
		return String(request.socket.id ??= Math.random());
	default:
		return 'ignored the body';
	}
};`

func open(t *testing.T, s *stoketest.Platform, req *http.Request) *bufio.Reader {
	t.Helper()
	resp, err := s.HTTP.Do(req)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	return bufio.NewReader(resp.Body)
}

func wantLine(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	if got, err := from.ReadString('\n'); got != want+"\n" {
		t.Fatalf("read %q (error: %v), want %q", got, err, want)
	}
}

func TestBytesPassUntouched(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", raw, "--concurrency=1")
	noise := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)

	t.Run("binary bodies of any size and framing", func(t *testing.T) {
		for _, size := range []int{0, 1, 32 << 10, 32<<10 + 1, len(noise)} {
			for _, body := range []io.Reader{bytes.NewReader(noise[:size]), io.MultiReader(bytes.NewReader(noise[:size]))} {
				if got := s.Do(s.Request(http.MethodPut, "/f/echo", body)); got.Err != nil || got.Body != string(noise[:size]) {
					t.Errorf("%d bytes from a %T came back as %d (status %d, error: %v)", size, body, len(got.Body), got.Status, got.Err)
				}
			}
		}
	})

	t.Run("a body that the function ignores", func(t *testing.T) {
		for range 3 {
			s.Do(s.Request(http.MethodPost, "/f", io.MultiReader(bytes.NewReader(noise)))).Expect(t, http.StatusOK, "ignored the body")
		}
	})

	t.Run("an early answer ends though the caller stops sending", func(t *testing.T) {
		body, send := io.Pipe()
		defer send.Close()
		s.Do(s.Request(http.MethodPost, "/f/early", body)).Expect(t, http.StatusUnauthorized, "no")
	})

	t.Run("a dropped connection or a CONNECT costs no instance", func(t *testing.T) {
		instance := instanceOf(t, s.Get("/f/name"))
		s.Get("/f/drop").Expect(t, http.StatusBadGateway, "broke off")
		s.Do(s.Request(http.MethodConnect, "/f", nil)).Expect(t, http.StatusMethodNotAllowed, "")
		if instanceOf(t, s.Get("/f/name")) != instance {
			t.Error("the instance was replaced")
		}
	})

	t.Run("redirects, repeated headers and encodings", func(t *testing.T) {
		answer := s.Get("/f/redirect").Expect(t, http.StatusTemporaryRedirect, "not really gzip")
		stoketest.Contains(t, fmt.Sprint(answer.Header), "Location:[../else%20where]", "Set-Cookie:[a=1 b=2]", "Content-Encoding:[gzip]", "X-Content-Type-Options:[nosniff]")
		if guessed := answer.Header["Content-Type"]; guessed != nil {
			t.Errorf("the router made up Content-Type %v", guessed)
		}
	})

	t.Run("both bodies stream at once", func(t *testing.T) {
		body, send := io.Pipe()
		defer send.Close()
		echoes := open(t, s, s.Request(http.MethodPost, "/f/echo", body))
		for _, word := range []string{"ping", "pong"} {
			fmt.Fprintln(send, word)
			wantLine(t, echoes, word)
		}
	})

	t.Run("events arrive as they are sent, until the caller leaves", func(t *testing.T) {
		t.Run("stream", func(t *testing.T) {
			g := s.NewGate(t)
			events := open(t, s, s.Request(http.MethodGet, "/f/events?gate="+g.URL, nil))
			wantLine(t, events, "data: first")
			g.Open()
			wantLine(t, events, "data: second")
		})
		s.AwaitOutput("stream closed", "fn", "log", "f")
		s.Get("/f").Expect(t, http.StatusOK, "")
	})

	t.Run("a response that breaks off is not passed off as whole", func(t *testing.T) {
		if got := s.Get("/f/half"); got.Err == nil {
			t.Errorf("got %d %q with no error", got.Status, got.Body)
		}
	})
}

func TestTheTimeoutBoundsSilenceAndNotTheWhole(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", raw, "--fntimeout=4")
	ticks := stoketest.InParallel(1, func(int) stoketest.Response { return s.Get("/f/ticks") })
	if silent := s.Get("/f/events?gate=" + s.NewGate(t).URL); silent.Err == nil || silent.Body != "data: first\n" {
		t.Errorf("a silent stream gave %q (error: %v)", silent.Body, silent.Err)
	}
	ticks()[0].Expect(t, http.StatusOK, strings.Repeat(".", 25))
}
