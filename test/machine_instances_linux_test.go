//go:build !cluster

package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// This file checks that one request, or a function's habit, does not take its instance from the other requests.

func TestOrphansAreReaped(t *testing.T) {
	s := startServer(t, "--max-instance-processes=60")
	s.SetPoolSize(1, "python")
	const leaveTen = "for i in 1 2 3 4 5 6 7 8 9 10; do true & done"
	s.Create("node.js", "module.exports = async () => { require('child_process').execSync('"+leaveTen+"'); return process.env.HOSTNAME; };")
	s.Create("python.py", "import os, subprocess\ndef main():\n    subprocess.run('"+leaveTen+"', shell=True, check=True, capture_output=True)\n    return os.environ['HOSTNAME']")
	for _, path := range []string{"/node", "/python"} {
		var answers []stoketest.Response
		for range 20 {
			answers = append(answers, s.Get(path))
		}
		stoketest.Equal(t, "the number of instances at "+path, distinct(t, answers), 1)
	}
}

// churner keeps some MiB of objects alive, and replaces a part of them in each call.
const churner = `
const live = [];
const piece = () => Array.from({ length: 1 << 17 }, (_, i) => i + 0.5);
module.exports = async ({ request: { query } }) => {
	for (let i = 0; i < 40 || live.length < query.live; i++) if (live.push(piece()) > query.live) live.shift();
	return { instance: process.env.HOSTNAME, heap: require('v8').getHeapStatistics().heap_size_limit >> 20 };
};`

func TestNodeKeepsItsHeapWithinTheInstancesMemory(t *testing.T) {
	s := startServer(t, "--max-instance-memory=256MiB")
	for _, c := range []struct{ flag, live, heap string }{{"--maxmemory=0", "100", "208"}, {"--maxmemory=128", "45", "96"}, {"--maxmemory=1024", "300", "880"}} {
		name := "live" + c.live
		s.Create(name+".js", churner, c.flag)
		var answers []stoketest.Response
		for range 12 {
			answers = append(answers, s.Get("/"+name+"?live="+c.live).Expect(t, http.StatusOK, `"heap":`+c.heap))
		}
		stoketest.Equal(t, "the number of instances with "+c.flag, distinct(t, answers), 1)
	}
	s.Get("/live45?live=1000").Expect(t, http.StatusBadGateway, "out_of_memory")
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	stoketest.Must(t, err)
	stoketest.Must(t, w.Close())
	return packed.String()
}

func TestNodeRefusesABodyThatItCannotAfford(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "module.exports = async ({ request }) => `${process.env.HOSTNAME} ${request.rawBody.length}`;", "--rpp=100", "--maxmemory=128", "--concurrency=1")
	instance, _, _ := strings.Cut(s.Get("/f").Body, " ")
	const json, packed, asBytes = "Content-Type: application/json", "Content-Encoding: gzip", "Content-Type: application/octet-stream"
	objects := func(n int) string { return "[" + strings.Repeat("{},", n) + "{}]" }

	for name, answer := range map[string]stoketest.Response{
		"JSON that inflates": s.Post("/f", gzipped(t, objects(10<<20)), json, packed),
		"JSON of objects":    s.Post("/f", objects(1<<20), json),
		"a form":             s.Post("/f", strings.Repeat("a=&", 2<<20), "Content-Type: application/x-www-form-urlencoded"),
		"bytes":              s.Post("/f", strings.Repeat("x", 60<<20), asBytes),
	} {
		stoketest.Equal(t, "the status for "+name, answer.Status, http.StatusRequestEntityTooLarge)
	}

	// Each of these fits, and all together would not.
	affordable := gzipped(t, objects(300_000))
	for _, answer := range stoketest.InParallel(12, func(int) stoketest.Response { return s.Post("/f", affordable, json, packed) })() {
		answer.Expect(t, http.StatusOK, instance)
	}
	// Each of these fits once the garbage of the earlier ones has been collected.
	for range 3 {
		s.Post("/f", strconv.Quote(strings.Repeat("x", 8<<20)), json).Expect(t, http.StatusOK, instance)
		s.Post("/f", strings.Repeat("x", 40<<20), asBytes).Expect(t, http.StatusOK, fmt.Sprint(instance, " ", 40<<20))
	}
}

func TestNodeRefusesABodyThatDoesNotFitBesideWhatTheFunctionKeeps(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", `
const kept = Array.from({ length: 70 }, () => new Array(1 << 17).fill(0.5)); // 70 MiB
module.exports = async () => process.env.HOSTNAME + ' '.repeat(kept.length - 70);`, "--maxmemory=128")
	instance := instanceOf(t, s.Get("/f"))
	answer := s.Post("/f", "["+strings.Repeat("{},", 350_000)+"{}]", "Content-Type: application/json")
	answer.Expect(t, http.StatusRequestEntityTooLarge, "the function's memory is in use")
	stoketest.Equal(t, "Retry-After", answer.Header.Get("Retry-After"), "1")
	s.Get("/f").Expect(t, http.StatusOK, instance)
}

func TestAStalledUploadGivesUpItsPartOfANodeInstancesMemory(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "module.exports = async ({ request }) => String(request.rawBody.length);", "--rpp=100", "--maxmemory=128", "--concurrency=1")
	const asBytes, size = "Content-Type: application/octet-stream", 30 << 20
	s.Get("/f").Expect(t, http.StatusOK, "0")

	body, sender := io.Pipe()
	defer sender.Close()
	stalled := stoketest.InParallel(1, func(int) stoketest.Response { return s.Do(s.Request(http.MethodPost, "/f", body, asBytes)) })
	_, err := sender.Write(make([]byte, size+10<<20))
	stoketest.Must(t, err)

	stoketest.Eventually(t, "another large body is taken", func() bool {
		return s.Post("/f", strings.Repeat("x", size), asBytes).Status == http.StatusOK
	})
	stalled()[0].Expect(t, http.StatusRequestTimeout, "other requests needed its memory")
}

func TestATimerThatARequestStartedDoesNotKeepItsBody(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", `
const bodies = [];
const startTimer = () => setInterval(() => {}, 60000);
module.exports = async ({ request }) => {
	if (request.method === 'GET') return gc(), 'kept ' + bodies.filter((body) => body.deref()).length;
	bodies.push(new WeakRef(request.body));
	startTimer();
	return 'ok';
};
require('v8').setFlagsFromString('--expose-gc');
const gc = require('vm').runInNewContext('gc');`, "--concurrency=1")
	for range 5 {
		s.Post("/f", "{}", "Content-Type: application/json").Expect(t, http.StatusOK, "ok")
	}
	s.Get("/f").Expect(t, http.StatusOK, "kept 0")
}
