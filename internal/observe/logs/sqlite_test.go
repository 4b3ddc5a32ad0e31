package logs_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/logs/logstest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func openSQLite(t *testing.T, dir string, maxBytes int64) *logs.SQLite {
	t.Helper()
	s, err := logs.OpenSQLite(t.Context(), filepath.Join(dir, "logs.db"), maxBytes, stoketest.DiscardLogger)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSQLiteMeetsTheContract(t *testing.T) {
	logstest.Run(t, func(t *testing.T) logstest.Opener {
		path := filepath.Join(t.TempDir(), "logs.db")
		return func(maxBytes int64) (logs.Store, error) {
			return logs.OpenSQLite(t.Context(), path, maxBytes, stoketest.DiscardLogger)
		}
	})
}

func TestSQLiteStopsGrowingAtItsLimit(t *testing.T) {
	const maxBytes = 256 << 10
	dir := t.TempDir()
	s := openSQLite(t, dir, maxBytes)
	for range 40 {
		batch := make([]logs.Record, 1000)
		for i := range batch {
			batch[i] = logs.Record{Function: "f", LogEntry: v1.LogEntry{Message: rand.Text() + rand.Text()}}
		}
		stoketest.Must(t, s.Append(t.Context(), batch))
	}
	stoketest.Must(t, s.Close())
	if info, err := os.Stat(filepath.Join(dir, "logs.db")); err != nil || info.Size() > 2*maxBytes {
		t.Errorf("got %+v, %v; want at most %d bytes", info, err, 2*maxBytes)
	}
}
