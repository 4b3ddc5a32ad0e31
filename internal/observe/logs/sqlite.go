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

// migrations defines the schema. The table logs holds the position at which each function's log ends.
//
// A record's position is the total size of its function's log, up to and including that record.
// Keeping only the last N bytes of a log therefore means deleting one range of positions.
//
// Each row of the table blocks is a [block], identified by the position of its last record. Records share rows
// because SQLite takes longer to process one row than Go takes to scan a hundred lines. The small columns
// come first, because SQLite must read all the earlier columns of a row to reach a later column.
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

// blockSize is the size of a full block. Positions are divided into ranges of this size. Each batch adds a
// small block to the current range. When the log grows past that range, the range's blocks are merged into one block.
const blockSize = 128 << 10

// rangeStart returns the first position of the blockSize range that contains position.
func rangeStart(position int64) int64 { return position / blockSize * blockSize }

// SQLite is a [Store] that keeps logs in a SQLite database file.
type SQLite struct {
	*database
	maxBytes int64 // the size limit of each function's log
}

// A querier is either a *sql.DB or a *sql.Tx.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// OpenSQLite opens or creates the store at path. The store keeps the newest maxBytes of each function's log.
func OpenSQLite(ctx context.Context, path string, maxBytes int64, log *slog.Logger) (*SQLite, error) {
	store := &SQLite{database: &database{path: path, log: log}, maxBytes: maxBytes}
	err := store.openLocked(ctx, nil)
	return store, err
}

// Append implements [Store].
func (s *SQLite) Append(ctx context.Context, records []Record) error {
	byFunction := map[types.UID][]Record{}
	for _, record := range records {
		byFunction[record.Function] = append(byFunction[record.Function], record)
	}
	return s.transact(ctx, func(tx *sql.Tx) error {
		for function, records := range byFunction {
			if err := s.appendToLog(ctx, tx, function, records); err != nil {
				return err
			}
		}
		return nil
	})
}

// appendToLog assigns positions to one function's new records and inserts them.
// It then deletes the function's oldest blocks if the log is over the size limit.
func (s *SQLite) appendToLog(ctx context.Context, tx *sql.Tx, function types.UID, records []Record) error {
	end, err := endPosition(ctx, tx, function)
	if err != nil {
		return err
	}
	var unwritten []Record
	for _, record := range records {
		record.Position = end + int64(record.Size())
		if rangeStart(record.Position) != rangeStart(end) {
			// This record starts a new range, so the previous range is complete and can be merged.
			completed := Query{Function: function, After: rangeStart(end) - 1}
			if err := mergeBlocks(ctx, tx, completed, end, unwritten); err != nil {
				return err
			}
			unwritten = unwritten[:0]
		}
		unwritten = append(unwritten, record)
		end = record.Position
	}
	if err := insertBlock(ctx, tx, unwritten); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "REPLACE INTO logs VALUES (?, ?)", function, end); err != nil {
		return err
	}
	if end <= s.maxBytes {
		return nil
	}
	_, err = tx.ExecContext(ctx, "DELETE FROM blocks WHERE function = ? AND position <= ?", function, end-s.maxBytes)
	return err
}

// mergeBlocks replaces the blocks whose positions are above query.After and at most through with a single block.
// The new block holds the old blocks' records that match query, followed by the extra records.
func mergeBlocks(ctx context.Context, tx *sql.Tx, query Query, through int64, extra []Record) error {
	query.Limit = math.MaxInt
	records, err := readRecords(ctx, tx, query, through)
	if err != nil {
		return err
	}
	const deleteRange = "DELETE FROM blocks WHERE function = ? AND position > ? AND position <= ?"
	if _, err := tx.ExecContext(ctx, deleteRange, query.Function, query.After, through); err != nil {
		return err
	}
	return insertBlock(ctx, tx, append(records, extra...))
}

func insertBlock(ctx context.Context, tx *sql.Tx, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	b := encodeBlock(records)
	last := records[len(records)-1]
	_, err := tx.ExecContext(ctx, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
		last.Function, last.Position, b.oldest, b.newest, b.sources, b.requests, b.index, b.messages)
	return err
}

// End implements [Store].
func (s *SQLite) End(ctx context.Context, function types.UID) (int64, error) {
	return queryDatabase(ctx, s.database, func(db *sql.DB) (int64, error) { return endPosition(ctx, db, function) })
}

func endPosition(ctx context.Context, db querier, function types.UID) (end int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT coalesce(max(position), 0) FROM logs WHERE function = ?", function).Scan(&end)
	return end, err
}

// Read implements [Store].
func (s *SQLite) Read(ctx context.Context, query Query) ([]Record, error) {
	end, err := s.End(ctx, query.Function)
	if err != nil {
		return nil, err
	}
	// Append deletes only whole blocks, so the oldest block may still hold records beyond the size limit. Skip those records.
	query.After = max(query.After, end-s.maxBytes)
	return queryDatabase(ctx, s.database, func(db *sql.DB) ([]Record, error) {
		return readRecords(ctx, db, query, math.MaxInt64)
	})
}

// readRecords returns the records that match query, oldest first. It reads only blocks whose position is at most through.
func readRecords(ctx context.Context, db querier, query Query, through int64) ([]Record, error) {
	statement := `SELECT sources, requests, lines, messages FROM blocks
		WHERE function = ? AND position > ? AND position <= ? AND newest >= ? AND oldest < ?
		AND instr(sources, ?) AND instr(sources, ?) AND instr(sources, ?) ORDER BY position`
	if query.Last {
		statement += " DESC"
	}
	since, until := query.Span()
	rows, err := db.QueryContext(ctx, statement,
		query.Function, query.After, through, since, until,
		sourcePattern(query.Version), sourcePattern(query.Instance), sourcePattern(query.Stream))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []Record
	filter := newBlockFilter(query)
	for len(records) < query.Limit && rows.Next() {
		var sources string
		var requests, index, messages sql.RawBytes
		if err := rows.Scan(&sources, &requests, &index, &messages); err != nil {
			return nil, err
		}
		found, err := filter.matchingRecords(block{sources: sources, requests: requests, index: index, messages: messages})
		if err != nil {
			return nil, err
		}
		if query.Last {
			slices.Reverse(found)
		}
		records = append(records, found[:min(len(found), query.Limit-len(records))]...)
	}
	if query.Last {
		slices.Reverse(records)
	}
	return records, rows.Err()
}

// sourcePattern returns the substring that block.sources contains if any record has the given version, instance or stream name.
// For an empty name it returns a substring that every block contains.
func sourcePattern(name string) string {
	if name == "" {
		return "\t"
	}
	return "\t" + name + "\t"
}

// Trim implements [Store]. It uses a separate transaction for each function, so that Append can run between the transactions.
func (s *SQLite) Trim(ctx context.Context, before time.Time) error {
	functions, err := s.queryFunctions(ctx, "SELECT DISTINCT function FROM blocks INDEXED BY blocks_by_age WHERE oldest < ?", ClampedUnixNano(before))
	if err != nil {
		return err
	}
	for _, function := range functions {
		err := s.transact(ctx, func(tx *sql.Tx) error { return trimLog(ctx, tx, function, before) })
		if err != nil {
			return err
		}
	}
	return nil
}

// trimLog deletes the records of one function that are older than before.
func trimLog(ctx context.Context, tx *sql.Tx, function types.UID, before time.Time) error {
	if _, err := tx.ExecContext(ctx, "DELETE FROM blocks WHERE function = ? AND newest < ?", function, ClampedUnixNano(before)); err != nil {
		return err
	}
	// A block that holds both expired and unexpired records is rewritten without the expired records.
	partlyExpired, err := queryColumn[int64](ctx, tx, "SELECT position FROM blocks WHERE function = ? AND oldest < ?", function, ClampedUnixNano(before))
	if err != nil {
		return err
	}
	for _, position := range partlyExpired {
		unexpired := Query{Function: function, After: rangeStart(position) - 1, Since: before}
		if err := mergeBlocks(ctx, tx, unexpired, position, nil); err != nil {
			return err
		}
	}
	return nil
}

// Functions implements [Store].
func (s *SQLite) Functions(ctx context.Context) ([]types.UID, error) {
	return s.queryFunctions(ctx, "SELECT function FROM logs")
}

func (s *SQLite) queryFunctions(ctx context.Context, statement string, args ...any) ([]types.UID, error) {
	return queryDatabase(ctx, s.database, func(db *sql.DB) ([]types.UID, error) {
		return queryColumn[types.UID](ctx, db, statement, args...)
	})
}

// queryColumn runs a query that selects a single column, and returns the value in each row.
func queryColumn[T any](ctx context.Context, db querier, query string, args ...any) (values []T, err error) {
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
