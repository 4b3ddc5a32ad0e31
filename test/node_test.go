package test

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestNodeLoadsCode(t *testing.T) {
	const named = "exports.one = () => 'first'; exports.two = () => 'second';"
	runtimeLoads{
		{"a CommonJS file", runtimeFiles{"f.js": answering("ok")}, "", "ok"},
		{"an ES module named .js", runtimeFiles{"f.js": "import os from 'node:os';\nexport default () => typeof os.EOL;"}, "", "string"},
		{"top-level await in a file", runtimeFiles{"f.mjs": "const v = await Promise.resolve('ok');\nexport default () => v;"}, "", "ok"},
		{"top-level await in a directory", runtimeFiles{
			"package.json": `{"type": "module"}`,
			"index.js":     "import { v } from './lib.js';\nexport default () => v;",
			"lib.js":       "export const v = await Promise.resolve('ok');",
		}, "", "ok"},
		{"CommonJS with a BOM and CRLF", runtimeFiles{"f.js": "\ufeff// note\r\nmodule.exports = () => `a\r\nb`;\r\n"}, "", "a\nb"},
		{"an ES module with a BOM and CRLF", runtimeFiles{"f.mjs": "\ufeffawait 0;\r\nexport default () => `a\r\nb`;\r\n"}, "", "a\nb"},
		{"a file is read by relative path while loading", runtimeFiles{
			"index.js": "const v = require('node:fs').readFileSync('data.txt');\nmodule.exports = () => v;",
			"data.txt": "ok",
		}, "", "ok"},
		{"main in package.json comes before index", runtimeFiles{
			"package.json": "\ufeff" + `{"main": "src/app.js"}`, "src/app.js": answering("app"), "index.js": answering("index"),
		}, "", "app"},
		{"index comes before other scripts", runtimeFiles{"a.js": answering("a"), "index.cjs": answering("index")}, "", "index"},
		{"the only script needs no entry", runtimeFiles{"./any.js": answering("ok")}, "", "ok"},
		{"an entry names a file and an export", runtimeFiles{"./lib/a.js": named, "index.js": ""}, "lib/a.two", "second"},
		{"an entry names an export of an ES module", runtimeFiles{"./a.mjs": "export const two = () => 'second'; export default () => 'no';"}, "a.two", "second"},
		{"a bare word is a file before it is an export", runtimeFiles{"index.js": named, "two.js": answering("file")}, "two", "file"},
		{"a single file ignores the entry's file", runtimeFiles{"f.js": named}, "other.two", "second"},
		{"a single file takes a bare word for its old name", runtimeFiles{"f.js": answering("ok")}, "hello", "ok"},
	}.answer(t, startNode(t))
}

func TestNodeExplainsCodeThatDoesNotLoad(t *testing.T) {
	const brokenModule = "export default () => 1;\nconst a = ;\n"
	const syntax = ":2: SyntaxError: Unexpected token ';'"
	runtimeLoads{
		{"a syntax error in CommonJS", runtimeFiles{"f.js": "// note\nconst a = ;\n"}, "", "f.js" + syntax},
		{"a syntax error after a BOM and CRLF", runtimeFiles{"f.js": "\ufeff// note\r\nconst a = ;\r\n"}, "", "f.js" + syntax},
		{"a syntax error in an ES module", runtimeFiles{"f.mjs": brokenModule}, "", "f.mjs" + syntax},
		{"a syntax error in a required file", runtimeFiles{"index.js": "require('./lib/a');", "lib/a.js": "\nconst a = ;"}, "", " lib/a.js" + syntax},
		{"a syntax error in an imported file", runtimeFiles{"index.mjs": "import './lib/a.mjs';", "lib/a.mjs": brokenModule}, "", " lib/a.mjs" + syntax},
		{"a file in UTF-16", runtimeFiles{"f.js": "\xff\xfe1\x00"}, "", "save it as UTF-8"},
		{"a throw while loading", runtimeFiles{"f.js": "\nthrow new RangeError('no');"}, "", "f.js:2: RangeError: no"},
		{"a missing required package", runtimeFiles{"f.js": "require('@acme/absent/sub');"}, "", `add "@acme/absent" to the dependencies in package.json`},
		{"a missing imported package", runtimeFiles{"f.mjs": "import 'absent';"}, "", `add "absent" to the dependencies in package.json`},
		{"a neighbour that was left behind", runtimeFiles{"f.js": "require('./lib');"}, "", "f.js:1: Error: Cannot find module './lib'; deploy the directory"},
		{"a missing export", runtimeFiles{"f.js": "exports.a = exports.b = () => 1;"}, "f.c", `f.js does not export a function "c"; it exports`},
		{"a missing script", runtimeFiles{"./index.js": ""}, "absent.run", `"absent.run" names no script`},
	}.fail(t, startNode(t))
}

// nodeGated is a body for runtimeProbe.streams.
const nodeGated = `
async function* gated(request) {
  yield 'first';
  await fetch(request.get('Gate'));
  console.log('request finished');
  yield 'last';
}`

func TestNodeAnswers(t *testing.T) {
	s := startNode(t)
	s.Create("out.js", `const paths = {
  throws() { throw new Error('secret'); },
  async rejects() { await null; throw new TypeError('later'); },
  nothing() {},
  full: async () => ({ status: 201, body: { a: 1 }, headers: { 'Set-Cookie': ['a=1', 'b=2'] } }),
  text: () => 'hi',
  bytes: () => Buffer.from('hi'),
  statusless: () => ({ body: 'hi', headers: { 'X-A': 1 } }),
  health: () => ({ status: 'ok' }),
  article: () => ({ title: 'a', body: 'b' }),
  empty: () => ({ status: 204, body: 'dropped' }),
  fetched: () => new Response('hi', { status: 202, headers: { 'X-A': '1' } }),
  chained: ({ response }) => response.status(418).set('X-A', '1').append('X-A', '2').json([1]),
  typed: ({ response }) => void response.type('csv').send('a,b'),
  cookies: ({ response }) => response.cookie('a', 'x y', { httpOnly: true }).clearCookie('b').sendStatus(202),
  redirect: ({ response }) => response.redirect(301, '/é'),
  file: ({ response }) => response.attachment('a.txt').sendFile(__filename + '.absent'),
  stream: ({ request }) => gated(request),
  async *broken() { yield 'first'; throw new Error('midway'); },
};
module.exports = (context) => paths[context.request.path.slice(1)](context);`+nodeGated)
	out := runtimeProbe{s, "out"}
	out.answers(t, []runtimeAnswer{
		{"a promise gives status, body and headers", "/full", 201, `{"a":1}`, http.Header{"Content-Type": {"application/json; charset=utf-8"}, "Set-Cookie": {"a=1", "b=2"}}},
		{"a string is HTML", "/text", 200, "hi", http.Header{"Content-Type": {"text/html; charset=utf-8"}}},
		{"a buffer is bytes", "/bytes", 200, "hi", http.Header{"Content-Type": {"application/octet-stream"}}},
		{"a result without status is 200", "/statusless", 200, "hi", http.Header{"X-A": {"1"}}},
		{"an object with a status of its own is data", "/health", 200, `{"status":"ok"}`, nil},
		{"an object with a body among other fields is data", "/article", 200, `{"title":"a","body":"b"}`, nil},
		{"204 has no body", "/empty", 204, "", nil},
		{"a fetch Response is relayed", "/fetched", 202, "hi", http.Header{"X-A": {"1"}}},
		{"status, set, append and json chain", "/chained", 418, "[1]", http.Header{"X-A": {"1", "2"}}},
		{"a function that sent need return nothing", "/typed", 200, "a,b", http.Header{"Content-Type": {"text/csv; charset=utf-8"}}},
		{"cookies are set and cleared", "/cookies", 202, "Accepted", http.Header{"Set-Cookie": {"a=x%20y; Path=/; HttpOnly", "b=; Path=/; Expires=Thu, 01 Jan 1970 00:00:00 GMT"}}},
		{"redirect encodes its location", "/redirect", 301, "Moved Permanently. Redirecting to /%C3%A9", http.Header{"Location": {"/%C3%A9"}}},
		{"sendFile of a missing file is 404", "/file", 404, "Not Found", nil},
	})
	t.Run("a stream arrives as it is made", func(t *testing.T) { out.streams(t, "/stream", func() {}) })
	t.Run("a stream that fails breaks off", func(t *testing.T) { out.breaksOff(t, "/broken", "Error: midway", "out.js:19") })
	t.Run("a throw is traced for the owner alone", func(t *testing.T) { out.failsPrivately(t, "/throws", "Error: secret", "out.js:2:") })
	t.Run("so is a rejection", func(t *testing.T) { out.failsPrivately(t, "/rejects", "TypeError: later", "out.js:3:") })
	t.Run("returning nothing is explained", func(t *testing.T) { out.failsPrivately(t, "/nothing", "returned nothing") })
	t.Run("an uncaught exception is traced by the file's own name", func(t *testing.T) {
		s.Create("late.js", "module.exports = (context, callback) => { setImmediate(() => { throw new Error('late'); }); };")
		s.Get("/late").Expect(t, 500, "")
		runtimeProbe{s, "late"}.logs(t, "Error: late", "late.js:1:")
	})
	t.Run("two parameters get a callback", func(t *testing.T) {
		s.Create("back.js", "module.exports = (context, callback) => { setImmediate(callback, 201, 'hi', { 'X-A': '1' }); };")
		stoketest.Contains(t, s.Get("/back").Expect(t, 201, "hi").Header.Get("X-A"), "1")
	})
}

func TestNodeReadsRequests(t *testing.T) {
	s := startNode(t)
	s.Create("in.js", `const paths = {
  body: (r) => ({ status: 200, body: [r.body] }),
  signed: (r) => require('node:crypto').createHmac('sha256', 'key').update(r.rawBody).digest('hex') + r.body.a,
  pipe: (r, response) => void r.pipe(response),
  returned: (r) => ({ status: 200, body: r }),
  events: (r) => new Promise((resolve) => {
    const chunks = [];
    r.on('data', (chunk) => chunks.push(chunk)).on('end', () => resolve(Buffer.concat(chunks)));
  }),
};
module.exports = ({ request, response }) => paths[request.path.slice(1)](request, response);`)
	const asJSON = "Content-Type: application/json"

	t.Run("the Express members describe the request", func(t *testing.T) {
		s.Run(runtimeFiles{"f.js": `module.exports = ({ request: r }) => [r.method, r.path, r.originalUrl, r.query, r.params,
  r.get('X-A'), r.hostname, r.protocol, r.ip === r.get('X-Forwarded-For'), r.is('json'), r.accepts('html', 'json')];`}.deploy(t, "members", "--url", "/users/{userId}")...)
		s.Post("/users/%C3%A9?q=1&q=2", "{}", asJSON, "X-A: a", "Host: "+publicHost(s)+":81", "Accept: text/html;q=0.5, application/json").Expect(t, 200,
			`["POST","/","/users/%C3%A9?q=1&q=2",{"q":["1","2"]},{"userId":"é"},"a","`+publicHost(s)+`","http",true,"json","json"]`)
	})
	t.Run("bodies are parsed by type", func(t *testing.T) {
		for _, c := range [][3]string{
			{"application/json", "\ufeff" + `{"a":"é"}`, `[{"a":"é"}]`},
			{"application/json", "", `[{}]`},
			{"application/cloudevents+json", "[1]", `[[1]]`},
			{"application/x-www-form-urlencoded", "a=1+2&b=%C3%A9", `[{"a":"1 2","b":"é"}]`},
			{"text/plain; charset=iso-8859-1", "\xe9", `["é"]`},
			{"application/octet-stream", "\xff", `[{"type":"Buffer","data":[255]}]`},
			{"image/png", "x", `[null]`},
		} {
			s.Post("/in/body", c[1], "Content-Type: "+c[0]).Expect(t, 200, c[2])
		}
	})
	t.Run("a compressed body is inflated", func(t *testing.T) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, "[1]")
		stoketest.Must(t, w.Close())
		s.Post("/in/body", packed.String(), asJSON, "Content-Encoding: gzip").Expect(t, 200, "[[1]]")
	})
	t.Run("bad JSON is the caller's mistake", func(t *testing.T) {
		s.Post("/in/body", "{", asJSON).Expect(t, 400, "cannot be parsed")
	})
	t.Run("rawBody has the bytes that were signed", func(t *testing.T) {
		const body = "{ \"a\" :\r\n\"\\u00e9\" }\n"
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write([]byte(body))
		s.Post("/in/signed", body, asJSON).Expect(t, 200, fmt.Sprintf("%xé", mac.Sum(nil)))
	})
	for _, path := range []string{"pipe", "returned", "events"} {
		t.Run("a body can be read again: "+path, func(t *testing.T) {
			runtimeProbe{s, "in"}.echoes(t, "/"+path, "application/octet-stream")
			runtimeProbe{s, "in"}.echoes(t, "/"+path, "image/png")
		})
	}
	t.Run("BODY_PARSER_LIMIT refuses more", func(t *testing.T) {
		s.Create("small.js", answering("ok"), "--env-var", "BODY_PARSER_LIMIT=1kb")
		s.Post("/small", strings.Repeat("x", 1025), "Content-Type: text/plain").Expect(t, 413, "BODY_PARSER_LIMIT")
		s.Post("/small", strings.Repeat("x", 1024), "Content-Type: text/plain").Expect(t, 200, "ok")
	})
}

func TestNodeFinishesRequestsBeforeItsShutdownHandler(t *testing.T) {
	s := startNode(t)
	s.Create("slow.js", `
process.once('SIGTERM', async () => { await null; console.log('handler ran'); process.exit(); });
process.on('exit', () => console.log('exit ran'));
module.exports = ({ request }) => gated(request);`+nodeGated)
	runtimeProbe{s, "slow"}.drains(t, "request finished", "handler ran", "exit ran")
}

func TestTheMainScriptIsFoundWhereToolsPutIt(t *testing.T) {
	s := startNode(t)
	for want, files := range map[string]map[string]string{
		"started":  {"package.json": `{"scripts": {"start": "node ./bin/www"}}`, "app.js": answering("app"), "bin/www": answering("started")},
		"compiled": {"jest.config.js": "", "dist/index.js": answering("compiled")},
		"nested":   {"src/index.js": answering("nested")},
	} {
		s.Deploy(want, stoketest.Dir(t, files))
		s.Get("/"+want).Expect(t, http.StatusOK, want)
	}
}
