// Package sqlite opens SQLite databases and keeps their schemas current.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
)

// Durability says what a commit survives.
type Durability string

const (
	// PowerLoss syncs every commit to the disk.
	PowerLoss Durability = "FULL"
	// Crash survives the death of the process. A power loss may undo the last
	// commits, but does not damage the database.
	Crash Durability = "NORMAL"
)

// Open opens or creates a database and applies the migrations that it lacks.
// Migrations are numbered by position, so the list may only grow. A database
// from a release with more of them is refused.
func Open(ctx context.Context, path string, durability Durability, migrations []string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all, and its journals likewise.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.Close(); err != nil {
		return nil, err
	}

	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(" + string(durability) + ")"},
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	if err := Transact(ctx, db, func(tx *sql.Tx) error { return migrate(ctx, tx, migrations) }); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

func migrate(ctx context.Context, tx *sql.Tx, migrations []string) error {
	var format int
	if err := tx.QueryRowContext(ctx, "PRAGMA user_version").Scan(&format); err != nil {
		return err
	}
	if format > len(migrations) {
		return fmt.Errorf("it was written by a newer Stoke (format %d; this one reads up to %d): upgrade Stoke to open it", format, len(migrations))
	}
	for ; format < len(migrations); format++ {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s; PRAGMA user_version = %d", migrations[format], format+1)); err != nil {
			return fmt.Errorf("migrate to format %d: %w", format+1, err)
		}
	}
	return nil
}

// Transact runs work in a transaction, and commits it unless work fails.
func Transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return Explain(err)
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback()
		return Explain(err)
	}
	return Explain(tx.Commit())
}
