// Package local is the backend that runs Stoke on one machine.
//
// A [Backend] is a data directory, which holds the resources in SQLite and the archives as files.
// A [Driver] runs runtimes and builds as sandboxed child processes.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/stokefn/stoke/internal/backend/local/sqlstore"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// These are the names of entries in the data directory.
const (
	lockFile     = "stoke.lock"
	databaseFile = "stoke.db"
	archivesDir  = "archives"
	// runDir holds the [Driver]'s working files. All but the code cache is deleted each time the server starts.
	runDir = "run"
)

// A Backend is an open data directory. The server that holds the directory's lock is the leader.
type Backend struct {
	Store *sqlstore.Store
	Blobs *blob.Dir

	dir    string
	limits limit.Set
	lock   *flock.Flock
}

// Open locks and opens a data directory. It creates the directory if it does not exist.
func Open(ctx context.Context, dir string, limits limit.Set) (*Backend, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	if err := checkIsDataDir(dir); err != nil {
		return nil, err
	}

	lock := flock.New(filepath.Join(dir, lockFile))
	isLocked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !isLocked {
		return nil, fmt.Errorf("another server is using %s; stop it, or choose another --data-dir", dir)
	}

	backend := &Backend{dir: dir, limits: limits, lock: lock}
	if err := backend.openStorage(ctx); err != nil {
		return nil, errors.Join(err, backend.Close())
	}
	return backend, nil
}

// checkIsDataDir returns an error if dir has a "run" entry but neither Stoke's lock file nor its database.
// That entry belongs to some other program, and the server would delete it.
func checkIsDataDir(dir string) error {
	isUsedByStoke := exists(filepath.Join(dir, lockFile)) || exists(filepath.Join(dir, databaseFile))
	if !isUsedByStoke && exists(filepath.Join(dir, runDir)) {
		return fmt.Errorf("%s holds other files and is not a Stoke data directory; choose another --data-dir", dir)
	}
	return nil
}

// openStorage opens the database, and then the directory of archives.
func (b *Backend) openStorage(ctx context.Context) (err error) {
	b.Store, err = openDatabase(ctx, b.dir)
	if errors.Is(err, sqlite.ErrDamaged) {
		// The server does not recover by itself. Starting with the readable part of the database,
		// or with an older copy, would silently lose writes that it has acknowledged.
		const advice = "put back a copy of the data directory, or move stoke.db* out of it, start the server and 'stoke restore' a dump"
		return fmt.Errorf("%w; %s", err, advice)
	}
	if err != nil {
		return err
	}
	b.Blobs, err = blob.OpenDir(filepath.Join(b.dir, archivesDir))
	return err
}

func openDatabase(ctx context.Context, dir string) (*sqlstore.Store, error) {
	// SQLite treats an empty file as a new database. The directory of archives is created after the database,
	// so if that directory exists, an empty file is a database that has been truncated.
	path := filepath.Join(dir, databaseFile)
	wasInitialized := exists(filepath.Join(dir, archivesDir))
	info, err := os.Stat(path)
	if err == nil && info.Size() == 0 && wasInitialized {
		return nil, fmt.Errorf("open %s: %w: the file is empty", path, sqlite.ErrDamaged)
	}
	return sqlstore.Open(ctx, path)
}

// Close closes the database, and releases the lock on the data directory.
func (b *Backend) Close() error {
	var storeErr error
	if b.Store != nil {
		storeErr = b.Store.Close()
	}
	lockErr := b.lock.Close()
	return errors.Join(storeErr, lockErr)
}
