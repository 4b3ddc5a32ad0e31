package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Receiver is a Node function that logs each request as a [Delivery]. These fields of the query or the JSON body control it:
//
//   - gate is a URL to fetch before responding.
//   - fail is a status to respond with, and crash makes the process exit.
//   - failures limits fail and crash to the first so many attempts.
//
// It ignores fail and crash if $FIXED is set, or if the request is not an event.
const Receiver = `
const get = (url) => new Promise((done) => require('http').get(url, { agent: false }, (r) => r.resume().on('end', done)));
module.exports = async ({ request: { method, url, headers, query, body } }) => {
	const ask = { ...query, ...(typeof body === 'object' && body) };
	console.log(JSON.stringify({ method, url, headers, body: typeof body === 'string' ? body : JSON.stringify(body), at: Date.now() }));
	if (ask.gate) await get(ask.gate);
	const fails = !process.env.FIXED && headers['x-fission-invocation-attempt'] <= (ask.failures ?? Infinity);
	if (fails && ask.crash) process.exit(7);
	return fails && ask.fail ? { status: Number(ask.fail), body: 'no' } : { body: { got: body } };
};`

// A Delivery is a request that the [Receiver] function logged.
type Delivery struct {
	Method, URL, Body string
	Headers           map[string]string
	At                int64 // in Unix milliseconds
}

// ID returns the ID of the event that was delivered.
func (d Delivery) ID() string { return d.Headers["x-fission-invocation-id"] }

// ExpectHeaders checks the request's headers. pairs alternates between a name in lower case and the expected value.
func (d Delivery) ExpectHeaders(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := d.Headers[pairs[i]]; got != pairs[i+1] {
			t.Errorf("%s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

// AwaitDeliveries waits until a [Receiver] function has logged at least n requests, and returns all that it has logged.
func AwaitDeliveries(t *testing.T, stoke *stoketest.Platform, function string, n int) (all []Delivery) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(function, " has had ", n, " events"), func() bool {
		all = nil
		for entry, err := range stoke.Client.Logs(t.Context(), stoke.Namespace, function, client.LogOptions{Tail: new(1000)}) {
			stoketest.Must(t, err)
			var delivery Delivery
			if json.Unmarshal([]byte(entry.Message), &delivery) == nil {
				all = append(all, delivery)
			}
		}
		return len(all) >= n
	})
	return all
}

// AwaitDeadLetters waits until a function has exactly n dead letters, and returns them.
func AwaitDeadLetters(t *testing.T, stoke *stoketest.Platform, function string, n int) (deadLetters []v1.DeadLetter) {
	t.Helper()
	stoketest.Eventually(t, fmt.Sprint(function, " has ", n, " dead letters"), func() bool {
		var err error
		deadLetters, err = stoke.Client.DeadLetters(t.Context(), stoke.Namespace, client.DeadLetterOptions{Function: function}, 100)
		stoketest.Must(t, err)
		return len(deadLetters) == n
	})
	return deadLetters
}

// WatchChanges summarizes the events that a watch trigger delivered, as in "ADDED a, DELETED b".
func WatchChanges(all []Delivery) string {
	var list []string
	for _, d := range all {
		list = append(list, d.Headers["x-kubernetes-event-type"]+" "+d.Headers["ce-subject"])
	}
	return strings.Join(list, ", ")
}

// AsyncHeader makes a request an asynchronous call.
const AsyncHeader = "X-Fission-Invoke-Mode: async"

// CallAsync makes an asynchronous call that must be accepted, and returns the call's ID.
func CallAsync(t *testing.T, stoke *stoketest.Platform, path, body string, headers ...string) string {
	t.Helper()
	answer := stoke.Post(path, body, append(headers, AsyncHeader, "Content-Type: text/plain")...)
	id := answer.Header.Get("X-Fission-Invocation-Id")
	answer.Expect(t, http.StatusAccepted, `{"invocationId":"`+id+`"}`)
	return id
}
