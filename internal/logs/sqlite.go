package logs

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stokefn/stoke/internal/sqlite"
)

// A line's position is the size of its function's log up to and including it.
// Keeping the last N bytes is then one range to delete.
var migrations = []string{`
	CREATE TABLE lines (
		function TEXT NOT NULL,
		position INTEGER NOT NULL,
		time     INTEGER NOT NULL,
		version  TEXT NOT NULL,
		instance TEXT NOT NULL,
		stream   TEXT NOT NULL,
		message  TEXT NOT NULL,
		UNIQUE (function, position)
	)`,
}

// SQLite is a [Store] in a database file.
type SQLite struct {
	db   *sql.DB
	keep int64
}

// OpenSQLite opens or creates a store that keeps so many bytes for each function.
func OpenSQLite(ctx context.Context, path string, keep int64) (*SQLite, error) {
	db, err := sqlite.Open(ctx, path, sqlite.Crash, migrations)
	if err != nil {
		return nil, err
	}
	return &SQLite{db, keep}, nil
}

// Close closes the database.
func (s *SQLite) Close() error { return s.db.Close() }

// Append implements [Store].
func (s *SQLite) Append(ctx context.Context, records []Record) error {
	return sqlite.Transact(ctx, s.db, func(tx *sql.Tx) error {
		insert, err := tx.PrepareContext(ctx, "INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?, ?)")
		if err != nil {
			return err
		}
		defer insert.Close()

		ends := map[types.UID]int64{}
		for _, r := range records {
			end, known := ends[r.Function]
			if !known {
				last := tx.QueryRowContext(ctx, "SELECT coalesce(max(position), 0) FROM lines WHERE function = ?", r.Function)
				if err := last.Scan(&end); err != nil {
					return err
				}
			}
			end += int64(cost(len(r.Message)))
			ends[r.Function] = end
			if _, err := insert.ExecContext(ctx, r.Function, end, r.Time.UnixNano(), r.Version, r.Instance, r.Stream, r.Message); err != nil {
				return err
			}
		}
		for function, end := range ends {
			if _, err := tx.ExecContext(ctx, "DELETE FROM lines WHERE function = ? AND position <= ?", function, end-s.keep); err != nil {
				return err
			}
		}
		return nil
	})
}

// Read implements [Store].
func (s *SQLite) Read(ctx context.Context, q Query) ([]Record, error) {
	const from = `SELECT position, time, version, instance, stream, message FROM lines
		WHERE function = ?1 AND position > ?2 AND (?3 = '' OR instance = ?3) AND (?5 = '' OR stream = ?5)
		ORDER BY position`
	query := from + " LIMIT ?4"
	if q.Last {
		query = from + " DESC LIMIT ?4"
	}
	rows, err := s.db.QueryContext(ctx, query, q.Function, q.After, q.Instance, q.Limit, q.Stream)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []Record
	for rows.Next() {
		r := Record{Function: q.Function}
		var nanos int64
		if err := rows.Scan(&r.Position, &nanos, &r.Version, &r.Instance, &r.Stream, &r.Message); err != nil {
			return nil, err
		}
		r.Time = time.Unix(0, nanos).UTC()
		records = append(records, r)
	}
	if q.Last {
		slices.Reverse(records)
	}
	return records, rows.Err()
}

// Functions implements [Store].
func (s *SQLite) Functions(ctx context.Context) ([]types.UID, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT DISTINCT function FROM lines")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var functions []types.UID
	for rows.Next() {
		var uid types.UID
		if err := rows.Scan(&uid); err != nil {
			return nil, err
		}
		functions = append(functions, uid)
	}
	return functions, rows.Err()
}

// Delete implements [Store].
func (s *SQLite) Delete(ctx context.Context, function types.UID) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM lines WHERE function = ?", function)
	return err
}
