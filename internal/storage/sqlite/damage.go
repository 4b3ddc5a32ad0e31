package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// ErrDamaged is wrapped by every error that reports a corrupt database file.
var ErrDamaged = errors.New("the database is damaged")

// ClassifyError converts a SQLite error for a corrupt file into an error that wraps [ErrDamaged], and a
// SQLite error for a full disk into syscall.ENOSPC. It returns any other error unchanged.
func ClassifyError(err error) error {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		switch sqliteErr.Code() & 0xff { // the low byte is the primary result code
		case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
			return fmt.Errorf("%w: %s", ErrDamaged, err.Error())
		case codes.SQLITE_FULL:
			return syscall.ENOSPC
		}
	}
	return err
}

// Verify runs SQLite's integrity check, which reads every page and index. It returns [ErrDamaged] if the check finds a problem.
func Verify(ctx context.Context, db *sql.DB) error {
	var finding string
	if err := db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&finding); err != nil {
		return ClassifyError(err)
	}
	if finding != "ok" {
		return fmt.Errorf("%w: %s", ErrDamaged, strings.ReplaceAll(finding, "\n", " "))
	}
	return nil
}

// RenameDamaged adds ".damaged" to the names of a closed database and its journal files, and returns the database's new path.
// It overwrites any files that an earlier call left under those names.
func RenameDamaged(path string) (newPath string, err error) {
	newPath = path + ".damaged"
	for _, suffix := range []string{"-wal", "-shm", ""} {
		_ = os.Remove(newPath + suffix) // if the file cannot be removed, the rename reports the problem
		if err := os.Rename(path+suffix, newPath+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return newPath, nil
}
