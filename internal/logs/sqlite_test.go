package logs_test

import (
	"fmt"
	"path/filepath"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/logs"
	"github.com/stokefn/stoke/internal/logs/logstest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func openSQLite(t *testing.T, dir string, keep int64) *logs.SQLite {
	t.Helper()
	s, err := logs.OpenSQLite(t.Context(), filepath.Join(dir, "logs.db"), keep)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSQLiteMeetsTheContract(t *testing.T) {
	logstest.Run(t, func(t *testing.T) logs.Store { return openSQLite(t, t.TempDir(), 1<<20) })
}

func TestSQLiteKeepsEachFunctionsNewestLinesAcrossRestarts(t *testing.T) {
	const lineSize = 10_000
	dir := t.TempDir()
	line := func(i int) v1.LogEntry { return v1.LogEntry{Message: fmt.Sprintf("%*d", lineSize, i)} }
	s := openSQLite(t, dir, 3*lineSize)
	stoketest.Must(t, s.Append(t.Context(), []logs.Record{{Function: "quiet", LogEntry: line(0)}}))
	for i := range 6 {
		stoketest.Must(t, s.Append(t.Context(), []logs.Record{{Function: "loud", LogEntry: line(i)}}))
		stoketest.Must(t, s.Close())
		s = openSQLite(t, dir, 3*lineSize)
	}
	for q, want := range map[logs.Query][]string{
		{Function: "quiet", Limit: 9}: {line(0).Message},
		{Function: "loud", Limit: 9}:  {line(3).Message, line(4).Message, line(5).Message},
	} {
		records, err := s.Read(t.Context(), q)
		stoketest.Must(t, err)
		wantLines(t, messages(records), want...)
	}
}
