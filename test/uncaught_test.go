package test

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// careless is a Node function that lets errors go uncaught on request, and answers with its instance's name.
const careless = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request: { query } }) => {
	if (query.gate) await get(query.gate);
	if (query.reject) Promise.reject(new Error('nobody awaits this'));
	if (query.throw) await new Promise(() => setTimeout(() => { throw new Error('nobody catches this'); }));
	if (query.later) setTimeout(() => { throw new Error('after the answer'); }, 20);
	if (query.write) require('fs').writeFileSync('data.db', 'x');
	return process.env.HOSTNAME;
};`

func TestAnErrorThatNodeCodeDoesNotCatchFailsNoOtherRequest(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", careless, "--rpp=100")
	gate := s.NewGate(t)
	others := gate.Hold("/f", 5)
	first := s.Names("f")[0]
	logOfRequest := func(answer stoketest.Response, text string) {
		s.AwaitOutput(text, "fn", "log", "f", "--request-id", answer.Header.Get("X-Fission-Request-Id"))
	}

	logOfRequest(s.Get("/f?reject=1").Expect(t, http.StatusOK, first), "Unhandled promise rejection: Error: nobody awaits this")
	logOfRequest(s.Get("/f?throw=1").Expect(t, http.StatusInternalServerError, ""), "Uncaught exception: Error: nobody catches this")
	second := instanceOf(t, s.Get("/f"))
	if second == first {
		t.Error("the instance took a request after an uncaught exception")
	}
	gate.Open()
	for _, answer := range others() {
		answer.Expect(t, http.StatusOK, first)
	}
	s.AwaitGone(first)

	stop := s.SteadyLoad(t, "/f")
	s.AwaitGone(instanceOf(t, s.Get("/f?later=1")))
	stop()

	stoketest.Contains(t, s.Fail("fn", "test", "f", "-q", "write=1"), "read-only", "Write temporary files in os.tmpdir()")
}
