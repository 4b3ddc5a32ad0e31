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

// ErrDamaged marks a database whose file is not as SQLite left it.
var ErrDamaged = errors.New("the database is damaged")

// Explain marks one of SQLite's errors with [ErrDamaged] or with syscall.ENOSPC, if it is either.
func Explain(err error) error {
	if own, ok := errors.AsType[*sqlite.Error](err); ok {
		switch own.Code() & 0xff { // without the extended code
		case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
			return fmt.Errorf("%w: %s", ErrDamaged, err.Error())
		case codes.SQLITE_FULL:
			return syscall.ENOSPC
		}
	}
	return err
}

// Verify reads every page and index of a database.
func Verify(ctx context.Context, db *sql.DB) error {
	var finding string
	if err := db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&finding); err != nil {
		return Explain(err)
	} else if finding != "ok" {
		return fmt.Errorf("%w: %s", ErrDamaged, strings.ReplaceAll(finding, "\n", " "))
	}
	return nil
}

// SetAside renames a closed database and its journal, in place of any that was set aside before.
func SetAside(path string) (newPath string, err error) {
	newPath = path + ".damaged"
	for _, suffix := range []string{"-wal", "-shm", ""} {
		_ = os.Remove(newPath + suffix) // if it stays, the rename says why
		if err := os.Rename(path+suffix, newPath+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return newPath, nil
}
