//go:build !cluster

package runtimes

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
	"github.com/stokefn/stoke/test/harness"
)

// This file checks that a single request, or a function that leaves processes or garbage behind,
// cannot bring down an instance that other requests need.

func TestOrphanedProcessesAreReaped(t *testing.T) {
	stoke := harness.StartServer(t, "--max-instance-processes=60")
	stoke.SetPoolSize(1, "python")
	const leaveTen = "for i in 1 2 3 4 5 6 7 8 9 10; do true & done"
	stoke.Create("node.js", "module.exports = async () => { require('child_process').execSync('"+leaveTen+"'); return process.env.HOSTNAME; };")
	stoke.Create("python.py", "import os, subprocess\ndef main():\n    subprocess.run('"+leaveTen+"', shell=True, check=True, capture_output=True)\n    return os.environ['HOSTNAME']")
	for _, path := range []string{"/node", "/python"} {
		var answers []stoketest.Response
		for range 20 {
			answers = append(answers, stoke.Get(path))
		}
		stoketest.Equal(t, "the number of instances at "+path, harness.CountDistinct(t, answers), 1)
	}
}

// garbageMaker is a Node function that keeps as many MiB of arrays alive as the query parameter live specifies.
// Each call replaces 40 MiB of those arrays. It responds with its instance's name and its heap limit in MiB.
const garbageMaker = `
const live = [];
const piece = () => Array.from({ length: 1 << 17 }, (_, i) => i + 0.5);
module.exports = async ({ request: { query } }) => {
	for (let i = 0; i < 40 || live.length < query.live; i++) if (live.push(piece()) > query.live) live.shift();
	return { instance: process.env.HOSTNAME, heap: require('v8').getHeapStatistics().heap_size_limit >> 20 };
};`

func TestNodeKeepsItsHeapWithinTheInstancesMemory(t *testing.T) {
	stoke := harness.StartServer(t, "--max-instance-memory=256MiB")
	for _, c := range []struct{ flag, live, heap string }{{"--maxmemory=0", "100", "208"}, {"--maxmemory=128", "45", "96"}, {"--maxmemory=1024", "300", "880"}} {
		name := "live" + c.live
		stoke.Create(name+".js", garbageMaker, c.flag)
		var answers []stoketest.Response
		for range 12 {
			answers = append(answers, stoke.Get("/"+name+"?live="+c.live).Expect(t, http.StatusOK, `"heap":`+c.heap))
		}
		stoketest.Equal(t, "the number of instances with "+c.flag, harness.CountDistinct(t, answers), 1)
	}
	stoke.Get("/live45?live=1000").Expect(t, http.StatusBadGateway, "out_of_memory")
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	stoketest.Must(t, err)
	stoketest.Must(t, w.Close())
	return packed.String()
}

func TestNodeRefusesABodyThatWouldExhaustItsMemory(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", "module.exports = async ({ request }) => `${process.env.HOSTNAME} ${request.rawBody.length}`;", "--rpp=100", "--maxmemory=128", "--concurrency=1")
	instance, _, _ := strings.Cut(stoke.Get("/f").Body, " ")
	const json, packed, asBytes = "Content-Type: application/json", "Content-Encoding: gzip", "Content-Type: application/octet-stream"
	objects := func(n int) string { return "[" + strings.Repeat("{},", n) + "{}]" }

	for name, answer := range map[string]stoketest.Response{
		"JSON that inflates": stoke.Post("/f", gzipped(t, objects(10<<20)), json, packed),
		"JSON of objects":    stoke.Post("/f", objects(1<<20), json),
		"a form":             stoke.Post("/f", strings.Repeat("a=&", 2<<20), "Content-Type: application/x-www-form-urlencoded"),
		"bytes":              stoke.Post("/f", strings.Repeat("x", 60<<20), asBytes),
	} {
		stoketest.Equal(t, "the status for "+name, answer.Status, http.StatusRequestEntityTooLarge)
	}

	// Each of these bodies fits in the instance's memory, but all twelve at once would not.
	affordable := gzipped(t, objects(300_000))
	for _, answer := range stoketest.InParallel(12, func(int) stoketest.Response { return stoke.Post("/f", affordable, json, packed) })() {
		answer.Expect(t, http.StatusOK, instance)
	}
	// Each of these bodies fits only after the earlier bodies have been garbage collected.
	for range 3 {
		stoke.Post("/f", strconv.Quote(strings.Repeat("x", 8<<20)), json).Expect(t, http.StatusOK, instance)
		stoke.Post("/f", strings.Repeat("x", 40<<20), asBytes).Expect(t, http.StatusOK, fmt.Sprint(instance, " ", 40<<20))
	}
}

func TestNodeRefusesABodyWhenTheFunctionHoldsTooMuchMemory(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", `
const kept = Array.from({ length: 70 }, () => new Array(1 << 17).fill(0.5)); // 70 MiB
module.exports = async () => process.env.HOSTNAME + ' '.repeat(kept.length - 70);`, "--maxmemory=128")
	instance := harness.InstanceOf(t, stoke.Get("/f"))
	answer := stoke.Post("/f", "["+strings.Repeat("{},", 350_000)+"{}]", "Content-Type: application/json")
	answer.Expect(t, http.StatusRequestEntityTooLarge, "the function's memory is in use")
	stoketest.Equal(t, "Retry-After", answer.Header.Get("Retry-After"), "1")
	stoke.Get("/f").Expect(t, http.StatusOK, instance)
}

func TestNodeAbortsAStalledUploadWhenOtherRequestsNeedItsMemory(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", "module.exports = async ({ request }) => String(request.rawBody.length);", "--rpp=100", "--maxmemory=128", "--concurrency=1")
	const asBytes, size = "Content-Type: application/octet-stream", 30 << 20
	stoke.Get("/f").Expect(t, http.StatusOK, "0")

	body, sender := io.Pipe()
	defer sender.Close()
	stalled := stoketest.InParallel(1, func(int) stoketest.Response { return stoke.Do(stoke.Request(http.MethodPost, "/f", body, asBytes)) })
	_, err := sender.Write(make([]byte, size+10<<20))
	stoketest.Must(t, err)

	stoketest.Eventually(t, "another large body is taken", func() bool {
		return stoke.Post("/f", strings.Repeat("x", size), asBytes).Status == http.StatusOK
	})
	stalled()[0].Expect(t, http.StatusRequestTimeout, "other requests needed its memory")
}

func TestATimerThatARequestStartedDoesNotKeepItsBody(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", `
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
		stoke.Post("/f", "{}", "Content-Type: application/json").Expect(t, http.StatusOK, "ok")
	}
	stoke.Get("/f").Expect(t, http.StatusOK, "kept 0")
}
