// Package sqlite opens SQLite databases and applies their schema migrations.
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

// Durability is the kind of failure that a committed transaction survives. Its values are settings of PRAGMA synchronous.
type Durability string

const (
	// SurvivesPowerLoss makes commits survive a power loss, by syncing every commit to the disk.
	SurvivesPowerLoss Durability = "FULL"
	// SurvivesCrash makes commits survive a crash of the process. A power loss may undo the last
	// commits, but does not damage the database.
	SurvivesCrash Durability = "NORMAL"
)

// Open opens or creates a database and applies the migrations that it lacks.
// A migration is identified by its index, so new migrations must be added at the end of the list.
// Open returns an error if a newer release has applied more migrations than the list contains.
func Open(ctx context.Context, path string, durability Durability, migrations []string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Create the file first, with mode 0600. SQLite would make the file readable by all users,
	// and it gives its journal files the same mode as the database file.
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
	source := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: options.Encode()}
	db, err := sql.Open("sqlite", source.String())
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

// migrate applies the migrations that a database lacks. PRAGMA user_version stores how many have been applied.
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
		return ClassifyError(err)
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback()
		return ClassifyError(err)
	}
	return ClassifyError(tx.Commit())
}
