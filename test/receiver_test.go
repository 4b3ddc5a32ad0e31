package test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// receiver is a Node function that logs each request, and then does as its query or its JSON body asks.
// With the variable MENDED it fails nothing.
const receiver = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request: { method, url, headers, query, body } }) => {
	const ask = { ...query, ...(typeof body === 'object' && body) };
	console.log(JSON.stringify({ method, url, headers, body: typeof body === 'string' ? body : JSON.stringify(body), at: Date.now() }));
	if (ask.gate) await get(ask.gate);
	const fails = !process.env.MENDED && headers['x-fission-invocation-attempt'] <= (ask.failures ?? Infinity);
	if (fails && ask.crash) process.exit(7);
	return fails && ask.fail ? { status: Number(ask.fail), body: 'no' } : { body: { got: body } };
};`

// A delivery is a request that a receiver logged.
type delivery struct {
	Method, URL, Body string
	Headers           map[string]string
	At                int64 // in Unix milliseconds
}

func (d delivery) id() string { return d.Headers["x-fission-invocation-id"] }

// expect checks headers, which are given as names and values in turn.
func (d delivery) expect(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := d.Headers[pairs[i]]; got != pairs[i+1] {
			t.Errorf("%s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

// deliveries waits until a receiver has logged at least n, and returns them all.
func deliveries(t *testing.T, s *stoketest.Platform, function string, n int) (all []delivery) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(function, " has had ", n, " events"), func() bool {
		all = nil
		for entry, err := range s.Client.Logs(t.Context(), s.Namespace, function, client.LogOptions{Tail: new(1000)}) {
			stoketest.Must(t, err)
			if d := new(delivery); json.Unmarshal([]byte(entry.Message), d) == nil {
				all = append(all, *d)
			}
		}
		return len(all) >= n
	})
	return all
}

// deadLetters waits until a function has exactly n.
func deadLetters(t *testing.T, s *stoketest.Platform, function string, n int) (letters []v1.DeadLetter) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(function, " has ", n, " dead letters"), func() bool {
		var err error
		letters, err = s.Client.DeadLetters(t.Context(), s.Namespace, client.DeadLetterOptions{Function: function}, 100)
		stoketest.Must(t, err)
		return len(letters) == n
	})
	return letters
}

// changes lists what a watch told of.
func changes(all []delivery) string {
	var list []string
	for _, d := range all {
		list = append(list, d.Headers["x-kubernetes-event-type"]+" "+d.Headers["ce-subject"])
	}
	return strings.Join(list, ", ")
}
