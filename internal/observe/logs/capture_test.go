package logs_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A recorder wraps a Recorder for tests. Unless the test calls run, lines reach the store only when the log is read.
type recorder struct {
	*logs.Recorder
	t *testing.T
}

func newRecorder(t *testing.T, maxLineLength, bytesPerSecond int64) recorder {
	limits := limit.Defaults()
	limits.LogLine.Max = maxLineLength
	limits.LogRate.Max = bytesPerSecond
	return recorder{logs.NewRecorder(openSQLite(t, t.TempDir(), limits.LogStore.Max), limits, stoketest.DiscardLogger), t}
}

func versionOf(function types.UID) *v1.FunctionVersion {
	version := &v1.FunctionVersion{Spec: v1.FunctionVersionSpec{FunctionUID: function}}
	version.Name = string(function) + "-v1"
	return version
}

// print simulates a new instance of a function that writes text to stdout.
func (r recorder) print(function types.UID, text string) *logs.Capture {
	c := r.Capture("instance")
	r.t.Cleanup(c.Close)
	c.Assign(versionOf(function))
	c.Consume(v1.StreamStdout, strings.NewReader(text))
	return c
}

func (r recorder) records(function types.UID) (records []logs.Record) {
	r.t.Helper()
	for page, err := range r.Tail(r.t.Context(), logs.Query{Function: function, Limit: 1e6}, false) {
		stoketest.Must(r.t, err)
		records = append(records, page...)
	}
	return records
}

// countLines returns the number of lines in a function's log, and the number of lines that the log reports as dropped.
func (r recorder) countLines(function types.UID) (kept, dropped int) {
	r.t.Helper()
	for _, record := range r.records(function) {
		if record.Stream != v1.StreamPlatform {
			kept++
			continue
		}
		var n int
		if _, err := fmt.Sscanf(record.Message, "dropped %d lines", &n); err != nil || !strings.Contains(record.Message, "--max-log-rate") {
			r.t.Errorf("got the message %q, want a count and the limit", record.Message)
		}
		dropped += n
	}
	return kept, dropped
}

func messages(records []logs.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, r.Message)
	}
	return lines
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %d lines %.40q, want %d lines %.40q", len(got), got, len(want), want)
	}
}

func TestOutputBecomesLinesOfText(t *testing.T) {
	const cut = " [cut: over the limit on log line length, 16KiB (the server's --max-log-line)]"
	full := strings.Repeat("x", 16<<10)
	r := newRecorder(t, 16<<10, 1<<20)
	for name, tc := range map[types.UID]struct {
		output string
		want   []string
	}{
		"nothing":             {"", nil},
		"empty and unended":   {"a\n\nb", []string{"a", "", "b"}},
		"CRLF":                {"a\r\n\r\nb\rc\r\n", []string{"a", "", "b\rc"}},
		"invalid UTF-8":       {"é\xff\xfez\n", []string{"é\uFFFDz"}},
		"at the limit":        {full + "\n" + full + "\r\n" + full, []string{full, full, full}},
		"just over the limit": {full + "y\nnext\n", []string{full + cut, "next"}},
		"far over the limit":  {strings.Repeat(full, 9) + "\nnext\n" + full + full, []string{full + cut, "next", full + cut}},
		"cut in a character":  {full[1:] + "é\n", []string{full[1:] + "\uFFFD" + cut}},
	} {
		t.Run(string(name), func(t *testing.T) {
			r.print(name, tc.output)
			wantLines(t, messages(r.records(name)), tc.want...)
		})
	}
}

func TestOutputIsAttributedOnceTheRuntimeHasAVersion(t *testing.T) {
	r := newRecorder(t, 100, 1<<20)
	start := time.Now()
	c := r.Capture("node-1")
	defer c.Close()
	c.Consume(v1.StreamStdout, strings.NewReader("warming up\n"))
	c.Assign(versionOf("f"))
	c.Consume(v1.StreamStderr, iotest.OneByteReader(strings.NewReader("héllo\n")))
	got := r.records("f")
	if len(got) != 1 || got[0].Time.Before(start) ||
		got[0].LogEntry != (v1.LogEntry{Time: got[0].Time, Version: "f-v1", Instance: "node-1", Stream: v1.StreamStderr, Message: "héllo"}) {
		t.Errorf("got %+v", got)
	}
}

const maxLastErrors = 15

func TestLastErrorsAreTheEndOfStderr(t *testing.T) {
	r := newRecorder(t, 1000, 1<<20)
	for stderr, want := range map[string]string{
		"early\n" + strings.Repeat("a\n\n \n", maxLastErrors-1) + "b": strings.Repeat("a\n", maxLastErrors-1) + "b",
		"x" + strings.Repeat("é", 400):                                "x" + strings.Repeat("é", 149),
	} {
		c := r.Capture("instance")
		c.Consume(v1.StreamStderr, strings.NewReader(stderr))
		c.Consume(v1.StreamStdout, strings.NewReader("no error\n"))
		c.Close()
		if c.LastErrors() != want {
			t.Errorf("got %q, want %q", c.LastErrors(), want)
		}
	}
}

func TestAFloodDoesNotHideWhyARuntimeExited(t *testing.T) {
	r := newRecorder(t, 100, 100)
	c := r.Capture("instance")
	defer c.Close()
	c.Assign(versionOf("loud"))
	c.WatchFor("out of memory")
	end := strings.Repeat("frame\n", maxLastErrors)
	c.Consume(v1.StreamStderr, strings.NewReader(strings.Repeat("noise\n", 500)+"FATAL: out of memory\n"+end))
	stoketest.Equal(t, "whether the watched text was seen", c.SawWatchedText(), true)
	stoketest.Equal(t, "the last errors", c.LastErrors()+"\n", end)
}

func TestAFloodIsDroppedAndCountedExactly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t, 100, 100)
		flood := strings.Repeat("0123456789\n", 4999) + "unended"
		r.print("loud", flood)
		<-time.After(time.Second)
		synctest.Wait()
		kept, dropped := r.countLines("loud")
		if kept == 0 || kept > 100 || kept+dropped != 5000 {
			t.Errorf("a second later: kept %d and dropped %d, want a few kept of 5000", kept, dropped)
		}

		r.print("loud", flood).Close()
		if more, dropped := r.countLines("loud"); more > kept+2 || more+dropped != 10_000 {
			t.Errorf("after another instance: kept %d and dropped %d, want about %d kept of 10000", more, dropped, kept)
		}
		r.print("quiet", "hello\n")
		wantLines(t, messages(r.records("quiet")), "hello")

		<-time.After(time.Minute)
		r.print("loud", "calm again\n")
		all := messages(r.records("loud"))
		wantLines(t, all[len(all)-1:], "calm again")
	})
}

func TestLinesDroppedFromAFullQueueAreCounted(t *testing.T) {
	r := newRecorder(t, 1<<20, 1<<30)
	c := r.print("f", "")
	line := strings.Repeat("x", 1<<20) + "\n"
	for range 20 {
		c.Consume(v1.StreamStdout, strings.NewReader(line))
	}
	c.Close()
	if kept, dropped := r.countLines("f"); dropped == 0 || kept+dropped != 20 {
		t.Errorf("kept %d and dropped %d, want some of 20 dropped", kept, dropped)
	}
}

func TestFollowYieldsTheTailAndThenEveryLineOnce(t *testing.T) {
	for tail, want := range map[int][]string{0: nil, 2: {"b", "c"}, 9: {"a", "b", "c"}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRecorder(t, 100, 1<<20)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			var wg sync.WaitGroup
			wg.Go(func() { r.Run(ctx) })
			defer wg.Wait()
			defer cancel()

			r.print("f", "a\nb\nc\n")
			next, stop := iter.Pull2(r.Tail(ctx, logs.Query{Function: "f", Limit: tail}, true))
			defer stop()
			page, err, _ := next()
			stoketest.Must(t, err)
			wantLines(t, messages(page), want...)

			var later, got []string
			for i := range 1100 { // more lines than fit in one page
				later = append(later, strconv.Itoa(i))
			}
			r.print("other", "x\n")
			r.print("f", strings.Join(later, "\n"))
			for page, err, ok := next(); ok; page, err, ok = next() {
				stoketest.Must(t, err)
				got = append(got, messages(page)...)
			}
			wantLines(t, got, later...)
		})
	}
}

func TestRunStoresWhatRemainsWhenItEnds(t *testing.T) {
	s := openSQLite(t, t.TempDir(), 1<<20)
	r := logs.NewRecorder(s, limit.Defaults(), stoketest.DiscardLogger)
	r.LogPlatform(versionOf("f"), "instance", "last words")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r.Run(ctx)
	records, err := s.Read(t.Context(), logs.Query{Function: "f", Limit: 9})
	stoketest.Must(t, err)
	wantLines(t, messages(records), "last words")
}

func TestPruneDeletesTheLogsOfFunctionsThatAreGone(t *testing.T) {
	r := newRecorder(t, 100, 1<<20)
	r.print("gone", "a\n")
	r.print("kept", "b\n")
	wantLines(t, messages(r.records("gone")), "a")
	stoketest.Must(t, r.Prune(t.Context(), func() sets.Set[types.UID] { return sets.New[types.UID]("kept") }))
	wantLines(t, messages(r.records("gone")))
	wantLines(t, messages(r.records("kept")), "b")
}
