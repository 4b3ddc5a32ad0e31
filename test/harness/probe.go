package harness

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Probe is a Node function that responds with its instance's name. These query parameters make it do more first:
//
//   - log prints a text, and flood prints 60,000 lines.
//   - keep allocates and keeps that many MiB.
//   - gate fetches a URL.
//   - crash exits, spin loops forever, and hang never responds.
const Probe = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request: { query } }) => {
	if (query.log) console.log(query.log);
	if (query.keep) globalThis.kept = Buffer.alloc(query.keep << 20, 1);
	if (query.gate) await get(query.gate);
	if (query.crash) process.exit(7);
	if (query.spin) for (;;);
	if (query.hang) await new Promise(() => {});
	if (query.flood) for (let i = 0; i < 60000; i++) console.log('flood '.repeat(20));
	return process.env.HOSTNAME;
};`

// CountDistinct returns the number of different bodies among the responses. It ends the test unless every status is 200.
func CountDistinct(t *testing.T, answers []stoketest.Response) int {
	t.Helper()
	bodies := map[string]bool{}
	for _, answer := range answers {
		bodies[answer.Expect(t, http.StatusOK, "").Body] = true
	}
	return len(bodies)
}

// InstanceOf returns the name of the instance that sent a [Probe] response. It ends the test unless the status is 200.
func InstanceOf(t *testing.T, answer stoketest.Response) string {
	t.Helper()
	return answer.Expect(t, http.StatusOK, "-").Body
}

// CheckOutOfMemory checks that running out of memory fails one request, is logged, and leaves the function usable.
// The platform must have a [Probe] function named f, with a memory limit of 100 MiB.
func CheckOutOfMemory(t *testing.T, stoke *stoketest.Platform) {
	t.Helper()
	InstanceOf(t, stoke.Get("/f?keep=20"))
	stoke.Get("/f?keep=300&hang=1").Expect(t, http.StatusBadGateway, `"reason":"out_of_memory"`)
	InstanceOf(t, stoke.Get("/f?keep=20"))
	stoke.AwaitOutput("ran out of memory", "fn", "log", "f")
}
