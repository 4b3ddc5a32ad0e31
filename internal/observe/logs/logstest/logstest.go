// Package logstest is a conformance test suite that every implementation of [logs.Store] must pass.
package logstest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
)

// An Opener opens a store that keeps maxBytes of each function's log. Every call opens the same underlying data.
type Opener func(maxBytes int64) (logs.Store, error)

// Run runs the suite against an implementation. Each call of create must return an Opener for a new, empty store.
func Run(t *testing.T, create func(*testing.T) Opener) {
	for _, tc := range []struct {
		name string
		test func(*fixture)
	}{
		{"RecordsAreReadBackWhole", recordsAreReadBackWhole},
		{"PositionsGrowInOrderOfAppending", positionsGrowInOrderOfAppending},
		{"QueriesSelect", queriesSelect},
		{"FiltersCombine", filtersCombine},
		{"TextIsPlainAndOfAnyCase", textIsPlainAndOfAnyCase},
		{"ALongLogIsReadInPages", aLongLogIsReadInPages},
		{"TrimRemovesWhatIsOld", trimRemovesWhatIsOld},
		{"EachFunctionKeepsItsNewestAcrossRestarts", eachFunctionKeepsItsNewestAcrossRestarts},
		{"DeleteRemovesOneFunction", deleteRemovesOneFunction},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := &fixture{T: t, opener: create(t)}
			f.open(64 << 20)
			defer func() { f.must(f.Close()) }()
			tc.test(f)
		})
	}
}

// A fixture combines the store under test with the running test.
type fixture struct {
	*testing.T
	logs.Store
	opener Opener
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// open opens the store. If the store is already open, open closes it first, to simulate a restart.
func (f *fixture) open(maxBytes int64) {
	if f.Store != nil {
		f.must(f.Close())
	}
	store, err := f.opener(maxBytes)
	f.must(err)
	f.Store = store
}

var epoch = time.Unix(1e9, 123456789).UTC()

// newRecord returns a record for a test. Every such record has the same time, so a store cannot rely on time to keep them in order.
func newRecord(function types.UID, instance, message string) logs.Record {
	return logs.Record{Function: function, LogEntry: v1.LogEntry{
		Time:     epoch,
		Version:  "f-v1",
		Instance: instance,
		Stream:   v1.StreamStderr,
		Message:  message,
	}}
}

func (f *fixture) add(records ...logs.Record) {
	f.Helper()
	f.must(f.Append(f.Context(), records))
}

// read runs a query, and fails the test unless the messages of the result, joined with commas, equal want.
func (f *fixture) read(q logs.Query, want string) []logs.Record {
	f.Helper()
	records, err := f.Read(f.Context(), q)
	var messages []string
	for _, r := range records {
		messages = append(messages, r.Message)
	}
	if got := strings.Join(messages, ","); err != nil || got != want {
		f.Fatalf("%+v: got %.200q, %v; want %.200q", q, got, err, want)
	}
	return records
}

func (f *fixture) wantFunctions(want ...types.UID) {
	f.Helper()
	got, err := f.Functions(f.Context())
	slices.Sort(got)
	if err != nil || !slices.Equal(got, want) {
		f.Errorf("got functions %q, %v; want %q", got, err, want)
	}
}

func recordsAreReadBackWhole(f *fixture) {
	var want []logs.Record
	for _, text := range []string{
		" é \"'\\ \x00 \x1b[0m\t", `\`, `\\`, `a\"`, `"`, `",x="y`, "a,b=c d", "a\nb", "\n", "\\\n", "\"\nstoke_logs,function=g message=\"x\"\n", "# x\r", "", strings.Repeat("long", 50_000),
	} {
		r := newRecord("f", "i", text)
		r.RequestID = `tick@2026-01-02T03:04:05Z,"='\`
		want = append(want, r)
	}
	f.add(want...)
	got, err := f.Read(f.Context(), logs.Query{Function: "f", RequestID: want[0].RequestID, Limit: 99})
	for i := range got {
		got[i].Position = 0
	}
	if err != nil || !slices.Equal(got, want) {
		f.Errorf("got %.99v, %v; want %.99v", got, err, want)
	}
}

func positionsGrowInOrderOfAppending(f *fixture) {
	f.add(newRecord("f", "i", "z"), newRecord("f", "i", ""), newRecord("f", "i", ""))
	f.add(newRecord("f", "i", "a"))
	var last int64
	for _, r := range f.read(logs.Query{Function: "f", Limit: 9}, "z,,,a") {
		if r.Position <= last {
			f.Errorf("position %d follows %d", r.Position, last)
		}
		last = r.Position
	}
}

func queriesSelect(f *fixture) {
	f.add(newRecord("f", "odd", "1"), newRecord("g", "odd", "other"), newRecord("f", "even", "2"))
	f.add(newRecord("f", "odd", "3"), newRecord("f", "even", "4"), newRecord("f", "odd", "5"))
	all := f.read(logs.Query{Function: "f", Limit: 9}, "1,2,3,4,5")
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
		f.read(q, want)
	}
}

func deleteRemovesOneFunction(f *fixture) {
	f.wantFunctions()
	f.add(newRecord("f", "i", "1"), newRecord("g", "i", "2"), newRecord("f", "i", "3"))
	f.wantFunctions("f", "g")
	f.must(f.Delete(f.Context(), "f"))
	f.wantFunctions("g")
	f.read(logs.Query{Function: "f", Limit: 9}, "")
	f.read(logs.Query{Function: "g", Limit: 9}, "2")
}

func filtersCombine(f *fixture) {
	at := func(second int) time.Time { return epoch.Add(time.Duration(second) * time.Second) }
	for _, e := range []v1.LogEntry{
		{Time: at(1), Version: "f-v1", Stream: v1.StreamStdout, RequestID: "a", Message: "one"},
		{Time: at(3), Version: "f-v1", Stream: v1.StreamStderr, RequestID: "ab", Message: "three"},
		{Time: at(2), Version: "f-v10", Stream: v1.StreamStdout, RequestID: "a/7", Message: "two"}, // this entry arrives out of time order, as from a slow collector
		{Time: at(4), Version: "f-v10", Stream: v1.StreamPlatform, Message: "four"},
	} {
		f.add(logs.Record{Function: "f", LogEntry: e})
	}
	for q, want := range map[logs.Query]string{
		{Version: "f-v1"}:            "one,three",
		{Stream: v1.StreamStdout}:    "one,two",
		{RequestID: "a"}:             "one,two",
		{RequestID: "a/7"}:           "two",
		{RequestID: "b"}:             "",
		{RequestID: "' OR ''='"}:     "",
		{Instance: "f-v1"}:           "",
		{Since: at(3)}:               "three,four",
		{Until: at(3)}:               "one,two",
		{Since: at(2), Until: at(4)}: "three,two",
		{Since: epoch.AddDate(-900, 0, 0), Until: epoch.AddDate(900, 0, 0)}: "one,three,two,four",
		{Since: epoch.AddDate(900, 0, 0)}:                                   "",
		{Version: "f-v10", Text: "O", RequestID: "a"}:                       "two",
		{Version: "f-v10", Stream: v1.StreamStderr}:                         "",
	} {
		q.Function = "f"
		q.Limit = 9
		f.read(q, want)
	}
}

func textIsPlainAndOfAnyCase(f *fixture) {
	var records []logs.Record
	for _, text := range []string{"Timed OUT again", "100%", "a_b", "axb", `it's "so"`, "a.*[b]/(c)$", `C:\d\/`, "ÉCHEC Ошибка οδος", "ab", "cd"} {
		records = append(records, newRecord("f", "i", text))
	}
	f.add(records...)
	for text, want := range map[string]string{
		"timed out": "Timed OUT again", "AGAIN": "Timed OUT again", "%": "100%", "a_": "a_b", "'": `it's "so"`, `"so"`: `it's "so"`,
		".*": "a.*[b]/(c)$", "]/(": "a.*[b]/(c)$", "$": "a.*[b]/(c)$", `\d`: `C:\d\/`, `\/`: `C:\d\/`,
		"échec оШИБКА ΟΔΟΣ": "ÉCHEC Ошибка οδος", "bc": "", "^a": "", "$text": "",
	} {
		f.read(logs.Query{Function: "f", Text: text, Limit: 9}, want)
	}
}

func aLongLogIsReadInPages(f *fixture) {
	var want []string
	for _, size := range []int{1, 700, 1, 1, 9000, 30, 1500} {
		var batch []logs.Record
		for range size {
			want = append(want, fmt.Sprintf("line %d.", len(want)))
			batch = append(batch, newRecord("f", "i", want[len(want)-1]))
		}
		f.add(batch...)
	}
	f.read(logs.Query{Function: "f", Text: "line 701.", Limit: 9, Last: true}, "line 701.")
	f.read(logs.Query{Function: "f", Limit: 5000, Last: true}, strings.Join(want[len(want)-5000:], ","))
	q := logs.Query{Function: "f", Limit: 1234}
	for page := range slices.Chunk(want, q.Limit) {
		q.After = f.read(q, strings.Join(page, ","))[len(page)-1].Position
	}
	if end, err := f.End(f.Context(), "f"); err != nil || end != q.After {
		f.Errorf("got the end %d, %v; want %d", end, err, q.After)
	}
}

func trimRemovesWhatIsOld(f *fixture) {
	after := func(hours time.Duration, message string) logs.Record {
		r := newRecord("f", "i", message)
		r.Time = epoch.Add(hours * time.Hour)
		return r
	}
	f.must(f.Trim(f.Context(), epoch))
	f.add(after(0, "a"), newRecord("g", "i", "other"))
	f.add(after(1, "b"), after(2, "c"))
	f.add(after(3, "d"))
	f.must(f.Trim(f.Context(), epoch.Add(2*time.Hour)))
	f.read(logs.Query{Function: "g", Limit: 9}, "")
	last := f.read(logs.Query{Function: "f", Limit: 9}, "c,d")[1]

	f.must(f.Trim(f.Context(), epoch.Add(4*time.Hour)))
	f.open(1 << 20)
	f.add(after(5, "e"))
	f.read(logs.Query{Function: "f", Limit: 9}, "e")
	f.read(logs.Query{Function: "f", Limit: 9, After: last.Position}, "e")
}

func eachFunctionKeepsItsNewestAcrossRestarts(f *fixture) {
	const size = 50_000
	f.add(newRecord("quiet", "i", "kept"))
	var all []string
	for i := range 9 {
		f.open(3 * size)
		all = append(all, strings.Repeat(fmt.Sprint(i), size))
		f.add(newRecord("loud", "i", all[i]))
	}
	f.must(f.Trim(f.Context(), time.Time{}))
	f.read(logs.Query{Function: "quiet", Limit: 9}, "kept")
	f.read(logs.Query{Function: "loud", Limit: 9}, strings.Join(all[6:], ","))
}
