package observe

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// printAndAwait posts text to the function f, which must be a [harness.Printer]. It returns the log entry once the entry is stored.
func printAndAwait(t *testing.T, stoke *stoketest.Platform, path, text string) v1.LogEntry {
	t.Helper()
	id := harness.RequestID(stoke.Post(path, text).Expect(t, http.StatusOK, "ok"))
	return harness.AwaitLog(t, stoke, "f", client.LogOptions{RequestID: id}, 1)[0]
}

func TestLogsAreFiltered(t *testing.T) { checkLogFilters(t, harness.StartNode(t)) }

func checkLogFilters(t *testing.T, stoke *stoketest.Platform) {
	stoke.Create("f.js", harness.Printer)
	first := printAndAwait(t, stoke, "/f", "Paid 100%")
	second := printAndAwait(t, stoke, "/f/err", "ÉCHEC a.b")
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Printer+"// again"))
	third := printAndAwait(t, stoke, "/f", "paid 'twice'")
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
		if got := harness.ReadLog(stoke, "f", strings.Fields(flags)...); got != strings.Join(lines, "\n") {
			t.Errorf("%s: got %q, want %q", flags, got, lines)
		}
	}
	stoketest.Contains(t, stoke.Run("fn", "log", "f", "--detail"), " f-v1 "+second.Instance+" stderr "+second.RequestID+" ÉCHEC")

	var followed []string
	for entry, err := range stoke.Client.Logs(t.Context(), stoke.Namespace, "f", client.LogOptions{Follow: true, Text: "paid", Version: "2", Stream: v1.StreamStdout}) {
		stoketest.Must(t, err)
		followed = append(followed, entry.Message)
		if len(followed) == 2 {
			break
		}
		printAndAwait(t, stoke, "/f", "other")
		printAndAwait(t, stoke, "/f/err", "not paid")
		printAndAwait(t, stoke, "/f", "PAID again")
	}
	if !slices.Equal(followed, []string{third.Message, "PAID again"}) {
		t.Errorf("followed %q", followed)
	}
}

func TestBadLogFiltersAreExplained(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Printer)
	for flags, want := range map[string]string{
		"--since=yesterday":     "such as 10m",
		"--until=-5m":           "how long ago",
		"--since=1m --until=1h": "must be before",
		"--stream=out":          "stdout, stderr or platform",
		"--version=g-v1":        "such as f-v1",
		"--request-id=é":        "X-Fission-Request-ID",
		"--search=\xff":         "UTF-8",
	} {
		stoketest.Contains(t, stoke.Fail(append([]string{"fn", "log", "f"}, strings.Fields(flags)...)...), want)
	}
}

func TestAnEventsLogLinesAndDeadLetterNoteHaveItsID(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", "module.exports = async () => { console.log('refusing'); return { status: 400 }; };")
	id := stoke.Run("fn", "test", "f", "--async")
	stoke.AwaitOutput("refusing", "fn", "log", "f", "--request-id", id)
	stoke.AwaitOutput("is a dead letter", "fn", "log", "f", "--request-id", id, "--stream=platform")
}

func TestLogFollows(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe)
	harness.InstanceOf(t, stoke.Get("/f?log=earlier"))
	readTo := harness.Follow(t, stoke.Command("fn", "log", "f", "--follow"))
	readTo("earlier")
	stoke.Run("fn", "update", "f", "--fntimeout=30")
	harness.InstanceOf(t, stoke.Get("/f?log=later"))
	readTo("later")
}
