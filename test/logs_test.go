package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// printing prints a request's body, to stderr if the path says so.
const printing = `module.exports = async ({ request }) => {
	console[request.path === '/err' ? 'error' : 'log']('%s', request.rawBody.toString());
	return 'ok';
};`

func requestID(r stoketest.Response) string { return r.Header.Get("X-Fission-Request-ID") }

// say has the function f, which is [printing], print a text, and returns the entry once it is stored.
func say(t *testing.T, s *stoketest.Platform, path, text string) v1.LogEntry {
	t.Helper()
	id := requestID(s.Post(path, text).Expect(t, http.StatusOK, "ok"))
	return awaitLog(t, s, "f", client.LogOptions{RequestID: id}, 1)[0]
}

// slowStart is in the note that a log gets when a pod takes over five seconds to start.
// Whether a test meets that note depends on how busy the cluster is. A server on one machine never writes it.
const slowStart = "an instance is slow to start"

// logOf returns what `stoke fn log` prints, without notes of slow starts.
func logOf(s *stoketest.Platform, function string, flags ...string) string {
	lines := strings.Split(s.Run(append([]string{"fn", "log", function}, flags...)...), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, slowStart) }), "\n")
}

// awaitLog returns the entries that options select, once there are so many. It leaves out notes of slow starts.
func awaitLog(t *testing.T, s *stoketest.Platform, function string, opts client.LogOptions, count int) (entries []v1.LogEntry) {
	t.Helper()
	opts.Tail = new(10_000)
	stoketest.Eventually(t, fmt.Sprintf("%s has logged %d lines for %+v", function, count, opts), func() bool {
		entries = nil
		for entry, err := range s.Client.Logs(t.Context(), s.Namespace, function, opts) {
			stoketest.Must(t, err)
			if !strings.Contains(entry.Message, slowStart) {
				entries = append(entries, entry)
			}
		}
		return len(entries) >= count
	})
	return entries
}

func TestLogsAreFiltered(t *testing.T) { testLogFilters(t, startNode(t)) }

func testLogFilters(t *testing.T, s *stoketest.Platform) {
	s.Create("f.js", printing)
	first := say(t, s, "/f", "Paid 100%")
	second := say(t, s, "/f/err", "ÉCHEC a.b")
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", printing+"// again"))
	third := say(t, s, "/f", "paid 'twice'")
	stamp := second.Time.Format(time.RFC3339Nano)
	for flags, want := range map[string][]v1.LogEntry{
		"--search=PAID":                   {first, third},
		"--search=paid --recordcount=1":   {third},
		"--search=échec":                  {second},
		"--search=%":                      {first},
		"--search=.":                      {second},
		"--search='":                      {third},
		"--search=_":                      nil,
		"--stream=stderr":                 {second},
		"--version=1":                     {first, second},
		"--version=f-v2":                  {third},
		"--version=9":                     nil,
		"--version=v1 --search=paid":      {first},
		"--pod=" + third.Instance:         {third},
		"--request-id=" + first.RequestID: {first},
		"--since=" + stamp:                {second, third},
		"--until=" + stamp:                {first},
		"--follow --until=" + stamp:       {first},
		"--since=1d":                      {first, second, third},
		"--since=2001-01-01 --until=1h":   nil,
	} {
		var lines []string
		for _, entry := range want {
			lines = append(lines, entry.Message)
		}
		if got := logOf(s, "f", strings.Fields(flags)...); got != strings.Join(lines, "\n") {
			t.Errorf("%s: got %q, want %q", flags, got, lines)
		}
	}
	stoketest.Contains(t, s.Run("fn", "log", "f", "--detail"), " f-v1 "+second.Instance+" stderr "+second.RequestID+" ÉCHEC")

	var followed []string
	for entry, err := range s.Client.Logs(t.Context(), s.Namespace, "f", client.LogOptions{Follow: true, Text: "paid", Version: "2", Stream: v1.StreamStdout}) {
		stoketest.Must(t, err)
		if followed = append(followed, entry.Message); len(followed) == 2 {
			break
		}
		say(t, s, "/f", "other")
		say(t, s, "/f/err", "not paid")
		say(t, s, "/f", "PAID again")
	}
	if !slices.Equal(followed, []string{third.Message, "PAID again"}) {
		t.Errorf("followed %q", followed)
	}
}

func TestBadLogFiltersAreExplained(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", printing)
	for flags, want := range map[string]string{
		"--since=yesterday":     "such as 10m",
		"--until=-5m":           "how long ago",
		"--since=1m --until=1h": "must be before",
		"--stream=out":          "stdout, stderr or platform",
		"--version=g-v1":        "such as f-v1",
		"--request-id=é":        "X-Fission-Request-ID",
		"--search=\xff":         "UTF-8",
	} {
		stoketest.Contains(t, s.Fail(append([]string{"fn", "log", "f"}, strings.Fields(flags)...)...), want)
	}
}

// wantAttributed holds several requests at a gate together. Each sends a word, and must print these
// lines and no others, with the word for %s. Then a request fails, and must be told why.
func wantAttributed(t *testing.T, s *stoketest.Platform, gate *stoketest.Gate, why string, lines ...string) {
	t.Helper()
	const n = 4
	wait := stoketest.InParallel(n, func(i int) stoketest.Response { return s.Post("/f", fmt.Sprint("word", i), "X-Gate: "+gate.URL) })
	gate.Await(n)
	gate.Open()
	answers := wait()
	failed := s.Get("/f").Expect(t, http.StatusInternalServerError, "")
	awaitLog(t, s, "f", client.LogOptions{RequestID: requestID(failed), Text: why}, 1)
	for i, r := range answers {
		r.Expect(t, http.StatusOK, "")
		var got, want []string
		for _, entry := range awaitLog(t, s, "f", client.LogOptions{RequestID: requestID(r)}, len(lines)) {
			got = append(got, entry.Message)
		}
		for _, line := range lines {
			want = append(want, strings.ReplaceAll(line, "%s", fmt.Sprint("word", i)))
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("got %.80q, want %.80q", got, want)
		}
	}
}

// oneInstance makes requests share a process.
var oneInstance = []string{"--requestsperpod=8", "--concurrency=1"}

func TestNodeLinesCarryTheirRequestsID(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", `console.log('loaded');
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
	wantAttributed(t, s, s.NewGate(t), "asked to", "before %s", "", "$& "+strings.Repeat("%s", 4000), "unended %s", "é %s", "later %s")
	if loaded := awaitLog(t, s, "f", client.LogOptions{Text: "loaded"}, 1)[0]; loaded.RequestID != "" {
		t.Errorf("got %+v, which is no request's", loaded)
	}
}

func TestANodeServersListenersCarryTheirRequestsID(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", `module.exports = require('http').createServer((request, response) => {
		request.on('data', () => {}).on('end', () => response.end('ok', () => console.log('sent')));
		request.on('end', () => console.log('read'));
	});`)
	r := s.Post("/f", strings.Repeat("x", 1<<20)).Expect(t, http.StatusOK, "ok")
	awaitLog(t, s, "f", client.LogOptions{RequestID: requestID(r)}, 2)
}

func TestANodeFunctionCanDoWithoutRequestIDs(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", printing, "-e", "STOKE_LOG_REQUEST_IDS=false")
	s.Post("/f", "hello").Expect(t, http.StatusOK, "ok")
	if entry := awaitLog(t, s, "f", client.LogOptions{}, 1)[0]; entry.RequestID != "" || entry.Message != "hello" {
		t.Errorf("got %+v", entry)
	}
}

func TestPythonLinesCarryTheirRequestsID(t *testing.T) {
	s := startFlask(t)
	s.Create("f.py", `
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
	wantAttributed(t, s, s.NewGate(t), "ValueError: asked to", "begun %s ended", "", strings.Repeat("%s", 4000), "logged %s", "bytes %s", "pool %s", "thread %s", "unended %s", "held %s")
}

func TestAnAsyncPythonAppsLinesCarryTheirRequestsID(t *testing.T) {
	s := startFlask(t)
	s.Create("f.py", `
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
	wantAttributed(t, s, s.NewGate(t), "ValueError: asked to", "begun %s ended", "executor %s", "task %s", "after %s")
}

// checkGoLinesCarryTheirRequestsID is a part of TestGoFunctions, so that only one test compiles the standard library.
func checkGoLinesCarryTheirRequestsID(t *testing.T, s *stoketest.Platform) {
	s.Deploy("f", stoketest.File(t, "f.go", `package main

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
	defer s.Run("fn", "delete", "f")
	wantAttributed(t, s, s.NewGate(t), "panic: asked to", "before %s", "and more", "INFO after word=%s")
}

func TestAProgramsLinesCarryTheirRequestsID(t *testing.T) {
	s := startNode(t)
	s.Create("f.sh", `[ "$REQUEST_METHOD" = GET ] && exit 3
word=$(cat)
printf 'begun %s ' "$word" >&2
ls / >/dev/null
printf 'ended\nunended %s' "$word" >&2`, oneInstance...)
	for i, r := range stoketest.InParallel(4, func(i int) stoketest.Response { return s.Post("/f", fmt.Sprint(i)) })() {
		got := awaitLog(t, s, "f", client.LogOptions{RequestID: requestID(r.Expect(t, http.StatusOK, ""))}, 2)
		if len(got) != 2 || got[0].Message != fmt.Sprint("begun ", i, " ended") || got[1].Message != fmt.Sprint("unended ", i) {
			t.Errorf("got %+v", got)
		}
	}
	awaitLog(t, s, "f", client.LogOptions{RequestID: requestID(s.Get("/f")), Text: "exit status 3"}, 1)
}

func TestAnEventsLinesAndItsDeathCarryItsID(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "module.exports = async () => { console.log('refusing'); return { status: 400 }; };")
	id := s.Run("fn", "test", "f", "--async")
	s.AwaitOutput("refusing", "fn", "log", "f", "--request-id", id)
	s.AwaitOutput("is a dead letter", "fn", "log", "f", "--request-id", id, "--stream=platform")
}
