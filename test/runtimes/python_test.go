package runtimes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func pythonAnswering(text string) string { return "def main():\n    return '" + text + "'\n" }

func TestPythonLoadsCode(t *testing.T) {
	harness.SkipIfShort(t)
	const named = "def main(): return 'main'\ndef other(): return 'other'\n"
	loadCases{
		{"a BOM and CRLF", sourceFiles{"f.py": "\ufeff# note\r\ndef main():\r\n    return '''a\r\nb'''\r\n"}, "", "a\nb"},
		{"no entry is main.main", sourceFiles{"main.py": named, "a.py": pythonAnswering("a")}, "", "main"},
		{"the only module needs no entry", sourceFiles{"./any.py": named}, "", "main"},
		{"modules that pip installed do not count as candidates", sourceFiles{
			"any.py": named, "six.py": "", "six-1.dist-info/RECORD": "six.py,sha256=x,0\nsix-1.dist-info/RECORD,,\n",
		}, "", "main"},
		{"a bare word is a function of main", sourceFiles{"main.py": named, "other.py": pythonAnswering("file")}, "other", "other"},
		{"an entry may be a file's name", sourceFiles{"main.py": named, "b.py": pythonAnswering("file")}, "b.py", "file"},
		{"an entry is split at its last dot", sourceFiles{"shop/cart.py": "from .lib import other as add", "shop/lib.py": named, "main.py": ""}, "shop.cart.add", "other"},
		{"a single file ignores the entry's module", sourceFiles{"f.py": named}, "any.other", "other"},
		{"a file may have a standard module's name", sourceFiles{"json.py": "import json\ndef main(): return json.dumps([1])"}, "", "[1]"},
		{"neighbours are imported and read while loading", sourceFiles{
			"main.py": "import lib\ndef main(): return lib.v", "lib.py": "v = open('data.txt').read()", "data.txt": "ok",
		}, "", "ok"},
	}.checkResponses(t, harness.StartFlask(t))
}

// pythonGatedStream defines gated, a generator of the response that [functionChecker.checkStreaming] expects.
const pythonGatedStream = `
def gated(gate):
    import urllib.request
    yield 'first'
    urllib.request.urlopen(gate).close()
    print('request finished')
    yield b'last'
`

// pythonReturnValues has a function for each kind of value that a Python function may return, with or without Flask.
// Its main calls the function that the request's path names. A test must append definitions of path and header.
const pythonReturnValues = `def raises(): raise ValueError('secret')
def early():
    raise KeyError('unsent')
    yield
def broken():
    yield 'first'
    raise ConnectionError('midway')
def exits(): raise SystemExit('leaving')
def nothing(): pass
def text(): return 'é'
def raw(): return b'hi'
def mapping(): return {'a': 1}
def sequence(): return [1]
def status(): return 'hi', 201
def headers(): return 'hi', {'Content-Type': 'text/csv'}
def cookies(): return 'hi', '202 Taken', [('Set-Cookie', 'a=1'), ('Set-Cookie', 'b=2')]
def empty(): return 'dropped', 204
def relayed(): return 'hi', {'Transfer-Encoding': 'chunked'}
async def coroutine(): return 'hi'
def stream(): return gated(header('GATE'))
def main(): return globals()[path()[1:]]()
` + pythonGatedStream

func checkPythonReturnValues(t *testing.T, out functionChecker) {
	t.Helper()
	out.checkResponses(t, []responseCase{
		{"a str is HTML", "/text", 200, "é", http.Header{"Content-Type": {"text/html; charset=utf-8"}}},
		{"bytes are sent as they are", "/raw", 200, "hi", http.Header{"Content-Length": {"2"}}},
		{"a list is JSON", "/sequence", 200, "[1]", http.Header{"Content-Type": {"application/json"}}},
		{"a tuple gives a status", "/status", 201, "hi", nil},
		{"a tuple gives headers", "/headers", 200, "hi", http.Header{"Content-Type": {"text/csv"}}},
		{"Set-Cookie is repeated", "/cookies", 202, "hi", http.Header{"Set-Cookie": {"a=1", "b=2"}}},
		{"204 has no body", "/empty", 204, "", nil},
		{"a relayed Transfer-Encoding does no harm", "/relayed", 200, "hi", nil},
		{"a coroutine is awaited", "/coroutine", 200, "hi", nil},
	})
	t.Run("a dict is JSON", func(t *testing.T) {
		stoketest.Contains(t, strings.ReplaceAll(out.Get("/out/mapping").Expect(t, 200, "").Body, " ", ""), `{"a":1}`)
	})
	t.Run("HEAD has no body", func(t *testing.T) {
		out.Do(out.Request(http.MethodHead, "/out/text", nil)).Expect(t, 200, "")
		out.Get("/out/status").Expect(t, 201, "hi")
	})
	t.Run("a body that is not read does no harm", func(t *testing.T) {
		out.Post("/out/text", strings.Repeat("x", 3<<20)).Expect(t, 200, "é")
		out.Get("/out/status").Expect(t, 201, "hi")
	})
	t.Run("a generator arrives as it is made", func(t *testing.T) { out.checkStreaming(t, "/stream", func() {}) })
	t.Run("a generator that fails midway is aborted", func(t *testing.T) { out.checkStreamAborts(t, "/broken", "ConnectionError: midway", `"out.py", line 7`) })
	t.Run("a generator that fails at once is a failed call", func(t *testing.T) { out.checkErrorIsPrivate(t, "/early", "KeyError: 'unsent'", `"out.py", line 3`) })
	t.Run("only the owner sees the stack trace of an exception", func(t *testing.T) { out.checkErrorIsPrivate(t, "/raises", "ValueError: secret", `"out.py", line 1,`) })
	t.Run("an exit fails only its request", func(t *testing.T) { out.checkErrorIsPrivate(t, "/exits", "SystemExit: leaving") })
	t.Run("returning nothing is explained", func(t *testing.T) { out.checkErrorIsPrivate(t, "/nothing", "returned NoneType; return a str") })
}

func TestAWSGIErrorAfterTheHeadersAbortsTheResponse(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Create("late.py", `import sqlite3, sys
def application(environ, start):
    if environ['PATH_INFO'] == '/write':
        sqlite3.connect('data.db').execute('create table t (c)')
    start('200 OK', [])
    yield b'first'
    try:
        raise ValueError('too late')
    except ValueError:
        start('500 Internal Server Error', [], sys.exc_info())
    yield b'an error page'
`)
	if answer := stoke.Get("/late"); answer.Err == nil || strings.Contains(answer.Body, "HTTP/1.1") {
		t.Errorf("the answer is %q, with the error %v", answer.Body, answer.Err)
	}
	stoke.AwaitOutput("ValueError: too late", "fn", "log", "late")
	stoke.Get("/late/write").Expect(t, http.StatusInternalServerError, "")
	stoke.AwaitOutput("write temporary files in tempfile.gettempdir()", "fn", "log", "late")
}

func TestPythonWritesResponsesWithFlask(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Create("out.py", pythonReturnValues+`
import flask
from flask import request
def path(): return request.path
def header(name): return request.headers[name]
def context():
    flask.g.calls = flask.g.get('calls', 0) + 1
    flask.current_app.logger.info('from the logger')
    return [request.method, request.url, request.args.getlist('q'), request.cookies['c'], request.remote_addr == request.headers['X-Forwarded-For'], request.json, flask.g.calls]
def form(): return request.form['a']
def echo(): return request.get_data()
def response():
    r = flask.Response('hi', 201, mimetype='text/csv')
    r.set_cookie('a', '1')
    r.set_cookie('b', '2')
    return r
def aborts(): flask.abort(flask.Response('no', 403))
def contextual(): return flask.stream_with_context(request.args[k] for k in 'ab')
`)
	out := functionChecker{stoke, "out"}
	checkPythonReturnValues(t, out)
	out.checkResponses(t, []responseCase{
		{"a Response is sent", "/response", 201, "hi", http.Header{"Set-Cookie": {"a=1; Path=/", "b=2; Path=/"}}},
		{"abort chooses the answer", "/aborts", 403, "no", nil},
		{"a stream can keep its context", "/contextual?a=1&b=2", 200, "12", nil},
	})
	const asJSON = "Content-Type: application/json"
	t.Run("each request has a context of its own, whatever its method", func(t *testing.T) {
		for _, method := range []string{"POST", "PATCH", "DELETE", "OPTIONS"} {
			stoke.Do(stoke.Request(method, "/out/context?q=1&q=2", strings.NewReader("[7]"), asJSON, "Cookie: c=d", "Host: "+harness.PublicHost(stoke))).Expect(t, 200,
				`["`+method+`","http://`+harness.PublicHost(stoke)+`/out/context?q=1&q=2",["1","2"],"d",true,[7],1]`)
		}
		out.awaitLog(t, "from the logger")
	})
	t.Run("bad JSON is the caller's mistake", func(t *testing.T) {
		stoke.Post("/out/context", "{", asJSON, "Cookie: c=d").Expect(t, 400, "")
	})
	t.Run("a form is parsed", func(t *testing.T) {
		stoke.Post("/out/form", "a=%C3%A9", "Content-Type: application/x-www-form-urlencoded").Expect(t, 200, "é")
	})
	t.Run("large and chunked bodies arrive whole", func(t *testing.T) { out.checkEcho(t, "/echo", "application/octet-stream") })
	t.Run("templates are found in the package", func(t *testing.T) {
		stoke.Run(sourceFiles{
			"main.py": "import flask\ndef main(): return flask.render_template('a.html', v='<')", "templates/a.html": "a{{ v }}",
		}.deployArgs(t, "page")...)
		stoke.Get("/page").Expect(t, 200, "a&lt;")
	})
}

func TestPythonFinishesRequestsBeforeItsShutdownHandlers(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Create("slow.py", `import atexit, flask, signal, sys
def stop(*_):
    print('handler ran')
    sys.exit()
signal.signal(signal.SIGTERM, stop)
atexit.register(print, 'exit ran')
import threading
threading.Thread(target=threading.Event().wait, daemon=False).start()
def main(): return gated(flask.request.headers['Gate'])`+pythonGatedStream)
	functionChecker{stoke, "slow"}.checkDrain(t, "request finished", "handler ran", "exit ran")
}

func TestFissionsFunctionsMayUseFlasksAppAsTheyAreImported(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Deploy("f", stoketest.Dir(t, map[string]string{
		"main.py":         "from flask import current_app, render_template\ncurrent_app.template_folder = 'pages'\ndef main(): return render_template('page.html')",
		"pages/page.html": "{{ url_for('static', filename='a.css') }}",
	}))
	stoke.Get("/f").Expect(t, http.StatusOK, "/f/static/a.css")
}
