// Package sqlstoretest gives tests of other packages a real store.
package sqlstoretest

import (
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/backend/local/sqlstore"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Open returns an empty store, which is closed when the test ends. It works under testing/synctest.
func Open(t *testing.T) store.Store {
	t.Helper()
	db, err := sqlstore.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	stoketest.Must(t, err)
	t.Cleanup(func() { stoketest.Must(t, db.Close()) })
	return db
}
