package runtimes

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAFunctionCannotTellThatItsInterpreterStartedEarly(t *testing.T) {
	harness.SkipIfShort(t)
	// The zone is written out, because a test's image may have no time zone database.
	india := []string{"-e", "TZ=IST-5:30"}
	deployCases{
		{name: "TZ in Python", files: sourceFiles{"f.py": "import time\ndef main(): return time.strftime('%z')"}, flags: india, body: "+0530"},
		{name: "TZ in Node", files: sourceFiles{"f.js": "module.exports = async () => String(new Date().getTimezoneOffset());"}, flags: []string{"-e", "TZ=Asia/Kolkata"}, body: "-330"},
		{
			name:  "a variable that Python reads as it starts",
			files: sourceFiles{"f.py": "def main(): return str(__debug__)"}, flags: []string{"-e", "PYTHONOPTIMIZE=1"}, body: "False",
		},
		{
			name:  "a variable that Node reads as it starts",
			files: sourceFiles{"index.js": "module.exports = async () => globalThis.word;", "early.js": "globalThis.word = 'early';"},
			flags: []string{"-e", "NODE_OPTIONS=--require ./early.js"}, body: "early",
		},
		{
			name:  "modules named like standard ones",
			files: sourceFiles{"main.py": "import email, secrets\ndef main(): return email.WORD + secrets.WORD", "secrets.py": "WORD = 'b'", "email.py": "WORD = 'a'"},
			body:  "ab",
		},
		{
			name: "multiprocessing with spawn",
			files: sourceFiles{"f.py": `import multiprocessing
def square(n): return n * n
def main():
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        return str(pool.map(square, [2, 3]))`},
			body: "[4, 9]",
		},
		{
			name: "a forked child ends on SIGTERM",
			files: sourceFiles{"f.py": `import multiprocessing, time
def wait(started):
    started.set()
    time.sleep(60)
def main():
    fork = multiprocessing.get_context('fork')
    started = fork.Event()
    child = fork.Process(target=wait, args=(started,))
    child.start()
    started.wait()
    child.terminate()
    child.join()
    return str(child.exitcode)`},
			body: "-15",
		},
		{
			name: "a dependency's program is on PATH",
			files: sourceFiles{
				"package.json":      `{"dependencies": {"tool": "file:tool"}}`,
				"tool/package.json": `{"name": "tool", "version": "1.0.0", "bin": "cli.js"}`,
				"tool/cli.js":       "#!/usr/bin/env node\nconsole.log('tool ran');",
				"index.js":          "module.exports = async () => String(require('node:child_process').execFileSync('tool'));",
			},
			body: "tool ran",
		},
	}.check(t, harness.StartFlask(t))
}

func TestAsyncPythonHasOneLastingEventLoop(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartFlask(t)
	const imports = "import asyncio\nloop = asyncio.get_running_loop()\n"
	for name, code := range map[string]string{
		"function": imports + "async def main(): return str(asyncio.get_running_loop() is loop).lower()",
		"app":      imports + "import fastapi\napp = fastapi.FastAPI()\n@app.get('/')\nasync def index(): return asyncio.get_running_loop() is loop",
	} {
		stoke.Run(sourceFiles{"f.py": code}.deployArgs(t, name)...)
		for range 3 {
			stoke.Get("/"+name).Expect(t, http.StatusOK, "true")
		}
	}
}

const fastAPISockets = `from fastapi import FastAPI, WebSocket
app = FastAPI()
@app.websocket('/rooms/{room}')
async def chat(socket: WebSocket, room: str):
    if room == 'closed':
        return await socket.close()
    await socket.accept()
    await socket.send_text(room)
    while (message := await socket.receive())['type'] == 'websocket.receive':
        if message.get('text') == 'raise':
            raise ValueError('secret')
        await socket.send({**message, 'type': 'websocket.send'})
    print('left with', message['code'])
`

func TestASGIWebSockets(t *testing.T) {
	harness.SkipIfShort(t)
	stoketest.Need(t, stoketest.FastAPI)
	stoke := harness.StartFlask(t)
	stoke.Run(sourceFiles{"f.py": fastAPISockets}.deployArgs(t, "f", "--concurrency=1")...)
	f := functionChecker{stoke, "f"}
	join := func(t *testing.T) wsClient {
		c := dialWebSocket(t, stoke, "/f/rooms/a")
		c.expect(websocket.MessageText, []byte("a"))
		return c
	}

	t.Run("messages keep their kind and bytes, and the app sees the close", func(t *testing.T) {
		c := join(t)
		c.send(websocket.MessageText, []byte("héllo"))
		c.expect(websocket.MessageText, []byte("héllo"))
		large := bytes.Repeat([]byte{0, 0xff, '\r', '\n'}, 1<<18)
		c.send(websocket.MessageBinary, large)
		c.expect(websocket.MessageBinary, large)
		stoketest.Must(t, c.Close(4000, ""))
		f.awaitLog(t, "left with 4000")
	})
	t.Run("an app that does not accept answers 403", func(t *testing.T) {
		upgrade := []string{"Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="}
		stoke.Get("/f/rooms/closed", upgrade...).Expect(t, http.StatusForbidden, "")
	})
	t.Run("an exception closes the connection", func(t *testing.T) {
		c := join(t)
		c.send(websocket.MessageText, []byte("raise"))
		c.expectClose(websocket.StatusInternalError)
		f.awaitLog(t, "ValueError: secret")
	})
	t.Run("SIGTERM tells clients that the instance is going away", func(t *testing.T) {
		c := join(t)
		f.terminate(t)
		c.expectClose(websocket.StatusGoingAway)
	})
}
