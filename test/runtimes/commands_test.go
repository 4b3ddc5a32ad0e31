package runtimes

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// ownServer listens on the port in its first argument, or else on $PORT.
const ownServer = `const server = require('node:http').createServer(async (req, res) => {
  if (req.url === '/crash') process.exit(3);
  if (req.url === '/echo') return req.pipe(res);
  if (req.url === '/write') return require('node:fs').writeFile('file', '', (error) => res.end(error ? 'refused' : 'written'));
  if (req.headers.gate) {
    res.write('first');
    await fetch(req.headers.gate);
    console.log('request finished');
    return res.end('last');
  }
  res.writeHead(418).end([req.url, req.headers['x-forwarded-prefix'], globalThis.preloaded].join(' '));
});
new (require('ws').Server)({ server }).on('connection', (ws) => ws.on('message', (message) => ws.send(String(message))));
server.listen(process.argv[2] ?? process.env.PORT, () => console.log('listening'));
process.on('SIGTERM', () => server.close(() => console.log('closed')));`

func TestACommandIsItsOwnServer(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{"server.js": ownServer, "preload.js": "globalThis.preloaded = 'preloaded'"})
	stoketest.NeedNodeLibrary(t, dir, "ws", "ws")
	stoke.Deploy("f", dir, "--command", "node -r ./preload.js server.js")
	server := functionChecker{stoke, "f"}

	server.checkResponses(t, []responseCase{{"it gets the path below the route", "/a%2Fb?q=1;2", 418, "/a%2Fb?q=1;2 /f preloaded", nil}})
	t.Run("bodies arrive whole", func(t *testing.T) { server.checkEcho(t, "/echo", "application/octet-stream") })
	t.Run("its output is logged", func(t *testing.T) { server.awaitLog(t, "listening") })
	t.Run("it takes WebSockets", func(t *testing.T) {
		c := dialWebSocket(t, stoke, "/f")
		c.send(websocket.MessageText, []byte("hi"))
		c.expect(websocket.MessageText, []byte("hi"))
	})
	t.Run("a version that never listens does not take over", func(t *testing.T) {
		stderr := stoke.Fail("deploy", dir, "--name=f", "--command", `node -e "console.log('no key'); process.exit(2)"`)
		stoketest.Contains(t, stderr, "no key", "before it could take requests", "f-v1 is still serving")
		stoke.Get("/f").Expect(t, 418, "preloaded")
	})
	t.Run("it gets SIGTERM after its last request", func(t *testing.T) { server.checkDrain(t, "request finished", "closed") })
	t.Run("a crash fails one request", func(t *testing.T) {
		stoke.Post("/f/crash", "").Expect(t, http.StatusBadGateway, `"reason"`)
		server.awaitLog(t, "exited with status 3")
		stoke.Get("/f").Expect(t, 418, "")
	})
	t.Run("instances on one fixed port do not collide, and scale to zero", func(t *testing.T) {
		stoke.Deploy("fixed", dir, "--command", "node server.js 3000", "--requestsperpod=1", "--idletimeout=1", "--suspend=0")
		gate := stoke.NewGate(t)
		answers := stoketest.InParallel(2, func(int) stoketest.Response { return stoke.Get("/fixed", "Gate: "+gate.URL) })
		gate.Await(2)
		gate.Open()
		for _, answer := range answers() {
			answer.Expect(t, http.StatusOK, "firstlast")
		}
		stoke.AwaitInstances("fixed", 0)
	})
}

// listening returns a script that answers with text on a port, which is a JavaScript expression.
func listening(text, port string) string {
	return "require('node:http').createServer((req, res) => res.end(`" + text + "`)).listen(" + port + ");\n"
}

func TestNodeProjectsRunWhatTheyDeclare(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	start := func(command string) string { return `{"scripts": {"start": "` + command + `"}}` }
	deployCases{
		{
			name:  "the start script, and not a helper that exports a function",
			files: sourceFiles{"package.json": start("node web.js"), "db.js": harness.Answering("db"), "index.js": harness.Answering("index"), "web.js": listening("web", "3000")},
			says:  "web.js starts (from the start script in package.json)", body: "web",
		},
		{
			name:  "a Procfile comes before the start script",
			files: sourceFiles{"Procfile": "\ufeffworker: node b.js\r\nweb: node a.js\r\n", "package.json": start("node b.js"), "a.js": listening("a", "3000"), "b.js": listening("b", "3000")},
			says:  "only the Procfile's web process runs, and not worker", body: "a",
		},
		{
			name:  "a server that starts only as the main module",
			files: sourceFiles{"./server.js": "if (require.main === module) " + listening("guarded", "process.env.PORT")},
			says:  "server.js starts (chosen by file name)", body: "guarded",
		},
		{
			name:  "a start script with flags for Node",
			files: sourceFiles{"package.json": start("WORD=set node -r ./a.js b.js"), "a.js": "globalThis.a = 'a'", "b.js": listening("${a} ${process.env.WORD}", "process.env.PORT")},
			says:  "the command", body: "a set",
		},
		{
			name:  "a start script that needs a shell",
			files: sourceFiles{"package.json": start("echo migrating && node a.js"), "a.js": listening("after", "8080")},
			says:  "the command", body: "after",
		},
		{
			name:  "a server with worker processes",
			files: sourceFiles{"package.json": start("node a.js"), "a.js": "if (require('cluster').isPrimary) require('cluster').fork(); else " + listening("worker", "process.env.PORT")},
			says:  "the command", body: "worker",
		},
		{
			name:  "the variable PORT chooses among fixed ports",
			files: sourceFiles{"a.js": listening("metrics", "9100") + listening("web", "3000")},
			flags: []string{"--command=node a.js", "-e", "PORT=3000"}, body: "web",
		},
		{
			name:  "a debugger's port that opens first gets no requests",
			files: sourceFiles{"a.js": "setTimeout(() => {" + listening("web", "3000") + "}, 500);"},
			flags: []string{"--command=node --inspect a.js"}, body: "web",
		},
		{
			name:  "a port on loopback gives way to a public port",
			files: sourceFiles{"a.js": listening("debug", "6061, '127.0.0.1'") + listening("${process.env.NODE_ENV}", "3000")},
			flags: []string{"--command=node a.js"}, body: "production",
		},
		{
			name: "an exported app gets no request before it listens",
			files: sourceFiles{"f.js": "const server = (module.exports = require('node:http').createServer());\n" +
				"require('node:timers/promises').setTimeout(500).then(() => server.on('request', (req, res) => res.end('ready')).listen(3000));"},
			body: "ready",
		},
		{name: "any free port", files: sourceFiles{"a.js": listening("web", "0")}, flags: []string{"--command=node a.js"}, body: "web"},
		{
			name:  "several fixed ports are refused",
			files: sourceFiles{"a.js": listening("metrics", "9100") + listening("web", "3000")},
			flags: []string{"--command=node a.js"}, refusal: "-e PORT=NUMBER",
		},
		{
			name:    "several scripts are refused",
			files:   sourceFiles{"db.js": harness.Answering("db"), "web.js": harness.Answering("web")},
			refusal: "cannot tell which of these to run: db.js, web.js",
		},
	}.check(t, stoke)
}

func TestPythonServersRunAsCommands(t *testing.T) {
	harness.SkipIfShort(t)
	stoketest.Need(t, stoketest.Gunicorn, stoketest.Uvicorn)
	stoke := harness.StartFlask(t)
	const wsgi = "def app(environ, start):\n    start('200 OK', [])\n    return [environ['SERVER_SOFTWARE'].split('/')[0].encode()]\n"
	deployCases{
		{name: "gunicorn from a Procfile", files: sourceFiles{"Procfile": "web: gunicorn --workers 2 web:app", "web.py": wsgi}, says: "from the Procfile", body: "gunicorn"},
		{
			name:    "gunicorn listens before its workers fail to import the app",
			files:   sourceFiles{"Procfile": "web: gunicorn web:app", "web.py": "import time\ntime.sleep(0.2)\nimport absent"},
			refusal: "No module named 'absent'",
		},
		{name: "a command behind uv run", files: sourceFiles{"./web.py": wsgi}, flags: []string{"--command=uv run --no-sync gunicorn web:app"}, body: "gunicorn"},
		{
			name:  "uvicorn on its default port",
			files: sourceFiles{"./web.py": "import fastapi, sys\napp = fastapi.FastAPI()\n@app.get('/')\ndef index(): return 'uvicorn' in sys.modules"},
			flags: []string{"--command=uvicorn web:app"}, body: "true",
		},
		{
			name:  "a script that serves by itself",
			files: sourceFiles{"Procfile": "web: python web.py", "web.py": wsgi + "from wsgiref.simple_server import make_server\nmake_server('', 5000, app).serve_forever()"},
			body:  "WSGIServer",
		},
	}.check(t, stoke)
}

func TestAnyExecutableCanBeAServer(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartGo(t)
	dir := stoketest.Dir(t, map[string]string{"main.go": goServer(`"executable "+os.Args[1]`)})
	buildExecutable(t, dir, "server")
	stoketest.Must(t, os.Remove(filepath.Join(dir, "main.go")))
	for name, path := range map[string]string{"file": filepath.Join(dir, "server"), "directory": dir} {
		stoke.Deploy(name, path, "--command", "./server "+strings.ToUpper(name))
		stoke.Get("/"+name).Expect(t, http.StatusOK, "executable "+strings.ToUpper(name))
	}
}
