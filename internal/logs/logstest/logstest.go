// Package logstest is the contract that every [logs.Store] meets.
package logstest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/logs"
)

// Run tests an implementation. Each call of open returns an empty store with
// room for a few lines of each function.
func Run(t *testing.T, open func(*testing.T) logs.Store) {
	for _, tc := range []struct {
		name string
		test func(subject)
	}{
		{"RecordsAreReadBackWhole", recordsAreReadBackWhole},
		{"PositionsGrowInOrderOfAppending", positionsGrowInOrderOfAppending},
		{"QueriesSelect", queriesSelect},
		{"DeleteRemovesOneFunction", deleteRemovesOneFunction},
	} {
		t.Run(tc.name, func(t *testing.T) { tc.test(subject{t, open(t)}) })
	}
}

// A subject is a store and the test that it is under.
type subject struct {
	*testing.T
	logs.Store
}

// line returns a record. All have the same time, which therefore orders nothing.
func line(function types.UID, instance, message string) logs.Record {
	return logs.Record{Function: function, LogEntry: v1.LogEntry{
		Time: time.Unix(1e9, 123456789), Version: "f-v1", Instance: instance, Stream: v1.StreamStderr, Message: message,
	}}
}

func (s subject) add(records ...logs.Record) {
	s.Helper()
	if err := s.Append(s.Context(), records); err != nil {
		s.Fatal(err)
	}
}

func (s subject) read(q logs.Query, want string) []logs.Record {
	s.Helper()
	records, err := s.Read(s.Context(), q)
	var messages []string
	for _, r := range records {
		messages = append(messages, r.Message)
	}
	if got := strings.Join(messages, ","); err != nil || got != want {
		s.Fatalf("%+v: got %q, %v; want %q", q, got, err, want)
	}
	return records
}

func (s subject) wantFunctions(want ...types.UID) {
	s.Helper()
	got, err := s.Functions(s.Context())
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		s.Errorf("got functions %q, %v; want %q", got, err, want)
	}
}

func recordsAreReadBackWhole(s subject) {
	want := line("f", "i", " é \"'\\ \x00 \x1b[0m\t")
	s.add(want)
	got := s.read(logs.Query{Function: "f", Limit: 9}, want.Message)[0]
	if got.Time.Equal(want.Time) {
		got.Time = want.Time
	}
	if want.Position = got.Position; got != want {
		s.Errorf("got %+v, want %+v", got, want)
	}
}

func positionsGrowInOrderOfAppending(s subject) {
	s.add(line("f", "i", "z"), line("f", "i", ""), line("f", "i", ""))
	s.add(line("f", "i", "a"))
	var last int64
	for _, r := range s.read(logs.Query{Function: "f", Limit: 9}, "z,,,a") {
		if r.Position <= last {
			s.Errorf("position %d follows %d", r.Position, last)
		}
		last = r.Position
	}
}

func queriesSelect(s subject) {
	s.add(line("f", "odd", "1"), line("g", "odd", "other"), line("f", "even", "2"))
	s.add(line("f", "odd", "3"), line("f", "even", "4"), line("f", "odd", "5"))
	all := s.read(logs.Query{Function: "f", Limit: 9}, "1,2,3,4,5")
	for q, want := range map[logs.Query]string{
		{Limit: 2}:                                     "1,2",
		{Limit: 2, Last: true}:                         "4,5",
		{Limit: 9, Instance: "even"}:                   "2,4",
		{Limit: 2, Instance: "odd", Last: true}:        "3,5",
		{Limit: 9, Instance: "none"}:                   "",
		{Limit: 2, After: all[1].Position}:             "3,4",
		{Limit: 9, After: all[2].Position, Last: true}: "4,5",
		{Limit: 9, After: all[4].Position}:             "",
	} {
		q.Function = "f"
		s.read(q, want)
	}
}

func deleteRemovesOneFunction(s subject) {
	s.wantFunctions()
	s.add(line("f", "i", "1"), line("g", "i", "2"), line("f", "i", "3"))
	s.wantFunctions("f", "g")
	if err := s.Delete(s.Context(), "f"); err != nil {
		s.Fatal(err)
	}
	s.wantFunctions("g")
	s.read(logs.Query{Function: "f", Limit: 9}, "")
	s.read(logs.Query{Function: "g", Limit: 9}, "2")
}
