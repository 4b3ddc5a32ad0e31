package test

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
)

// careless is a Node function that lets errors go uncaught on request, and answers with its instance's name.
const careless = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request: { query } }) => {
	if (query.gate) await get(query.gate);
	if (query.reject) Promise.reject(new Error('nobody awaits this'));
	if (query.throw) await new Promise(() => setTimeout(() => { throw new Error('nobody catches this'); }));
	if (query.later) setTimeout(() => { throw new Error('after the answer'); }, 20);
	if (query.write) require('fs').writeFileSync('data.db', 'x');
	return process.env.HOSTNAME;
};`

func TestAnErrorThatNodeCodeDoesNotCatchFailsNoOtherRequest(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", careless, "--rpp=100")
	gate := s.NewGate(t)
	others := gate.Hold("/f", 5)
	first := s.Names("f")[0]
	logOfRequest := func(answer stoketest.Response, text string) {
		s.AwaitOutput(text, "fn", "log", "f", "--request-id", answer.Header.Get("X-Fission-Request-Id"))
	}

	logOfRequest(s.Get("/f?reject=1").Expect(t, http.StatusOK, first), "Unhandled promise rejection: Error: nobody awaits this")
	logOfRequest(s.Get("/f?throw=1").Expect(t, http.StatusInternalServerError, ""), "Uncaught exception: Error: nobody catches this")
	second := instanceOf(t, s.Get("/f"))
	if second == first {
		t.Error("the instance took a request after an uncaught exception")
	}
	gate.Open()
	for _, answer := range others() {
		answer.Expect(t, http.StatusOK, first)
	}
	s.AwaitGone(first)

	stop := s.SteadyLoad(t, "/f")
	s.AwaitGone(instanceOf(t, s.Get("/f?later=1")))
	stop()

	stoketest.Contains(t, s.Fail("fn", "test", "f", "-q", "write=1"), "read-only", "Write temporary files in os.tmpdir()")
}

func TestAnUncaughtExceptionClosesNoWebSocket(t *testing.T) {
	s := startNode(t)
	dir := stoketest.Dir(t, map[string]string{"index.js": `module.exports = (ws, clients) => ws.on('message', (data) => {
  if (String(data) === 'throw') setTimeout(() => { throw new Error('nobody catches this'); });
  setTimeout(() => ws.send(process.env.HOSTNAME), String(data) === 'throw' ? 1500 : 0);
});`})
	stoketest.NeedNodeLibrary(t, dir, "ws", "ws")
	s.Deploy("f", dir)
	first := wsDial(t, s, "/f")
	instance := []byte(s.Names("f")[0])
	first.send(websocket.MessageText, []byte("throw"))
	first.expect(websocket.MessageText, instance)

	second := wsDial(t, s, "/f")
	second.send(websocket.MessageText, []byte("hi"))
	_, other, err := second.Read(second.ctx)
	stoketest.Must(t, err)
	if bytes.Equal(other, instance) {
		t.Error("the instance took a WebSocket after an uncaught exception")
	}
	first.send(websocket.MessageText, []byte("hi"))
	first.expect(websocket.MessageText, instance)
}
