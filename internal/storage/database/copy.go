package database

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// dataTables maps each table that holds data to its columns.
var dataTables = map[string]string{
	"stoke_usage":           "counted, namespace, name, count, bytes",
	"stoke_events":          "sequence, owner, function, ready_order, due, failed, ordering_key, key_order, size, record",
	"stoke_dead_letters":    "sequence, namespace, function, id, is_held, died, size, record",
	"stoke_dedup_keys":      "hash, namespace, function, function_uid, dedup_key, event_id, expires",
	"stoke_bookmarks":       "owner, bookmark",
	"stoke_recent_messages": "sequence, namespace, topic, size, message",
	"stoke_state":           "namespace, keyspace, key, version, expires, value",
	"stoke_state_floors":    "namespace, keyspace, bucket, version",
	"stoke_runs":            "sequence, namespace, id, workflow, version, resource, phase, started, finished, due, received, message",
	"stoke_run_events":      "run, sequence, record",
}

// ErrNotEmpty is returned by [DB.MoveFromSQLite] if both databases hold data.
var ErrNotEmpty = errors.New("both databases hold data")

// copiedSource is the key in stoke_imports that holds a copied SQLite file's epoch, until the file has been renamed.
const copiedSource = "database"

// MoveFromSQLite copies all the data of a SQLite database in one transaction, and then adds ".moved" to the file's name.
// It can be killed and called again. Nothing else may use either database meanwhile.
func (db *DB) MoveFromSQLite(ctx context.Context, path string) error {
	source := NewSQLite(path)
	defer source.Close()
	if err := source.open(ctx, sameEpoch); err != nil {
		return err
	}
	err := source.Snapshot(ctx, func(from Reader) error {
		return db.Write(ctx, func(tx *Tx) error { return copyOnce(tx, from, source.epoch) })
	})
	if err != nil {
		return err
	}
	source.Close()
	if err := os.Rename(path, path+".moved"); err != nil {
		return err
	}
	return db.Write(ctx, func(tx *Tx) error {
		tx.SetImportProgress(copiedSource, 0)
		return nil
	})
}

// copyOnce copies a database, unless it is empty or no server has opened it since it was copied.
func copyOnce(tx *Tx, from Reader, sourceEpoch int64) error {
	copiedEpoch, err := tx.ImportProgress(copiedSource)
	if err != nil {
		return err
	}
	if copiedEpoch > 0 && sourceEpoch == copiedEpoch {
		return nil
	}
	sourceHasData, sourceErr := hasData(from)
	targetHasData, targetErr := hasData(tx)
	if err := errors.Join(sourceErr, targetErr); err != nil || !sourceHasData {
		return err
	}
	if targetHasData {
		return ErrNotEmpty
	}
	return copyTables(tx, from, sourceEpoch)
}

func hasData(reader Reader) (bool, error) {
	for table := range dataTables {
		if found, err := reader.Query(`SELECT 1 FROM ` + table + ` LIMIT 1`).First(new(int)); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func copyTables(tx *Tx, from Reader, sourceEpoch int64) error {
	for table, columns := range dataTables {
		if err := copyTable(tx, from, table, columns); err != nil {
			return fmt.Errorf("copy %s: %w", table, err)
		}
	}
	var source string
	var progress int64
	err := from.Query(`SELECT source, progress FROM stoke_imports`).Each(func() error {
		tx.SetImportProgress(source, progress)
		return nil
	}, &source, &progress)
	if err != nil {
		return err
	}
	tx.SetImportProgress(copiedSource, sourceEpoch)

	// New sequence numbers must be higher than the copied ones.
	epoch := max(tx.db.epoch, sourceEpoch) + 1
	tx.Exec(`UPDATE stoke_meta SET epoch = $1`, epoch)
	tx.AfterCommit(func() { tx.db.startEpoch(epoch) })
	tx.db.usages.isStale = true
	return nil
}

func copyTable(tx *Tx, from Reader, table, columns string) error {
	count := strings.Count(columns, ",") + 1
	values := make([]any, count)
	var destinations []any
	var parameters []string
	for i := range count {
		destinations = append(destinations, &values[i])
		parameters = append(parameters, fmt.Sprint("$", i+1))
	}
	insert := fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`, table, columns, strings.Join(parameters, ", "))
	return from.Query(`SELECT `+columns+` FROM `+table).Each(func() error {
		row := make([]any, count)
		for i, value := range values {
			if blob, isBlob := value.([]byte); isBlob {
				value = NotNull(blob)
			}
			row[i] = value
		}
		tx.Exec(insert, row...)
		return tx.err
	}, destinations...)
}
