// Package logstest is the contract that every [logs.Store] meets.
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

// An Opener opens the same store at each call, with room for so many bytes of each function.
type Opener func(keep int64) (logs.Store, error)

// Run tests an implementation. Each call of create makes way for an empty store.
func Run(t *testing.T, create func(*testing.T) Opener) {
	for _, tc := range []struct {
		name string
		test func(*subject)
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
			s := &subject{T: t, opener: create(t)}
			s.open(64 << 20)
			defer func() { s.must(s.Close()) }()
			tc.test(s)
		})
	}
}

// A subject is a store and the test that it is under.
type subject struct {
	*testing.T
	logs.Store
	opener Opener
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// open opens the store, as after a restart if it is open.
func (s *subject) open(keep int64) {
	if s.Store != nil {
		s.must(s.Close())
	}
	store, err := s.opener(keep)
	s.must(err)
	s.Store = store
}

var epoch = time.Unix(1e9, 123456789).UTC()

// line returns a record. All have the same time, which therefore orders nothing.
func line(function types.UID, instance, message string) logs.Record {
	return logs.Record{Function: function, LogEntry: v1.LogEntry{
		Time: epoch, Version: "f-v1", Instance: instance, Stream: v1.StreamStderr, Message: message,
	}}
}

func (s *subject) add(records ...logs.Record) {
	s.Helper()
	s.must(s.Append(s.Context(), records))
}

func (s *subject) read(q logs.Query, want string) []logs.Record {
	s.Helper()
	records, err := s.Read(s.Context(), q)
	var messages []string
	for _, r := range records {
		messages = append(messages, r.Message)
	}
	if got := strings.Join(messages, ","); err != nil || got != want {
		s.Fatalf("%+v: got %.200q, %v; want %.200q", q, got, err, want)
	}
	return records
}

func (s *subject) wantFunctions(want ...types.UID) {
	s.Helper()
	got, err := s.Functions(s.Context())
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		s.Errorf("got functions %q, %v; want %q", got, err, want)
	}
}

func recordsAreReadBackWhole(s *subject) {
	var want []logs.Record
	for _, text := range []string{
		" é \"'\\ \x00 \x1b[0m\t", `\`, `\\`, `a\"`, `"`, `",x="y`, "a,b=c d", "a\nb", "\n", "\\\n", "\"\nstoke_logs,function=g message=\"x\"\n", "# x\r", "", strings.Repeat("long", 50_000),
	} {
		r := line("f", "i", text)
		r.RequestID = `tick@2026-01-02T03:04:05Z,"='\`
		want = append(want, r)
	}
	s.add(want...)
	got, err := s.Read(s.Context(), logs.Query{Function: "f", RequestID: want[0].RequestID, Limit: 99})
	for i := range got {
		got[i].Position = 0
	}
	if err != nil || !slices.Equal(got, want) {
		s.Errorf("got %.99v, %v; want %.99v", got, err, want)
	}
}

func positionsGrowInOrderOfAppending(s *subject) {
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

func queriesSelect(s *subject) {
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

func deleteRemovesOneFunction(s *subject) {
	s.wantFunctions()
	s.add(line("f", "i", "1"), line("g", "i", "2"), line("f", "i", "3"))
	s.wantFunctions("f", "g")
	s.must(s.Delete(s.Context(), "f"))
	s.wantFunctions("g")
	s.read(logs.Query{Function: "f", Limit: 9}, "")
	s.read(logs.Query{Function: "g", Limit: 9}, "2")
}

func filtersCombine(s *subject) {
	at := func(second int) time.Time { return epoch.Add(time.Duration(second) * time.Second) }
	for _, e := range []v1.LogEntry{
		{Time: at(1), Version: "f-v1", Stream: v1.StreamStdout, RequestID: "a", Message: "one"},
		{Time: at(3), Version: "f-v1", Stream: v1.StreamStderr, RequestID: "ab", Message: "three"},
		{Time: at(2), Version: "f-v10", Stream: v1.StreamStdout, RequestID: "a", Message: "two"}, // it was collected late
		{Time: at(4), Version: "f-v10", Stream: v1.StreamPlatform, Message: "four"},
	} {
		s.add(logs.Record{Function: "f", LogEntry: e})
	}
	for q, want := range map[logs.Query]string{
		{Version: "f-v1"}:            "one,three",
		{Stream: v1.StreamStdout}:    "one,two",
		{RequestID: "a"}:             "one,two",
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
		q.Function, q.Limit = "f", 9
		s.read(q, want)
	}
}

func textIsPlainAndOfAnyCase(s *subject) {
	var records []logs.Record
	for _, text := range []string{"Timed OUT again", "100%", "a_b", "axb", `it's "so"`, "a.*[b]/(c)$", `C:\d\/`, "ÉCHEC Ошибка οδος", "ab", "cd"} {
		records = append(records, line("f", "i", text))
	}
	s.add(records...)
	for text, want := range map[string]string{
		"timed out": "Timed OUT again", "AGAIN": "Timed OUT again", "%": "100%", "a_": "a_b", "'": `it's "so"`, `"so"`: `it's "so"`,
		".*": "a.*[b]/(c)$", "]/(": "a.*[b]/(c)$", "$": "a.*[b]/(c)$", `\d`: `C:\d\/`, `\/`: `C:\d\/`,
		"échec оШИБКА ΟΔΟΣ": "ÉCHEC Ошибка οδος", "bc": "", "^a": "", "$text": "",
	} {
		s.read(logs.Query{Function: "f", Text: text, Limit: 9}, want)
	}
}

func aLongLogIsReadInPages(s *subject) {
	var want []string
	for _, size := range []int{1, 700, 1, 1, 9000, 30, 1500} {
		var batch []logs.Record
		for range size {
			want = append(want, fmt.Sprintf("line %d.", len(want)))
			batch = append(batch, line("f", "i", want[len(want)-1]))
		}
		s.add(batch...)
	}
	s.read(logs.Query{Function: "f", Text: "line 701.", Limit: 9, Last: true}, "line 701.")
	s.read(logs.Query{Function: "f", Limit: 5000, Last: true}, strings.Join(want[len(want)-5000:], ","))
	q := logs.Query{Function: "f", Limit: 1234}
	for page := range slices.Chunk(want, q.Limit) {
		q.After = s.read(q, strings.Join(page, ","))[len(page)-1].Position
	}
	if end, err := s.End(s.Context(), "f"); err != nil || end != q.After {
		s.Errorf("got the end %d, %v; want %d", end, err, q.After)
	}
}

func trimRemovesWhatIsOld(s *subject) {
	after := func(hours time.Duration, message string) logs.Record {
		r := line("f", "i", message)
		r.Time = epoch.Add(hours * time.Hour)
		return r
	}
	s.must(s.Trim(s.Context(), epoch))
	s.add(after(0, "a"), line("g", "i", "other"))
	s.add(after(1, "b"), after(2, "c"))
	s.add(after(3, "d"))
	s.must(s.Trim(s.Context(), epoch.Add(2*time.Hour)))
	s.read(logs.Query{Function: "g", Limit: 9}, "")
	last := s.read(logs.Query{Function: "f", Limit: 9}, "c,d")[1]

	s.must(s.Trim(s.Context(), epoch.Add(4*time.Hour)))
	s.open(1 << 20)
	s.add(after(5, "e"))
	s.read(logs.Query{Function: "f", Limit: 9}, "e")
	s.read(logs.Query{Function: "f", Limit: 9, After: last.Position}, "e")
}

func eachFunctionKeepsItsNewestAcrossRestarts(s *subject) {
	const size = 50_000
	s.add(line("quiet", "i", "kept"))
	var all []string
	for i := range 9 {
		s.open(3 * size)
		all = append(all, strings.Repeat(fmt.Sprint(i), size))
		s.add(line("loud", "i", all[i]))
	}
	s.must(s.Trim(s.Context(), time.Time{}))
	s.read(logs.Query{Function: "quiet", Limit: 9}, "kept")
	s.read(logs.Query{Function: "loud", Limit: 9}, strings.Join(all[6:], ","))
}
