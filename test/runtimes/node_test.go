package runtimes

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
	"github.com/stokefn/stoke/test/harness"
)

func TestNodeLoadsCode(t *testing.T) {
	harness.SkipIfShort(t)
	const named = "exports.one = () => 'first'; exports.two = () => 'second';"
	loadCases{
		{"a CommonJS file", sourceFiles{"f.js": harness.Answering("ok")}, "", "ok"},
		{"an ES module named .js", sourceFiles{"f.js": "import os from 'node:os';\nexport default () => typeof os.EOL;"}, "", "string"},
		{"top-level await in a file", sourceFiles{"f.mjs": "const v = await Promise.resolve('ok');\nexport default () => v;"}, "", "ok"},
		{"top-level await in a directory", sourceFiles{
			"package.json": `{"type": "module"}`,
			"index.js":     "import { v } from './lib.js';\nexport default () => v;",
			"lib.js":       "export const v = await Promise.resolve('ok');",
		}, "", "ok"},
		{"CommonJS with a BOM and CRLF", sourceFiles{"f.js": "\ufeff// note\r\nmodule.exports = () => `a\r\nb`;\r\n"}, "", "a\nb"},
		{"an ES module with a BOM and CRLF", sourceFiles{"f.mjs": "\ufeffawait 0;\r\nexport default () => `a\r\nb`;\r\n"}, "", "a\nb"},
		{"a file is read by relative path while loading", sourceFiles{
			"index.js": "const v = require('node:fs').readFileSync('data.txt');\nmodule.exports = () => v;",
			"data.txt": "ok",
		}, "", "ok"},
		{"main in package.json comes before index", sourceFiles{
			"package.json": "\ufeff" + `{"main": "src/app.js"}`, "src/app.js": harness.Answering("app"), "index.js": harness.Answering("index"),
		}, "", "app"},
		{"index comes before other scripts", sourceFiles{"a.js": harness.Answering("a"), "index.cjs": harness.Answering("index")}, "", "index"},
		{"the only script needs no entry", sourceFiles{"./any.js": harness.Answering("ok")}, "", "ok"},
		{"an entry names a file and an export", sourceFiles{"./lib/a.js": named, "index.js": ""}, "lib/a.two", "second"},
		{"an entry names an export of an ES module", sourceFiles{"./a.mjs": "export const two = () => 'second'; export default () => 'no';"}, "a.two", "second"},
		{"a bare word is a file before it is an export", sourceFiles{"index.js": named, "two.js": harness.Answering("file")}, "two", "file"},
		{"a single file ignores the entry's file", sourceFiles{"f.js": named}, "other.two", "second"},
		{"a single file accepts a bare word as its former file name", sourceFiles{"f.js": harness.Answering("ok")}, "hello", "ok"},
	}.checkResponses(t, harness.StartNode(t))
}

func TestNodeExplainsCodeThatDoesNotLoad(t *testing.T) {
	harness.SkipIfShort(t)
	const brokenModule = "export default () => 1;\nconst a = ;\n"
	const syntax = ":2: SyntaxError: Unexpected token ';'"
	loadCases{
		{"a syntax error in CommonJS", sourceFiles{"f.js": "// note\nconst a = ;\n"}, "", "f.js" + syntax},
		{"a syntax error after a BOM and CRLF", sourceFiles{"f.js": "\ufeff// note\r\nconst a = ;\r\n"}, "", "f.js" + syntax},
		{"a syntax error in an ES module", sourceFiles{"f.mjs": brokenModule}, "", "f.mjs" + syntax},
		{"a syntax error in a required file", sourceFiles{"index.js": "require('./lib/a');", "lib/a.js": "\nconst a = ;"}, "", " lib/a.js" + syntax},
		{"a syntax error in an imported file", sourceFiles{"index.mjs": "import './lib/a.mjs';", "lib/a.mjs": brokenModule}, "", " lib/a.mjs" + syntax},
		{"a file in UTF-16", sourceFiles{"f.js": "\xff\xfe1\x00"}, "", "save it as UTF-8"},
		{"a throw while loading", sourceFiles{"f.js": "\nthrow new RangeError('no');"}, "", "f.js:2: RangeError: no"},
		{"a missing required package", sourceFiles{"f.js": "require('@acme/absent/sub');"}, "", `add "@acme/absent" to the dependencies in package.json`},
		{"a missing imported package", sourceFiles{"f.mjs": "import 'absent';"}, "", `add "absent" to the dependencies in package.json`},
		{"a required file that was not deployed", sourceFiles{"f.js": "require('./lib');"}, "", "f.js:1: Error: Cannot find module './lib'; deploy the directory"},
		{"a missing export", sourceFiles{"f.js": "exports.a = exports.b = () => 1;"}, "f.c", `f.js does not export a function "c"; it exports`},
		{"a missing script", sourceFiles{"./index.js": ""}, "absent.run", `"absent.run" names no script`},
	}.checkLoadErrors(t, harness.StartNode(t))
}

// nodeGatedStream defines gated, a generator of the response that [functionChecker.checkStreaming] expects.
const nodeGatedStream = `
async function* gated(request) {
  yield 'first';
  await fetch(request.get('Gate'));
  console.log('request finished');
  yield 'last';
}`

func TestNodeWritesResponses(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("out.js", `const paths = {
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
module.exports = (context) => paths[context.request.path.slice(1)](context);`+nodeGatedStream)
	out := functionChecker{stoke, "out"}
	out.checkResponses(t, []responseCase{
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
	t.Run("a stream arrives as it is made", func(t *testing.T) { out.checkStreaming(t, "/stream", func() {}) })
	t.Run("a stream that fails is aborted", func(t *testing.T) { out.checkStreamAborts(t, "/broken", "Error: midway", "out.js:19") })
	t.Run("only the owner sees the stack trace of a throw", func(t *testing.T) { out.checkErrorIsPrivate(t, "/throws", "Error: secret", "out.js:2:") })
	t.Run("only the owner sees the stack trace of a rejection", func(t *testing.T) { out.checkErrorIsPrivate(t, "/rejects", "TypeError: later", "out.js:3:") })
	t.Run("returning nothing is explained", func(t *testing.T) { out.checkErrorIsPrivate(t, "/nothing", "returned nothing") })
	t.Run("an uncaught exception is traced by the file's own name", func(t *testing.T) {
		stoke.Create("late.js", "module.exports = (context, callback) => { setImmediate(() => { throw new Error('late'); }); };")
		stoke.Get("/late").Expect(t, 500, "")
		functionChecker{stoke, "late"}.awaitLog(t, "Error: late", "late.js:1:")
	})
	t.Run("two parameters get a callback", func(t *testing.T) {
		stoke.Create("back.js", "module.exports = (context, callback) => { setImmediate(callback, 201, 'hi', { 'X-A': '1' }); };")
		stoketest.Contains(t, stoke.Get("/back").Expect(t, 201, "hi").Header.Get("X-A"), "1")
	})
}

func TestNodeReadsRequests(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("in.js", `const paths = {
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
		stoke.Run(sourceFiles{"f.js": `module.exports = ({ request: r }) => [r.method, r.path, r.originalUrl, r.query, r.params,
  r.get('X-A'), r.hostname, r.protocol, r.ip === r.get('X-Forwarded-For'), r.is('json'), r.accepts('html', 'json')];`}.deployArgs(t, "members", "--url", "/users/{userId}")...)
		stoke.Post("/users/%C3%A9?q=1&q=2", "{}", asJSON, "X-A: a", "Host: "+harness.PublicHost(stoke)+":81", "Accept: text/html;q=0.5, application/json").Expect(t, 200,
			`["POST","/","/users/%C3%A9?q=1&q=2",{"q":["1","2"]},{"userId":"é"},"a","`+harness.PublicHost(stoke)+`","http",true,"json","json"]`)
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
			stoke.Post("/in/body", c[1], "Content-Type: "+c[0]).Expect(t, 200, c[2])
		}
	})
	t.Run("a compressed body is inflated", func(t *testing.T) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, "[1]")
		stoketest.Must(t, w.Close())
		stoke.Post("/in/body", packed.String(), asJSON, "Content-Encoding: gzip").Expect(t, 200, "[[1]]")
	})
	t.Run("bad JSON is the caller's mistake", func(t *testing.T) {
		stoke.Post("/in/body", "{", asJSON).Expect(t, 400, "cannot be parsed")
	})
	t.Run("rawBody has the bytes that were signed", func(t *testing.T) {
		const body = "{ \"a\" :\r\n\"\\u00e9\" }\n"
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write([]byte(body))
		stoke.Post("/in/signed", body, asJSON).Expect(t, 200, fmt.Sprintf("%xé", mac.Sum(nil)))
	})
	for _, path := range []string{"pipe", "returned", "events"} {
		t.Run("a body can be read again: "+path, func(t *testing.T) {
			functionChecker{stoke, "in"}.checkEcho(t, "/"+path, "application/octet-stream")
			functionChecker{stoke, "in"}.checkEcho(t, "/"+path, "image/png")
		})
	}
	t.Run("BODY_PARSER_LIMIT refuses more", func(t *testing.T) {
		stoke.Create("small.js", harness.Answering("ok"), "--env-var", "BODY_PARSER_LIMIT=1kb")
		stoke.Post("/small", strings.Repeat("x", 1025), "Content-Type: text/plain").Expect(t, 413, "BODY_PARSER_LIMIT")
		stoke.Post("/small", strings.Repeat("x", 1024), "Content-Type: text/plain").Expect(t, 200, "ok")
	})
}

func TestNodeFinishesRequestsBeforeItsShutdownHandler(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("slow.js", `
process.once('SIGTERM', async () => { await null; console.log('handler ran'); process.exit(); });
process.on('exit', () => console.log('exit ran'));
module.exports = ({ request }) => gated(request);`+nodeGatedStream)
	functionChecker{stoke, "slow"}.checkDrain(t, "request finished", "handler ran", "exit ran")
}

func TestTheMainScriptIsFoundWhereToolsPutIt(t *testing.T) {
	stoke := harness.StartNode(t)
	for want, files := range map[string]map[string]string{
		"started":  {"package.json": `{"scripts": {"start": "node ./bin/www"}}`, "app.js": harness.Answering("app"), "bin/www": harness.Answering("started")},
		"compiled": {"jest.config.js": "", "dist/index.js": harness.Answering("compiled")},
		"nested":   {"src/index.js": harness.Answering("nested")},
	} {
		stoke.Deploy(want, stoketest.Dir(t, files))
		stoke.Get("/"+want).Expect(t, http.StatusOK, want)
	}
}
