package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Printer is a Node function that prints the request's body. It prints to stderr if the path is /err, and otherwise to stdout.
const Printer = `module.exports = async ({ request }) => {
	console[request.path === '/err' ? 'error' : 'log']('%s', request.rawBody.toString());
	return 'ok';
};`

// RequestID returns the ID that the router gave to the request behind a response.
func RequestID(r stoketest.Response) string { return r.Header.Get("X-Fission-Request-ID") }

// slowStart is part of the note that Stoke adds to a function's log when a pod takes over five seconds to start.
// Whether the note appears depends on how busy the cluster is. A server on one machine never writes it.
const slowStart = "an instance is slow to start"

// ReadLog returns the output of `stoke fn log`, without the notes about slow starts.
func ReadLog(stoke *stoketest.Platform, function string, flags ...string) string {
	lines := strings.Split(stoke.Run(append([]string{"fn", "log", function}, flags...)...), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, slowStart) }), "\n")
}

// AwaitLog waits until opts selects at least count entries of a function's log, and returns those entries.
// It ignores the notes about slow starts.
func AwaitLog(t *testing.T, stoke *stoketest.Platform, function string, opts client.LogOptions, count int) (entries []v1.LogEntry) {
	t.Helper()
	opts.Tail = new(10_000)
	stoketest.Eventually(t, fmt.Sprintf("%s has logged %d lines for %+v", function, count, opts), func() bool {
		entries = nil
		for entry, err := range stoke.Client.Logs(t.Context(), stoke.Namespace, function, opts) {
			stoketest.Must(t, err)
			if !strings.Contains(entry.Message, slowStart) {
				entries = append(entries, entry)
			}
		}
		return len(entries) >= count
	})
	return entries
}
