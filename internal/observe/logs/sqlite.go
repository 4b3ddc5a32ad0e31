package logs

import (
	"context"
	"database/sql"
	"log/slog"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A line's position is the size of its function's log up to and including it.
// Keeping the last N bytes is then one range to delete.
//
// A row is a [block], known by its last position, since SQLite takes longer over a
// row than Go does over a hundred lines. Its small columns come first: to reach
// a column, SQLite reads all those before it.
var migrations = []string{`
	CREATE TABLE logs (
		function TEXT PRIMARY KEY,
		position INTEGER NOT NULL
	) WITHOUT ROWID;
	CREATE TABLE blocks (
		function TEXT NOT NULL,
		position INTEGER NOT NULL,
		oldest   INTEGER NOT NULL,
		newest   INTEGER NOT NULL,
		sources  TEXT NOT NULL,
		requests BLOB NOT NULL,
		lines    BLOB NOT NULL,
		messages BLOB NOT NULL,
		UNIQUE (function, position)
	);
	CREATE INDEX blocks_by_age ON blocks (oldest)`,
}

// blockSize divides positions into stretches. Each batch adds a small block to
// the current stretch, and when that is full its blocks are joined into one.
const blockSize = 128 << 10

// SQLite is a [Store] in a database file.
type SQLite struct {
	*database
	keep int64
}

// A querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// OpenSQLite opens or creates a store that keeps so many bytes for each function.
func OpenSQLite(ctx context.Context, path string, keep int64, log *slog.Logger) (*SQLite, error) {
	s := &SQLite{&database{path: path, log: log}, keep}
	return s, s.openLocked(ctx, nil)
}

// Append implements [Store].
func (s *SQLite) Append(ctx context.Context, records []Record) error {
	byFunction := map[types.UID][]Record{}
	for _, r := range records {
		byFunction[r.Function] = append(byFunction[r.Function], r)
	}
	return s.transact(ctx, func(tx *sql.Tx) error {
		for function, records := range byFunction {
			if err := s.extend(ctx, tx, function, records); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *SQLite) extend(ctx context.Context, tx *sql.Tx, function types.UID, records []Record) error {
	end, err := endOf(ctx, tx, function)
	if err != nil {
		return err
	}
	var run []Record
	for _, r := range records {
		r.Position = end + int64(r.Size())
		if r.Position/blockSize != end/blockSize {
			if err := rewrite(ctx, tx, Query{Function: function, After: end/blockSize*blockSize - 1}, end, run); err != nil {
				return err
			}
			run = run[:0]
		}
		run, end = append(run, r), r.Position
	}
	if err := insert(ctx, tx, run); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "REPLACE INTO logs VALUES (?, ?)", function, end); err != nil || end <= s.keep {
		return err
	}
	_, err = tx.ExecContext(ctx, "DELETE FROM blocks WHERE function = ? AND position <= ?", function, end-s.keep)
	return err
}

// rewrite makes one block of what a query selects from the blocks up to a position, and of more records.
func rewrite(ctx context.Context, tx *sql.Tx, q Query, through int64, more []Record) error {
	q.Limit = math.MaxInt
	records, err := read(ctx, tx, q, through)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM blocks WHERE function = ? AND position > ? AND position <= ?", q.Function, q.After, through); err != nil {
		return err
	}
	return insert(ctx, tx, append(records, more...))
}

func insert(ctx context.Context, tx *sql.Tx, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	b, last := pack(records), records[len(records)-1]
	_, err := tx.ExecContext(ctx, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
		last.Function, last.Position, b.oldest, b.newest, b.sources, b.requests, b.index, b.messages)
	return err
}

// End implements [Store].
func (s *SQLite) End(ctx context.Context, function types.UID) (int64, error) {
	return ask(ctx, s.database, func(db *sql.DB) (int64, error) { return endOf(ctx, db, function) })
}

func endOf(ctx context.Context, db querier, function types.UID) (end int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT coalesce(max(position), 0) FROM logs WHERE function = ?", function).Scan(&end)
	return end, err
}

// Read implements [Store].
func (s *SQLite) Read(ctx context.Context, q Query) ([]Record, error) {
	end, err := s.End(ctx, q.Function)
	if err != nil {
		return nil, err
	}
	q.After = max(q.After, end-s.keep) // the oldest block may begin before that
	return ask(ctx, s.database, func(db *sql.DB) ([]Record, error) { return read(ctx, db, q, math.MaxInt64) })
}

func read(ctx context.Context, db querier, q Query, through int64) ([]Record, error) {
	query := `SELECT sources, requests, lines, messages FROM blocks
		WHERE function = ? AND position > ? AND position <= ? AND newest >= ? AND oldest < ?
		AND instr(sources, ?) AND instr(sources, ?) AND instr(sources, ?) ORDER BY position`
	if q.Last {
		query += " DESC"
	}
	since, until := q.Span()
	rows, err := db.QueryContext(ctx, query, q.Function, q.After, through, since, until, part(q.Version), part(q.Instance), part(q.Stream))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []Record
	for sieve := newSieve(q); len(records) < q.Limit && rows.Next(); {
		var sources string
		var requests, index, messages sql.RawBytes
		if err := rows.Scan(&sources, &requests, &index, &messages); err != nil {
			return nil, err
		}
		found, err := sieve.sift(block{sources: sources, requests: requests, index: index, messages: messages})
		if err != nil {
			return nil, err
		}
		if q.Last {
			slices.Reverse(found)
		}
		records = append(records, found[:min(len(found), q.Limit-len(records))]...)
	}
	if q.Last {
		slices.Reverse(records)
	}
	return records, rows.Err()
}

// part returns what a block's sources hold if a record has a name, or for no name what all do.
func part(name string) string {
	if name == "" {
		return "\t"
	}
	return "\t" + name + "\t"
}

// Trim implements [Store]. It takes a function at a time, so that appending can go on in between.
func (s *SQLite) Trim(ctx context.Context, before time.Time) error {
	functions, err := s.functions(ctx, "SELECT DISTINCT function FROM blocks INDEXED BY blocks_by_age WHERE oldest < ?", Nanos(before))
	for _, function := range functions {
		if err == nil {
			err = s.transact(ctx, func(tx *sql.Tx) error { return trim(ctx, tx, function, before) })
		}
	}
	return err
}

func trim(ctx context.Context, tx *sql.Tx, function types.UID, before time.Time) error {
	if _, err := tx.ExecContext(ctx, "DELETE FROM blocks WHERE function = ? AND newest < ?", function, Nanos(before)); err != nil {
		return err
	}
	mixed, err := column[int64](ctx, tx, "SELECT position FROM blocks WHERE function = ? AND oldest < ?", function, Nanos(before))
	for _, position := range mixed {
		if err == nil {
			err = rewrite(ctx, tx, Query{Function: function, After: position/blockSize*blockSize - 1, Since: before}, position, nil)
		}
	}
	return err
}

// Functions implements [Store].
func (s *SQLite) Functions(ctx context.Context) ([]types.UID, error) {
	return s.functions(ctx, "SELECT function FROM logs")
}

func (s *SQLite) functions(ctx context.Context, statement string, args ...any) ([]types.UID, error) {
	return ask(ctx, s.database, func(db *sql.DB) ([]types.UID, error) { return column[types.UID](ctx, db, statement, args...) })
}

func column[T any](ctx context.Context, db querier, query string, args ...any) (values []T, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

// Delete implements [Store].
func (s *SQLite) Delete(ctx context.Context, function types.UID) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "DELETE FROM blocks WHERE function = ?1; DELETE FROM logs WHERE function = ?1", function)
		return err
	})
}
