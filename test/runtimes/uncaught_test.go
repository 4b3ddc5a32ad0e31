package runtimes

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// uncaughtErrors is a Node function that responds with its instance's name. Query parameters make it cause errors that nothing catches.
const uncaughtErrors = `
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
	stoke := harness.StartNode(t)
	stoke.Create("f.js", uncaughtErrors, "--rpp=100")
	gate := stoke.NewGate(t)
	others := gate.Hold("/f", 5)
	first := stoke.InstanceNames("f")[0]
	logOfRequest := func(answer stoketest.Response, text string) {
		stoke.AwaitOutput(text, "fn", "log", "f", "--request-id", answer.Header.Get("X-Fission-Request-Id"))
	}

	logOfRequest(stoke.Get("/f?reject=1").Expect(t, http.StatusOK, first), "Unhandled promise rejection: Error: nobody awaits this")
	logOfRequest(stoke.Get("/f?throw=1").Expect(t, http.StatusInternalServerError, ""), "Uncaught exception: Error: nobody catches this")
	second := harness.InstanceOf(t, stoke.Get("/f"))
	if second == first {
		t.Error("the instance took a request after an uncaught exception")
	}
	gate.Open()
	for _, answer := range others() {
		answer.Expect(t, http.StatusOK, first)
	}
	stoke.AwaitGone(first)

	stop := stoke.SteadyLoad(t, "/f")
	stoke.AwaitGone(harness.InstanceOf(t, stoke.Get("/f?later=1")))
	stop()

	stoketest.Contains(t, stoke.Fail("fn", "test", "f", "-q", "write=1"), "read-only", "Write temporary files in os.tmpdir()")
}

func TestAnUncaughtExceptionClosesNoWebSocket(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{"index.js": `module.exports = (ws, clients) => ws.on('message', (data) => {
  if (String(data) === 'throw') setTimeout(() => { throw new Error('nobody catches this'); });
  setTimeout(() => ws.send(process.env.HOSTNAME), String(data) === 'throw' ? 1500 : 0);
});`})
	stoketest.NeedNodeLibrary(t, dir, "ws", "ws")
	stoke.Deploy("f", dir)
	first := dialWebSocket(t, stoke, "/f")
	instance := []byte(stoke.InstanceNames("f")[0])
	first.send(websocket.MessageText, []byte("throw"))
	first.expect(websocket.MessageText, instance)

	second := dialWebSocket(t, stoke, "/f")
	second.send(websocket.MessageText, []byte("hi"))
	_, other, err := second.Read(second.ctx)
	stoketest.Must(t, err)
	if bytes.Equal(other, instance) {
		t.Error("the instance took a WebSocket after an uncaught exception")
	}
	first.send(websocket.MessageText, []byte("hi"))
	first.expect(websocket.MessageText, instance)
}
