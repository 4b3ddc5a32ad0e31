package serving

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
	"github.com/stokefn/stoke/test/harness"
)

// rawStreams is a Node function that uses the request and response streams directly. The path selects what it does.
const rawStreams = `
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

// openStream sends a request, and returns the response body without reading it.
func openStream(t *testing.T, stoke *stoketest.Platform, req *http.Request) *bufio.Reader {
	t.Helper()
	resp, err := stoke.HTTP.Do(req)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	return bufio.NewReader(resp.Body)
}

func expectLine(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	if got, err := from.ReadString('\n'); got != want+"\n" {
		t.Fatalf("read %q (error: %v), want %q", got, err, want)
	}
}

func TestTheRouterProxiesRequestsAndResponsesUnchanged(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", rawStreams, "--concurrency=1")
	noise := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)

	t.Run("binary bodies of any size and framing", func(t *testing.T) {
		for _, size := range []int{0, 1, 32 << 10, 32<<10 + 1, len(noise)} {
			for _, body := range []io.Reader{bytes.NewReader(noise[:size]), io.MultiReader(bytes.NewReader(noise[:size]))} {
				if got := stoke.Do(stoke.Request(http.MethodPut, "/f/echo", body)); got.Err != nil || got.Body != string(noise[:size]) {
					t.Errorf("%d bytes from a %T came back as %d (status %d, error: %v)", size, body, len(got.Body), got.Status, got.Err)
				}
			}
		}
	})

	t.Run("a body that the function ignores", func(t *testing.T) {
		for range 3 {
			stoke.Do(stoke.Request(http.MethodPost, "/f", io.MultiReader(bytes.NewReader(noise)))).Expect(t, http.StatusOK, "ignored the body")
		}
	})

	t.Run("an early answer ends though the caller stops sending", func(t *testing.T) {
		body, send := io.Pipe()
		defer send.Close()
		stoke.Do(stoke.Request(http.MethodPost, "/f/early", body)).Expect(t, http.StatusUnauthorized, "no")
	})

	t.Run("a dropped connection or a CONNECT does not replace the instance", func(t *testing.T) {
		instance := harness.InstanceOf(t, stoke.Get("/f/name"))
		stoke.Get("/f/drop").Expect(t, http.StatusBadGateway, "broke off")
		stoke.Do(stoke.Request(http.MethodConnect, "/f", nil)).Expect(t, http.StatusMethodNotAllowed, "")
		if harness.InstanceOf(t, stoke.Get("/f/name")) != instance {
			t.Error("the instance was replaced")
		}
	})

	t.Run("redirects, repeated headers and encodings", func(t *testing.T) {
		answer := stoke.Get("/f/redirect").Expect(t, http.StatusTemporaryRedirect, "not really gzip")
		stoketest.Contains(t, fmt.Sprint(answer.Header), "Location:[../else%20where]", "Set-Cookie:[a=1 b=2]", "Content-Encoding:[gzip]", "X-Content-Type-Options:[nosniff]")
		if guessed := answer.Header["Content-Type"]; guessed != nil {
			t.Errorf("the router made up Content-Type %v", guessed)
		}
	})

	t.Run("both bodies stream at once", func(t *testing.T) {
		body, send := io.Pipe()
		defer send.Close()
		echoes := openStream(t, stoke, stoke.Request(http.MethodPost, "/f/echo", body))
		for _, word := range []string{"ping", "pong"} {
			fmt.Fprintln(send, word)
			expectLine(t, echoes, word)
		}
	})

	t.Run("events arrive as they are sent, until the caller leaves", func(t *testing.T) {
		t.Run("stream", func(t *testing.T) {
			gate := stoke.NewGate(t)
			events := openStream(t, stoke, stoke.Request(http.MethodGet, "/f/events?gate="+gate.URL, nil))
			expectLine(t, events, "data: first")
			gate.Open()
			expectLine(t, events, "data: second")
		})
		stoke.AwaitOutput("stream closed", "fn", "log", "f")
		stoke.Get("/f").Expect(t, http.StatusOK, "")
	})

	t.Run("an aborted response does not look complete", func(t *testing.T) {
		if got := stoke.Get("/f/half"); got.Err == nil {
			t.Errorf("got %d %q with no error", got.Status, got.Body)
		}
	})
}

func TestTheTimeoutLimitsPausesInAStreamAndNotItsTotalTime(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", rawStreams, "--fntimeout=4")
	ticks := stoketest.InParallel(1, func(int) stoketest.Response { return stoke.Get("/f/ticks") })
	if silent := stoke.Get("/f/events?gate=" + stoke.NewGate(t).URL); silent.Err == nil || silent.Body != "data: first\n" {
		t.Errorf("a silent stream gave %q (error: %v)", silent.Body, silent.Err)
	}
	ticks()[0].Expect(t, http.StatusOK, strings.Repeat(".", 25))
}
