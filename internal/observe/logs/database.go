package logs

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"

	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// A database is a SQLite database that recovers from corruption: it renames the damaged file, and starts
// again with an empty file. Losing old logs is better than being unable to store new logs.
type database struct {
	path string
	log  *slog.Logger

	mu     sync.RWMutex
	db     *sql.DB // nil after Close, and while the file cannot be opened
	closed bool
}

// use calls work with the open database. If work fails because the database is damaged,
// use replaces the database with an empty one and calls work a second time.
func (d *database) use(ctx context.Context, work func(*sql.DB) error) error {
	var err error
	d.mu.RLock()
	db := d.db
	if db != nil {
		err = sqlite.ClassifyError(work(db))
	}
	d.mu.RUnlock()
	if db != nil && !errors.Is(err, sqlite.ErrDamaged) {
		return err
	}
	damage := err // nil if no database was open

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return sql.ErrConnDone
	}
	if d.db != db {
		// Another goroutine has already dealt with the database that this call saw.
		damage = nil
	}
	if d.db == nil || damage != nil {
		if err := d.openLocked(ctx, damage); err != nil {
			return err
		}
	}
	return work(d.db)
}

// openLocked opens the database file. If damage is not nil, it first closes and renames the current file.
// A file that turns out to be damaged when it is opened is also renamed and replaced.
func (d *database) openLocked(ctx context.Context, damage error) (err error) {
	if damage != nil {
		_ = d.closeLocked()
		newPath, err := sqlite.RenameDamaged(d.path)
		if err != nil {
			return errors.Join(damage, err)
		}
		d.log.Error("the log database is damaged, so functions' earlier output is set aside", "file", newPath, "error", damage)
	}
	d.db, err = sqlite.Open(ctx, d.path, sqlite.SurvivesCrash, migrations)
	if damage == nil && errors.Is(err, sqlite.ErrDamaged) {
		return d.openLocked(ctx, err)
	}
	return err
}

func (d *database) closeLocked() error {
	if d.db == nil {
		return nil
	}
	err := d.db.Close()
	d.db = nil
	return err
}

// Close closes the database.
func (d *database) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.closeLocked()
}

func (d *database) transact(ctx context.Context, work func(*sql.Tx) error) error {
	return d.use(ctx, func(db *sql.DB) error { return sqlite.Transact(ctx, db, work) })
}

// queryDatabase is like [database.use], for work that returns a value.
func queryDatabase[T any](ctx context.Context, d *database, work func(*sql.DB) (T, error)) (result T, err error) {
	err = d.use(ctx, func(db *sql.DB) error {
		result, err = work(db)
		return err
	})
	return result, err
}
