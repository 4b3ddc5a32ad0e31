package test

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// probe is a Node function that misbehaves on request, and answers with its instance's name.
const probe = `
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

// distinct expects every answer to be a success, and counts the different ones.
func distinct(t *testing.T, answers []stoketest.Response) int {
	t.Helper()
	bodies := map[string]bool{}
	for _, answer := range answers {
		bodies[answer.Expect(t, http.StatusOK, "").Body] = true
	}
	return len(bodies)
}

// instanceOf returns which instance of a probe gave an answer.
func instanceOf(t *testing.T, answer stoketest.Response) string {
	t.Helper()
	return answer.Expect(t, http.StatusOK, "-").Body
}
