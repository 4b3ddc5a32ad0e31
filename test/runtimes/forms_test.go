package runtimes

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

const fetchHandler = `export default {
  async fetch(request, env) {
    const url = new URL(request.url);
    if (url.pathname === '/echo') return new Response(request.body);
    if (url.pathname === '/throws') throw new Error('secret');
    if (url.pathname === '/cookies') return new Response(null, { status: 204, headers: [['Set-Cookie', 'a=1'], ['Set-Cookie', 'b=2']] });
    if (url.pathname === '/stream') return new Response(gated(request.headers.get('Gate')).pipeThrough(new TextEncoderStream()));
    return new Response(url.pathname + url.search + ' ' + env.MOOD, { status: 401 });
  },
};
const gated = (gate) => ReadableStream.from((async function* () { yield 'first'; await fetch(gate); yield 'last'; })());`

func TestFetchHandlers(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Run(sourceFiles{"f.mjs": fetchHandler}.deployArgs(t, "f", "-e", "MOOD=calm")...)
	f := functionChecker{stoke, "f"}
	f.checkResponses(t, []responseCase{
		{"the URL lacks the route's prefix, and the status is kept", "/a?b=1", 401, "/a?b=1 calm", nil},
		{"cookies stay separate", "/cookies", 204, "", http.Header{"Set-Cookie": {"a=1", "b=2"}}},
	})
	t.Run("bodies arrive whole", func(t *testing.T) { f.checkEcho(t, "/echo", "application/json") })
	t.Run("a response is streamed", func(t *testing.T) { f.checkStreaming(t, "/stream", func() {}) })
	t.Run("an error is private", func(t *testing.T) { f.checkErrorIsPrivate(t, "/throws", "Error: secret", "f.mjs:5") })

	t.Run("exports that are named for methods", func(t *testing.T) {
		stoke.Run(sourceFiles{"route.mjs": `export const GET = () => new Response('got', { status: 201 });
export const POST = async (request) => Response.json(await request.json());`}.deployArgs(t, "methods")...)
		stoke.Get("/methods").Expect(t, http.StatusCreated, "got")
		stoke.Post("/methods", `{"a": 1}`).Expect(t, http.StatusOK, `{"a":1}`)
		refusal := stoke.Do(stoke.Request(http.MethodDelete, "/methods", nil)).Expect(t, http.StatusMethodNotAllowed, "")
		stoketest.Equal(t, "Allow", refusal.Header.Get("Allow"), "GET, HEAD, POST, OPTIONS")
	})
}

func TestARelayedResponseMatchesItsHeaders(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Run(sourceFiles{"f.js": `const upstream = require('node:http').createServer((req, res) => {
  res.writeHead(202, { 'Content-Encoding': 'gzip' }).end(require('node:zlib').gzipSync('x'.repeat(5000)));
}).listen(0, '127.0.0.1');
module.exports = async ({ request }) => {
  const response = await fetch('http://127.0.0.1:' + upstream.address().port);
  if (request.path === '/copied') return new Response(response.body, response);
  if (request.path === '/compressed') return new Response(response.body.pipeThrough(new CompressionStream('gzip')), response);
  return response;
};`}.deployArgs(t, "f")...)

	for _, path := range []string{"/same", "/copied", "/compressed"} {
		response := stoke.Get("/f"+path, "Accept-Encoding: gzip").Expect(t, http.StatusAccepted, "")
		var body io.Reader = strings.NewReader(response.Body)
		var err error
		if response.Header.Get("Content-Encoding") == "gzip" {
			body, err = gzip.NewReader(body)
			stoketest.Must(t, err)
		}
		text, err := io.ReadAll(body)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the length at "+path, len(text), 5000)
	}
}

func TestAStyleThatExportsCannotShow(t *testing.T) {
	harness.SkipIfShort(t)
	const failure = "Internal Server Error"
	nodeStyle := sourceFiles{"f.js": "module.exports = (req, res) => { setTimeout(() => res.writeHead(401).end(req.url)); };"}
	fetchStyle := sourceFiles{"f.mjs": "export default (request) => new Response(new URL(request.url).pathname, { status: 401 });"}
	lambdaStyle := sourceFiles{"f.js": "module.exports = async (event) => ({ statusCode: event.headers?.token ? 200 : 401, body: event.rawPath });"}
	deployCases{
		{name: "(req, res) with the flag", files: nodeStyle, flags: []string{"--style=node"}, path: "/a", status: 401, body: "/a"},
		{name: "(req, res) without it", files: nodeStyle, status: 500, body: failure, logged: "--style node"},
		{name: "a Request with the flag", files: fetchStyle, flags: []string{"--style=fetch"}, path: "/a", status: 401, body: "/a"},
		{name: "a Request without it", files: fetchStyle, status: 500, body: failure, logged: "--style fetch"},
		{name: "an event with the flag", files: lambdaStyle, flags: []string{"--style=lambda"}, path: "/a", status: 401, body: "/a"},
		{name: "an event without it", files: lambdaStyle, status: 500, body: failure, logged: "--style lambda"},
		{name: "an unnamed function's Lambda result", files: sourceFiles{"f.js": "module.exports = async () => ({ statusCode: 404, body: 'none' });"}, status: 404, body: "none"},
		{
			name:  "the same result is data in Fission's style",
			files: sourceFiles{"f.js": "module.exports = async () => ({ statusCode: 404 });"}, flags: []string{"--style=fission"},
			body: `{"statusCode":404}`,
		},
		{name: "an export named handler in Fission's form", files: sourceFiles{"f.js": "exports.handler = async (context) => ({ status: 201, body: context.request.path });"}, path: "/a", status: 201, body: "/a"},
		{name: "a Lambda handler that ignores its context", files: sourceFiles{"f.js": "exports.handler = async (event, context) => ({ statusCode: 201, body: 'ok' });"}, status: 201, body: "ok"},
		{name: "a Lambda handler that takes its context apart", files: sourceFiles{"f.js": "exports.handler = async (event, { awsRequestId }) => ({ ok: !!awsRequestId });"}, body: `{"ok":true}`},
		{name: "a Lambda handler that passes its context on", files: sourceFiles{"f.js": "exports.handler = async (e, c) => ({ ok: Boolean(c) });"}, body: `{"ok":true}`},
		{name: "middleware that is named handler", files: sourceFiles{"f.js": "exports.handler = (req, res, next) => res.end();"}, status: 500, body: failure, logged: "--style node"},
		{name: "a Lambda handler that calls back", files: sourceFiles{"f.js": "exports.handler = (e, c, done) => setTimeout(done, 1, null, { statusCode: 201, body: 'ok' });"}, status: 201, body: "ok"},
		{name: "a Python function's Lambda result", files: sourceFiles{"f.py": "def main(): return {'statusCode': 404, 'body': 'none'}"}, status: 404, body: "none"},
		{
			name:  "a Python handler logs and returns as on Lambda",
			files: sourceFiles{"f.py": "import decimal, logging\nlog = logging.getLogger()\nlog.setLevel('INFO')\ndef handler(event, context):\n log.info('called')\n return [decimal.Decimal(2)]"},
			body:  "[2]", logged: "INFO called",
		},
		{name: "a Python handler with the flag", files: sourceFiles{"f.py": "def main(a, b): return a['rawPath']"}, flags: []string{"--style=lambda"}, path: "/a", body: "/a"},
		{name: "a Python handler without it", files: sourceFiles{"f.py": "def main(a, b): return a['rawPath']"}, refusal: "--style lambda"},
	}.check(t, harness.StartFlask(t))
}

var lambdaHandlers = map[string]string{
	"node.mjs": `export const handler = async (event, context) => {
  if (event.rawPath === '/binary') return { statusCode: 200, body: event.body, isBase64Encoded: event.isBase64Encoded };
  const body = JSON.stringify({ ...event, hasTime: context.getRemainingTimeInMillis() > 0 });
  return { statusCode: 403, headers: { 'X-One': 1 }, cookies: ['a=1', 'b=2'], body };
};`,
	"python.py": `import json
def lambda_handler(event, context):
    if event['rawPath'] == '/binary':
        return {'statusCode': 200, 'body': event['body'], 'isBase64Encoded': event['isBase64Encoded']}
    body = json.dumps({**event, 'hasTime': context.get_remaining_time_in_millis() > 0})
    return {'statusCode': 403, 'headers': {'X-One': 1}, 'cookies': ['a=1', 'b=2'], 'body': body}
`,
}

func TestLambdaHandlers(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartFlask(t)
	type event struct {
		RawPath, Path, HTTPMethod, Body string
		Cookies                         []string
		QueryStringParameters           map[string]string
		RequestContext                  struct{ HTTP struct{ Method string } }
		HasTime                         bool
	}
	want := event{RawPath: "/a", Path: "/a", HTTPMethod: "POST", Body: "{é", Cookies: []string{"c=3"}, QueryStringParameters: map[string]string{"q": "1,2"}, HasTime: true}
	want.RequestContext.HTTP.Method = "POST"

	for file, code := range lambdaHandlers {
		name, _, _ := strings.Cut(file, ".")
		t.Run(name, func(t *testing.T) {
			stoke.Run(sourceFiles{file: code}.deployArgs(t, name)...)
			response := stoke.Post("/"+name+"/a?q=1&q=2", "{é", "Content-Type: application/json", "Cookie: c=3").Expect(t, http.StatusForbidden, "")
			var got event
			stoketest.Must(t, json.Unmarshal([]byte(response.Body), &got))
			stoketest.Equal(t, "the event", got, want)
			stoketest.Equal(t, "X-One", response.Header.Get("X-One"), "1")
			stoketest.Equal(t, "Set-Cookie", response.Header.Values("Set-Cookie"), []string{"a=1", "b=2"})

			const binary = "\x00\xff\xfe"
			echoed := stoke.Post("/"+name+"/binary", binary).Body
			stoketest.Equal(t, "the binary body", base64.StdEncoding.EncodeToString([]byte(echoed)), "AP/+")
		})
	}
}

func TestHonoAppsDeployUnchanged(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"src/index.ts": `import { Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
const app = new Hono().use('/admin/*', bearerAuth({ token: 'key' }));
app.post('/admin/:id', async (c) => c.json({ id: c.req.param('id'), ...(await c.req.json<object>()) }, 201));
export default app;`,
		"src/serve.ts": "import { serve } from '@hono/node-server';\nimport app from './index.js';\nserve({ fetch: app.fetch, port: 3000 });",
	})
	stoketest.NeedNodeLibrary(t, dir, "hono", "hono")
	stoketest.NeedNodeLibrary(t, dir, "@hono/node-server", "@hono/node-server")
	for name, entry := range map[string]string{"exported": "", "served": "src/serve.ts"} {
		stoke.Deploy(name, dir, "--entrypoint="+entry)
		stoke.Post("/"+name+"/admin/7", "{}").Expect(t, http.StatusUnauthorized, "")
		stoke.Post("/"+name+"/admin/7", `{"a": 1}`, "Authorization: Bearer key").Expect(t, http.StatusCreated, `{"id":"7","a":1}`)
		stoke.Get("/"+name+"/absent").Expect(t, http.StatusNotFound, "")
	}
}
