//go:build !cluster

package serving

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestSNIChoosesAmongSeveralCertificates(t *testing.T) {
	stoke := harness.StartServer(t, slices.Concat(
		stoketest.NewKeyPair(t, "first", "a.test").Flags(),
		stoketest.NewKeyPair(t, "wildcard", "*.b.test").Flags(),
		stoketest.NewKeyPair(t, "exact", "shop.b.test").Flags(),
		[]string{"--http-listen=127.0.0.1:0"},
	)...)
	for host, want := range map[string]string{"a.test": "first", "x.b.test": "wildcard", "SHOP.b.test": "exact", "other.test": "first", "": "first"} {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(stoke.Router, "https://"), &tls.Config{ServerName: host, InsecureSkipVerify: true})
		stoketest.Must(t, err)
		stoketest.Equal(t, "the certificate for "+host, conn.ConnectionState().PeerCertificates[0].Subject.CommonName, want)
		_ = conn.Close()
	}

	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("ok")), "--host=x.b.test")
	stoke.AwaitOutput("the certificate for x.b.test is from wildcard", "route", "get", "f")
	stoke.Run("route", "update", "f", "--host=other.test")
	stoke.AwaitOutput("no --tls-cert of the server is for other.test", "route", "get", "f")
}

// duplexApp answers each piece of a request's body with a line, as soon as the piece arrives. It also echoes WebSocket messages.
const duplexApp = `
const server = require('http').createServer((request, response) => {
	if (request.url === '/early') return response.end('early');
	response.writeHead(200, { Trailer: 'Seen' }).flushHeaders();
	request.on('data', (piece) => response.write(piece.length + '\n'));
	request.on('end', () => {
		response.addTrailers({ Seen: [request.headers['x-forwarded-proto'], request.headers.cookie, request.headersDistinct.host.length].join() });
		response.end();
	});
});
new (require('ws').WebSocketServer)({ server }).on('connection', (socket) => socket.on('message', (data) => socket.send(data)));
server.listen(process.env.PORT);`

func TestHTTP2StreamsBothWaysAndWebSocketsStillWork(t *testing.T) {
	stoke := harness.StartServer(t, append(stoketest.NewKeyPair(t, "test").Flags(), "--max-request-body=1MiB")...)
	dir := stoketest.Dir(t, map[string]string{"index.js": duplexApp})
	stoketest.NeedNodeLibrary(t, dir, "ws", "ws")
	stoke.Deploy("f", dir)
	transport := stoke.HTTP.Transport.(*http.Transport)
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	transport.ForceAttemptHTTP2 = true

	body, upload := io.Pipe()
	go func() { _, _ = io.WriteString(upload, "a") }()
	resp, err := stoke.HTTP.Do(stoke.Request(http.MethodPost, "/f", body, "Cookie: a=1; b=2"))
	stoketest.Must(t, err)
	defer resp.Body.Close()
	stoketest.Equal(t, "the protocol", resp.Proto, "HTTP/2.0")
	lines := bufio.NewReader(resp.Body)
	for size := 1; size <= 3; size++ {
		line, _ := lines.ReadString('\n')
		stoketest.Equal(t, "the answer to a piece", line, fmt.Sprintln(size))
		_, _ = io.WriteString(upload, strings.Repeat("a", size+1))
	}
	_ = upload.Close()
	_, err = io.ReadAll(lines)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the trailer", resp.Trailer.Get("Seen"), "https,a=1; b=2,1")

	// A body that is refused, or not read, ends only its own stream.
	stoke.Post("/f", strings.Repeat("a", 1<<20+1)).Expect(t, http.StatusRequestEntityTooLarge, "--max-request-body")
	unfinished, _ := io.Pipe()
	stoke.Do(stoke.Request(http.MethodPost, "/f/early", unfinished)).Expect(t, http.StatusOK, "early")
	isReused := false
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { isReused = info.Reused }}
	stoke.Do(stoke.Request(http.MethodGet, "/f/early", nil).WithContext(httptrace.WithClientTrace(t.Context(), trace))).Expect(t, http.StatusOK, "early")
	stoketest.Equal(t, "whether the connection was reused", isReused, true)

	// As a browser does, the client opens an HTTP/1.1 connection for a WebSocket.
	socket, _, err := websocket.Dial(t.Context(), stoke.Router+"/f", &websocket.DialOptions{HTTPClient: stoke.HTTP}) //nolint:bodyclose // the connection owns the body
	stoketest.Must(t, err)
	defer func() { _ = socket.CloseNow() }()
	stoketest.Must(t, socket.Write(t.Context(), websocket.MessageText, []byte("hi")))
	_, echoed, err := socket.Read(t.Context())
	stoketest.Must(t, err)
	stoketest.Equal(t, "the echo", string(echoed), "hi")
}
