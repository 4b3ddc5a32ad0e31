package logs_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/stoketest"
)

// run runs the recorder until the test ends.
func (r recorder) run() {
	var wg sync.WaitGroup
	wg.Go(func() { r.Run(r.t.Context()) })
	r.t.Cleanup(wg.Wait)
}

// A watchedStore wraps a Store. Append fails while failure is set, and Read records the After position of its query.
type watchedStore struct {
	logs.Store
	failure atomic.Pointer[error]
	after   atomic.Int64
}

func (s *watchedStore) Append(ctx context.Context, records []logs.Record) error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return s.Store.Append(ctx, records)
}

func (s *watchedStore) Read(ctx context.Context, q logs.Query) ([]logs.Record, error) {
	s.after.Store(q.After)
	return s.Store.Read(ctx, q)
}

func newWatched(t *testing.T) (recorder, *watchedStore) {
	s := &watchedStore{Store: openSQLite(t, t.TempDir(), 1<<30)}
	limits := limit.Defaults()
	limits.LogRate.Max = 1 << 30
	return recorder{logs.NewRecorder(s, limits, stoketest.DiscardLogger), t}, s
}

func TestLinesWaitOutAnOutageUpToABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newWatched(t)
		s.failure.Store(new(errors.New("it is away")))
		r.run()
		r.print("f", "first\n")
		<-time.After(time.Minute)
		c := r.print("f", "")
		for range 500 {
			c.Consume(v1.StreamStdout, strings.NewReader(strings.Repeat("x", 60<<10)))
		}
		<-time.After(time.Minute)
		if err := r.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "it is away") {
			t.Errorf("the check says %v", err)
		}

		s.failure.Store(nil)
		<-time.After(time.Minute)
		stoketest.Must(t, r.Check(t.Context()))
		all := messages(r.records("f"))
		wantLines(t, []string{all[0], all[len(all)-1]}, "first", fmt.Sprintf("dropped %d lines while the store of logs was failing", 502-len(all)))
	})
}

func TestRefusedLinesDoNotHoldUpTheRest(t *testing.T) {
	r, s := newWatched(t)
	s.failure.Store(&logs.ErrRefused)
	r.print("f", "refused\n")
	r.records("f")
	s.failure.Store(nil)
	r.print("f", "next\n")
	wantLines(t, messages(r.records("f")), "next")
}

func TestAFilteredFollowSearchesNothingTwiceAndEndsWithItsSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newWatched(t)
		r.run()
		r.print("f", "hay\n")
		next, stop := iter.Pull2(r.Tail(t.Context(), logs.Query{Function: "f", Text: "needle", Until: time.Now().Add(time.Hour), Limit: 9}, true))
		defer stop()
		_, err, _ := next()
		stoketest.Must(t, err)
		r.print("f", "hay\nNeedle\n")
		var got []string
		for page, err, ok := next(); ok; page, err, ok = next() {
			stoketest.Must(t, err)
			got = append(got, messages(page)...)
		}
		wantLines(t, got, "Needle")
		if s.after.Load() == 0 {
			t.Error("the log was searched from its start again")
		}
	})
}

func TestOldLinesAreHiddenAtOnceAndThenDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s := newWatched(t)
		r.Retention = time.Hour
		r.run()
		r.print("f", "old\n")
		<-time.After(time.Hour + time.Second)
		r.print("f", "new\n")
		wantLines(t, messages(r.records("f")), "new")
		<-time.After(10 * time.Minute)
		stored, err := s.Read(t.Context(), logs.Query{Function: "f", Limit: 9})
		stoketest.Must(t, err)
		wantLines(t, messages(stored), "new")
	})
}

func TestOnLineIsCalledOnceForEachKeptLine(t *testing.T) {
	first, s := newWatched(t)
	restarted := logs.NewRecorder(s, limit.Defaults(), stoketest.DiscardLogger)
	var got []string
	first.OnLine = func(version *v1.FunctionVersion, e v1.LogEntry) {
		got = append(got, strings.Join([]string{version.Name, e.Instance, e.RequestID, e.Message}, " "))
	}
	restarted.OnLine = first.OnLine
	restarted.Retention = time.Hour
	first.print("f", mark("a")+"captured\n")
	first.LogPlatformForRequest(versionOf("f"), "b", "noted")

	entry := func(ago time.Duration, message string) v1.LogEntry {
		return v1.LogEntry{Time: time.Now().Add(-ago), Stream: v1.StreamStdout, RequestID: "c", Message: message}
	}
	entries := []v1.LogEntry{entry(2*time.Hour, "expired"), entry(time.Minute, "collected"), entry(0, "later")}
	stoketest.Must(t, first.StoreCollected(t.Context(), versionOf("f"), "pod", entries[1:2]))
	for range 2 {
		stoketest.Must(t, restarted.StoreCollected(t.Context(), versionOf("f"), "pod", entries))
	}
	wantLines(t, got, "f-v1 instance a captured", "f-v1  b noted", "f-v1 pod c collected", "f-v1 pod c later")
}
