package runtimes

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// A wsClient is a WebSocket connection that is closed when its test ends.
type wsClient struct {
	*websocket.Conn
	t   *testing.T
	ctx context.Context
}

func dialWebSocket(t *testing.T, stoke *stoketest.Platform, path string) wsClient {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, stoke.Router+path, &websocket.DialOptions{Host: stoke.Host}) //nolint:bodyclose // the connection owns the body
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	return wsClient{conn, t, ctx}
}

func (c wsClient) send(kind websocket.MessageType, message []byte) {
	c.t.Helper()
	stoketest.Must(c.t, c.Write(c.ctx, kind, message))
}

func (c wsClient) expect(kind websocket.MessageType, message []byte) {
	c.t.Helper()
	gotKind, got, err := c.Read(c.ctx)
	if err != nil || gotKind != kind || !bytes.Equal(got, message) {
		c.t.Fatalf("got %v %.50q (error: %v), want %v %.50q", gotKind, got, err, kind, message)
	}
}

func (c wsClient) expectClose(status websocket.StatusCode) {
	c.t.Helper()
	if _, _, err := c.Read(c.ctx); websocket.CloseStatus(err) != status {
		c.t.Fatalf("got %v, want a close with %v", err, status)
	}
}

func TestWebSocketHandlers(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"index.js": `module.exports = (ws, clients) => ws.on('message', (data, binary) => {
  for (const client of clients) client.send(data, { binary });
});`,
		"broken.js": "module.exports = (ws, clients) => { throw new Error('secret'); };",
	})
	stoketest.NeedNodeLibrary(t, dir, "ws", "ws")
	stoke.Run("deploy", dir, "--name", "chat", "--url=/chat", "--concurrency", "1")
	text := []byte("héllo")

	t.Run("text and binary messages keep their kind and bytes", func(t *testing.T) {
		c := dialWebSocket(t, stoke, "/chat")
		c.send(websocket.MessageText, text)
		c.expect(websocket.MessageText, text)
		large := bytes.Repeat([]byte{0, 0xff, '\r', '\n'}, 1<<18)
		c.send(websocket.MessageBinary, large)
		c.expect(websocket.MessageBinary, large)
	})
	t.Run("a broadcast reaches every client", func(t *testing.T) {
		clients := []wsClient{dialWebSocket(t, stoke, "/chat"), dialWebSocket(t, stoke, "/chat"), dialWebSocket(t, stoke, "/chat")}
		clients[0].send(websocket.MessageText, text)
		for _, c := range clients {
			c.expect(websocket.MessageText, text)
		}
	})
	t.Run("SIGTERM tells clients that the instance is going away", func(t *testing.T) {
		c := dialWebSocket(t, stoke, "/chat")
		functionChecker{stoke, "chat"}.terminate(t)
		c.expectClose(websocket.StatusGoingAway)
	})
	t.Run("a handler that throws closes its connection and is traced in the log", func(t *testing.T) {
		stoke.Run("deploy", dir, "--name", "broken", "--url=/broken", "--entrypoint", "broken")
		dialWebSocket(t, stoke, "/broken").expectClose(websocket.StatusInternalError)
		functionChecker{stoke, "broken"}.awaitLog(t, "Error: secret", "broken.js:1:")
	})
}
