package runtimes

import (
	"io"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

const expressApp = `const express = require('express');
const app = express();
app.get('/where/:id', (req, res) => res.json([req.baseUrl, req.path, req.originalUrl, req.params.id, req.query.q, req.app === app]));
app.post('/json', express.json(), (req, res) => res.send(req.body.a));
app.post('/echo', (req, res) => req.pipe(res));
app.get('/throws', () => { throw new Error('secret'); });
app.use(express.static('public'));
const server = app.listen(8888, () => (app.locals.port = server.address().port));
new (require('ws').Server)({ server, path: '/socket' }).on('connection', (ws) => ws.on('message', (m) => ws.send(String(m))));
process.on('SIGTERM', () => server.close((error) => console.log('closed', app.locals.port, error)));
module.exports = app;`

func TestExpressAppsDeployUnchanged(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	for _, name := range []string{"express", "express4"} {
		t.Run(name, func(t *testing.T) {
			dir := stoketest.Dir(t, map[string]string{
				"index.js":               expressApp,
				"public/docs/index.html": "the docs",
				"router.js":              "module.exports = require('express').Router().get('/a', (req, res) => res.send(req.baseUrl));",
				"named.mjs":              "import express from 'express';\nexport const other = () => 1, app = express().get('/a', (req, res) => res.send(req.baseUrl));",
				"late.js":                "const app = require('express')().get('/a', (req, res) => res.send(req.baseUrl));\nsetTimeout(() => app.listen(8888), 20);",
			})
			stoketest.NeedNodeLibrary(t, dir, name, "express")
			stoketest.NeedNodeLibrary(t, dir, "ws", "ws")
			prefix := "/" + name
			app := functionChecker{stoke, name}
			stoke.Run("deploy", dir, "--name", name, "--url="+prefix)

			app.checkResponses(t, []responseCase{
				{"it knows its prefix", "/where/7?q=1", 200, `["` + prefix + `","/where/7","` + prefix + `/where/7?q=1","7","1",true]`, nil},
				{"it serves its files", "/docs/", 200, "the docs", nil},
			})
			t.Run("a directory's redirect keeps the prefix", func(t *testing.T) {
				stoketest.Contains(t, stoke.Get(prefix+"/docs").Expect(t, 301, "").Header.Get("Location"), prefix+"/docs/")
			})
			t.Run("it reads bodies itself", func(t *testing.T) {
				stoke.Post(prefix+"/json", `{"a":"é"}`, "Content-Type: application/json").Expect(t, 200, "é")
				app.checkEcho(t, "/echo", "application/json")
			})
			t.Run("only the owner sees the stack trace of a throw", func(t *testing.T) { app.checkErrorIsPrivate(t, "/throws", "Error: secret", "index.js:6:") })
			t.Run("its own error pages are sent, with no stack", func(t *testing.T) {
				stoke.Get(prefix+"/absent").Expect(t, 404, "Cannot GET "+prefix+"/absent")
				stoke.Post(prefix+"/json", "{", "Content-Type: application/json").Expect(t, 400, "<pre>Bad Request</pre>")
			})
			t.Run("its server takes WebSockets until it is stopped", func(t *testing.T) {
				c := dialWebSocket(t, stoke, prefix+"/socket")
				c.send(websocket.MessageText, []byte("hi"))
				c.expect(websocket.MessageText, []byte("hi"))
				app.terminate(t)
				c.expectClose(websocket.StatusGoingAway)
				app.awaitLog(t, "closed 8888 undefined")
			})
			for _, entry := range []string{"router", "named", "late"} {
				t.Run("it is found in "+entry, func(t *testing.T) {
					stoke.Run("deploy", dir, "--name", name+entry, "--url="+prefix+entry, "--entrypoint", entry)
					stoke.Get(prefix+entry+"/a").Expect(t, 200, prefix+entry)
				})
			}
		})
	}

	const server = "require('node:http').createServer((req, res) => res.end(`${req.url} ${req.query}`))"
	loadCases{
		{"an exported server gets Node's own request", sourceFiles{"f.js": "module.exports = " + server}, "", "/ undefined"},
		{"a start script names a server that only listens", sourceFiles{
			"package.json": `{"scripts": {"start": "node web.js"}}`, "db.js": "", "web.js": server + ".listen(8888)",
		}, "", "/ undefined"},
		{"a plain function keeps a server of its own", sourceFiles{
			"f.js": "const own = " + server + ".listen(0, '127.0.0.1');\nmodule.exports = async () => (await fetch(`http://127.0.0.1:${own.address().port}/own`)).text();",
		}, "", "/own undefined"},
	}.checkResponses(t, stoke)
}

const flaskApp = `from flask import Flask, request, url_for
app = Flask(__name__)
@app.get('/where/<key>')
def where(key): return ' '.join([request.script_root, request.path, url_for('where', key=key)])
@app.post('/echo')
def echo(): return request.get_data()
@app.get('/stream')
def stream(): return gated(request.headers['Gate'])
app.run(port=0)
` + pythonGatedStream

const bareWSGI = `def application(environ, start):
    start('200 OK', [])
    return [b'wsgi at ', environ['SCRIPT_NAME'].encode()]
`

const bareASGI = `async def app(scope, receive, send):
    assert scope['type'] == 'http'
    await send({'type': 'http.response.start', 'status': 200})
    await send({'type': 'http.response.body', 'body': f"asgi {scope['path'] == scope['root_path'] + '/'}".encode()})
`

const fastAPIApp = `import asyncio, contextlib
from fastapi import BackgroundTasks, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
app = FastAPI()
@contextlib.asynccontextmanager
async def lifespan(_):
    app.state.loop = asyncio.get_running_loop()
    yield
    print('lifespan ended')
app.router.lifespan_context = lifespan
@app.get('/where/{key}')
async def where(key: int, request: Request):
    return [request.url.path, str(request.url_for('where', key=key)), app.state.loop is asyncio.get_running_loop()]
@app.post('/echo')
async def echo(request: Request): return Response(await request.body())
@app.get('/raises')
def raises(): raise ValueError('secret')
@app.get('/forever')
def forever():
    async def pieces():
        try:
            yield 'first'
            await asyncio.Event().wait()
        finally:
            print('caller left')
    return StreamingResponse(pieces())
@app.get('/')
def stream(request: Request, tasks: BackgroundTasks):
    tasks.add_task(print, 'task ran')
    return StreamingResponse(gated(request.headers['Gate']))
` + pythonGatedStream

func TestPythonAppsDeployUnchanged(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartFlask(t)
	loadCases{
		{"a WSGI function in wsgi.py", sourceFiles{"wsgi.py": bareWSGI, "a.py": ""}, "", "wsgi at /good0"},
		{"an ASGI function with no lifespan", sourceFiles{"asgi.py": bareASGI, "main.py": ""}, "", "asgi True"},
		{"main comes before app", sourceFiles{"f.py": bareASGI + pythonAnswering("main")}, "", "main"},
		{"app comes before a main that only runs the app", sourceFiles{"f.py": bareASGI + "def main(): app.run()"}, "", "asgi"},
		{"app comes before a main that is one of its views", sourceFiles{
			"f.py": "import flask\napp = flask.Flask('f')\n@app.get('/other')\ndef main(): return 'view'\n@app.get('/')\ndef index(): return 'routed'",
		}, "", "routed"},
		{"app.py comes before the main.py of uv init", sourceFiles{"main.py": "def main(): print('Hello from shop!')", "app.py": bareASGI}, "", "asgi"},
		{"an entry as gunicorn writes it", sourceFiles{"web/site.py": bareWSGI, "main.py": ""}, "web.site:application", "wsgi"},
		{"a factory", sourceFiles{"./web.py": bareWSGI + "def create(): return application"}, "web:create()", "wsgi"},
		{"the package's own Flask wins, with what it imports", sourceFiles{
			"main.py":              "import flask\napp = flask.application",
			"flask/__init__.py":    "from werkzeug.own import application\nfrom unittest.mock import MagicMock\nclass Flask:\n def __init__(self, *_, **__): self.config = self.logger = self.add_url_rule = self.url_map = self.url_rule_class = self.app_context = MagicMock()",
			"werkzeug/__init__.py": "", "werkzeug/own.py": bareWSGI,
		}, "", "wsgi"},
	}.checkResponses(t, stoke)

	t.Run("Flask", func(t *testing.T) {
		stoke.Run(sourceFiles{"app.py": flaskApp, "models.py": ""}.deployArgs(t, "flask")...)
		stoke.Get("/flask/where/%C3%A9").Expect(t, 200, "/flask /where/é /flask/where/%C3%A9")
		stoke.Get("/flask/absent").Expect(t, 404, "Not Found")
		functionChecker{stoke, "flask"}.checkEcho(t, "/echo", "application/octet-stream")
		functionChecker{stoke, "flask"}.checkStreaming(t, "/stream", func() {})
	})
	t.Run("Django", func(t *testing.T) { checkDjango(t, stoke) })
	t.Run("FastAPI", func(t *testing.T) { checkFastAPI(t, stoke) })
	t.Run("python-fastapi", func(t *testing.T) { checkFastAPISignature(t, stoke) })
}

func checkDjango(t *testing.T, stoke *stoketest.Platform) {
	stoketest.Need(t, stoketest.Django)
	const configure = "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')\n"
	project := sourceFiles{
		"manage.py":        "def main(): raise SystemExit('a command')",
		"shop/__init__.py": "",
		"shop/settings.py": "SECRET_KEY = 'test'\nALLOWED_HOSTS = ['*']\nROOT_URLCONF = 'shop.urls'",
		"shop/wsgi.py":     configure + "from django.core.wsgi import get_wsgi_application\napplication = get_wsgi_application()",
		"shop/asgi.py":     configure + "from django.core.asgi import get_asgi_application\napplication = get_asgi_application()",
		"shop/urls.py": `from django.http import HttpResponse
from django.urls import path, reverse
def where(request): return HttpResponse(' '.join([type(request).__name__, request.path, reverse('where'), request.POST['a']]))
urlpatterns = [path('where', where, name='where')]`,
	}
	const form = "Content-Type: application/x-www-form-urlencoded"
	stoke.Run(project.deployArgs(t, "sync")...)
	stoke.Post("/sync/where", "a=1", form).Expect(t, 200, "WSGIRequest /sync/where /sync/where 1")
	stoke.Run(project.deployArgs(t, "async", "--entrypoint", "shop.asgi:application")...)
	stoke.Post("/async/where", "a=1", form).Expect(t, 200, "ASGIRequest /async/where /async/where 1")
}

func checkFastAPI(t *testing.T, stoke *stoketest.Platform) {
	stoketest.Need(t, stoketest.FastAPI)
	stoke.Run(sourceFiles{"api.py": fastAPIApp}.deployArgs(t, "api")...)
	api := functionChecker{stoke, "api"}
	t.Run("it knows its prefix, and has one loop", func(t *testing.T) {
		stoke.Get("/api/where/7", "Host: "+harness.PublicHost(stoke)).Expect(t, 200, `["/api/where/7","http://`+harness.PublicHost(stoke)+`/api/where/7",true]`)
		stoke.Get("/api/docs").Expect(t, 200, "/api/openapi.json")
		stoke.Get("/api/where/x").Expect(t, 422, "")
	})
	t.Run("large and chunked bodies arrive whole", func(t *testing.T) { api.checkEcho(t, "/echo", "application/octet-stream") })
	t.Run("an exception is logged", func(t *testing.T) {
		stoke.Get("/api/raises").Expect(t, 500, "Internal Server Error")
		api.awaitLog(t, "ValueError: secret", `"api.py", line 17`)
	})
	t.Run("it is notified when a caller disconnects", func(t *testing.T) {
		resp, err := stoke.HTTP.Do(stoke.Request(http.MethodGet, "/api/forever", nil))
		stoketest.Must(t, err)
		_, err = io.ReadFull(resp.Body, make([]byte, len("first")))
		stoketest.Must(t, err)
		stoketest.Must(t, resp.Body.Close())
		api.awaitLog(t, "caller left")
	})
	t.Run("its lifespan ends after its requests and tasks", func(t *testing.T) { api.checkDrain(t, "request finished", "task ran", "lifespan ended") })
	t.Run("middleware does not break a reused connection", func(t *testing.T) {
		stoke.Create("layered.py", `import fastapi
app = fastapi.FastAPI()
@app.middleware('http')
async def layer(request, call_next): return await call_next(request)
@app.post('/')
async def index(): return 'ok'`, "--requestsperpod", "8")
		wait := stoketest.InParallel(4, func(int) (last stoketest.Response) {
			for range 100 {
				last = stoke.Post("/layered", "x")
				if last.Status != http.StatusOK {
					break
				}
			}
			return last
		})
		for _, last := range wait() {
			last.Expect(t, 200, "ok")
		}
	})
	loadCases{{"a failed startup is a failed load", sourceFiles{"f.py": `import contextlib, fastapi
@contextlib.asynccontextmanager
async def lifespan(_):
    raise OSError('no database')
    yield
app = fastapi.FastAPI()
app.router.lifespan_context = lifespan`}, "", "f.py:4: OSError: no database"}}.checkLoadErrors(t, stoke)
}

func checkFastAPISignature(t *testing.T, stoke *stoketest.Platform) {
	stoketest.Need(t, stoketest.FastAPI)
	stoke.Create("out.py", `import datetime, fastapi
def raises(): raise ValueError('secret')
def text(): return 'hi'
def data(): return {'on': datetime.date(2020, 1, 2)}
def response(): return fastapi.Response('hi', 201, {'X-A': '1'})
def refuses(): raise fastapi.HTTPException(403, 'no')
def main(request): return globals()[request.url.path.rpartition('/')[2]]()`)
	out := functionChecker{stoke, "out"}
	out.checkResponses(t, []responseCase{
		{"a str is JSON", "/text", 200, `"hi"`, http.Header{"Content-Type": {"application/json"}}},
		{"values are encoded as FastAPI does", "/data", 200, `{"on":"2020-01-02"}`, nil},
		{"a Response is sent", "/response", 201, "hi", http.Header{"X-A": {"1"}}},
		{"HTTPException chooses the answer", "/refuses", 403, `{"detail":"no"}`, nil},
	})
	t.Run("only the owner sees the stack trace of an exception", func(t *testing.T) { out.checkErrorIsPrivate(t, "/raises", "ValueError: secret", `"out.py", line 2,`) })
	t.Run("an async function reads the request", func(t *testing.T) {
		stoke.Create("in.py", "async def main(request): return [request.query_params['q'], request.headers['X-A'], await request.json()]")
		stoke.Post("/in?q=1", "[7]", "X-A: a").Expect(t, 200, `["1","a",[7]]`)
	})
}
