package logs

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"

	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// A database is set aside for a new one when it proves to be damaged. Old output is not worth losing new output for.
type database struct {
	path string
	log  *slog.Logger

	mu     sync.RWMutex
	db     *sql.DB // nil until one can be opened
	closed bool
}

// use runs some work, and if that finds damage, runs it again on a new database.
func (d *database) use(ctx context.Context, work func(*sql.DB) error) error {
	d.mu.RLock()
	db, err := d.db, error(nil)
	if db != nil {
		err = sqlite.Explain(work(db))
	}
	d.mu.RUnlock()
	if db != nil && !errors.Is(err, sqlite.ErrDamaged) {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != db { // another has been here first
		err = nil
	}
	if d.closed {
		return sql.ErrConnDone
	} else if d.db == nil || err != nil {
		if err := d.openLocked(ctx, err); err != nil {
			return err
		}
	}
	return work(d.db)
}

func (d *database) openLocked(ctx context.Context, damage error) (err error) {
	if damage != nil {
		_ = d.closeLocked()
		aside, err := sqlite.SetAside(d.path)
		if err != nil {
			return errors.Join(damage, err)
		}
		d.log.Error("functions' earlier output is set aside", "file", aside, "error", damage)
	}
	if d.db, err = sqlite.Open(ctx, d.path, sqlite.Crash, migrations); damage == nil && errors.Is(err, sqlite.ErrDamaged) {
		return d.openLocked(ctx, err)
	}
	return err
}

func (d *database) closeLocked() (err error) {
	if d.db != nil {
		err, d.db = d.db.Close(), nil
	}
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

// ask is use for work that has a result.
func ask[T any](ctx context.Context, d *database, work func(*sql.DB) (T, error)) (result T, err error) {
	err = d.use(ctx, func(db *sql.DB) error {
		result, err = work(db)
		return err
	})
	return result, err
}
