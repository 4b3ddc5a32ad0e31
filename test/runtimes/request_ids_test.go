package runtimes

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// checkRequestIDs checks that the log lines of concurrent requests to the function f get the right request IDs.
// It holds four requests at a gate together, each with a different word as its body. Each request must log exactly
// the given lines, with its word in place of %s. Finally a GET must fail, and its log must contain failureText.
func checkRequestIDs(t *testing.T, stoke *stoketest.Platform, gate *stoketest.Gate, failureText string, lines ...string) {
	t.Helper()
	const n = 4
	wait := stoketest.InParallel(n, func(i int) stoketest.Response { return stoke.Post("/f", fmt.Sprint("word", i), "X-Gate: "+gate.URL) })
	gate.Await(n)
	gate.Open()
	answers := wait()
	failed := stoke.Get("/f").Expect(t, http.StatusInternalServerError, "")
	harness.AwaitLog(t, stoke, "f", client.LogOptions{RequestID: harness.RequestID(failed), Text: failureText}, 1)
	for i, response := range answers {
		response.Expect(t, http.StatusOK, "")
		var got, want []string
		for _, entry := range harness.AwaitLog(t, stoke, "f", client.LogOptions{RequestID: harness.RequestID(response)}, len(lines)) {
			got = append(got, entry.Message)
		}
		for _, line := range lines {
			want = append(want, strings.ReplaceAll(line, "%s", fmt.Sprint("word", i)))
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("got %.80q, want %.80q", got, want)
		}
	}
}

// oneInstance holds the flags that make concurrent requests share one process.
var oneInstance = []string{"--requestsperpod=8", "--concurrency=1"}

func TestNodeLogLinesHaveRequestIDs(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", `console.log('loaded');
	module.exports = async ({ request }) => {
		if (request.method === 'GET') throw new Error('asked to');
		const word = request.rawBody.toString();
		console.log('before ' + word + '\n\n$& ' + word.repeat(4000));
		process.stderr.write('unended ' + word);
		await fetch(request.headers['x-gate']);
		const bytes = Buffer.from('é ' + word + '\n');
		process.stdout.write(bytes.subarray(0, 1));
		await new Promise((resolve) => {
			process.stdout.write(bytes.subarray(1), resolve);
		});
		setTimeout(() => console.log('later', word));
		return 'ok';
	};`, oneInstance...)
	checkRequestIDs(t, stoke, stoke.NewGate(t), "asked to", "before %s", "", "$& "+strings.Repeat("%s", 4000), "unended %s", "é %s", "later %s")
	if loaded := harness.AwaitLog(t, stoke, "f", client.LogOptions{Text: "loaded"}, 1)[0]; loaded.RequestID != "" {
		t.Errorf("got %+v, want no request ID", loaded)
	}
}

func TestLogLinesFromANodeServersListenersHaveRequestIDs(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", `module.exports = require('http').createServer((request, response) => {
		request.on('data', () => {}).on('end', () => response.end('ok', () => console.log('sent')));
		request.on('end', () => console.log('read'));
	});`)
	r := stoke.Post("/f", strings.Repeat("x", 1<<20)).Expect(t, http.StatusOK, "ok")
	harness.AwaitLog(t, stoke, "f", client.LogOptions{RequestID: harness.RequestID(r)}, 2)
}

func TestANodeFunctionCanTurnRequestIDsOff(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Printer, "-e", "STOKE_LOG_REQUEST_IDS=false")
	stoke.Post("/f", "hello").Expect(t, http.StatusOK, "ok")
	if entry := harness.AwaitLog(t, stoke, "f", client.LogOptions{}, 1)[0]; entry.RequestID != "" || entry.Message != "hello" {
		t.Errorf("got %+v", entry)
	}
}

func TestPythonLogLinesHaveRequestIDs(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Create("f.py", `
import logging, sys, threading, urllib.request
from concurrent.futures import ThreadPoolExecutor
from flask import request

logging.basicConfig(format="%(message)s")
pool = ThreadPoolExecutor(1)

def main():
    if request.method == "GET":
        raise ValueError("asked to")
    word = request.get_data(as_text=True)
    print("begun", word, end=" ")
    urllib.request.urlopen(request.headers["X-Gate"])
    print("ended\n\n" + word * 4000)
    logging.warning("logged %s", word)
    sys.stdout.buffer.write(b"bytes " + word.encode() + b"\n")
    pool.submit(print, "pool", word).result()
    thread = threading.Thread(target=print, args=("thread", word))
    thread.start()
    thread.join()
    print("unended", word, end="", flush=True)
    print("held", word, end="", file=sys.stderr)
    return "ok"
`, oneInstance...)
	checkRequestIDs(t, stoke, stoke.NewGate(t), "ValueError: asked to", "begun %s ended", "", strings.Repeat("%s", 4000), "logged %s", "bytes %s", "pool %s", "thread %s", "unended %s", "held %s")
}

func TestASGILogLinesHaveRequestIDs(t *testing.T) {
	stoke := harness.StartFlask(t)
	stoke.Create("f.py", `
import asyncio, urllib.request

async def later(word):
    print("task", word)

async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    if scope["method"] == "GET":
        raise ValueError("asked to")
    word = (await receive())["body"].decode()
    print("begun", word, end=" ")
    await asyncio.to_thread(urllib.request.urlopen, dict(scope["headers"])[b"x-gate"].decode())
    print("ended")
    await asyncio.get_running_loop().run_in_executor(None, print, "executor", word)
    await asyncio.create_task(later(word))
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
    print("after", word)
`, oneInstance...)
	checkRequestIDs(t, stoke, stoke.NewGate(t), "ValueError: asked to", "begun %s ended", "executor %s", "task %s", "after %s")
}

// checkGoLogLinesHaveRequestIDs runs within TestGoFunctions, so that only one test compiles the standard library.
func checkGoLogLinesHaveRequestIDs(t *testing.T, stoke *stoketest.Platform) {
	stoke.Deploy("f", stoketest.File(t, "f.go", `package main

import (
	"io"
	"log"
	"log/slog"
	"net/http"
)

func Handler(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		panic("asked to")
	}
	log.SetFlags(0)
	word, _ := io.ReadAll(r.Body)
	log.Printf("before %s\nand more", word)
	http.Get(r.Header.Get("X-Gate"))
	slog.Info("after", "word", string(word))
}`), oneInstance...)
	defer stoke.Run("fn", "delete", "f")
	checkRequestIDs(t, stoke, stoke.NewGate(t), "panic: asked to", "before %s", "and more", "INFO after word=%s")
}

func TestABinaryFunctionsLogLinesHaveRequestIDs(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.sh", `[ "$REQUEST_METHOD" = GET ] && exit 3
word=$(cat)
printf 'begun %s ' "$word" >&2
ls / >/dev/null
printf 'ended\nunended %s' "$word" >&2`, oneInstance...)
	for i, r := range stoketest.InParallel(4, func(i int) stoketest.Response { return stoke.Post("/f", fmt.Sprint(i)) })() {
		got := harness.AwaitLog(t, stoke, "f", client.LogOptions{RequestID: harness.RequestID(r.Expect(t, http.StatusOK, ""))}, 2)
		if len(got) != 2 || got[0].Message != fmt.Sprint("begun ", i, " ended") || got[1].Message != fmt.Sprint("unended ", i) {
			t.Errorf("got %+v", got)
		}
	}
	harness.AwaitLog(t, stoke, "f", client.LogOptions{RequestID: harness.RequestID(stoke.Get("/f")), Text: "exit status 3"}, 1)
}
