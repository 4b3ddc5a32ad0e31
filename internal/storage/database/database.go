// Package database is the one transactional store for durable data: queued events, dead letters, keyed state and workflow runs.
// The data is in SQLite or in PostgreSQL. Other packages write each statement once, in the SQL that both accept.
//
// One goroutine makes every write. It runs all the writes that are waiting in one transaction, so that they share one sync
// to disk. Writes therefore never run concurrently, and need no locks of their own. Reads use other connections.
//
// Only the process that opened the database last can write to it. Each [DB.Open] raises a stored number, the epoch,
// and each transaction checks it. A leader that has been replaced cannot write, even if it has not noticed yet.
package database

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

var (
	// ErrDeposed is returned for every write after another process has opened the database.
	ErrDeposed = errors.New("another server has taken over the database")
	errClosed  = errors.New("the server is shutting down")
)

// An engine is the part that differs between SQLite and PostgreSQL.
type engine interface {
	// ping returns an error if connect would fail to reach the database. It changes nothing.
	ping(ctx context.Context) error
	// connect opens the connections. It creates the table stoke_meta if that is missing.
	connect(ctx context.Context) error
	// begin starts a transaction that may write, and locks the row of stoke_meta. There is at most one such transaction.
	begin() (transaction, meta, error)
	// query reads what has been committed.
	query(ctx context.Context, statement string, args []any) (cursor, error)
	// snapshot calls read with a query function whose results are all from one moment.
	snapshot(ctx context.Context, read func(queryFunc) error) error
	// translate adapts a statement of the schema to the engine's names for types.
	translate(statement string) string
	close()
}

// A transaction may delay an exec until its next query or flush, which then reports any error of the exec.
type transaction interface {
	exec(statement string, args []any) error
	query(statement string, args []any) (cursor, error)
	flush() error
	commit() error
	rollback()
}

// meta is the only row of the table stoke_meta.
type meta struct {
	// format is the number of migrations that have been applied.
	format int
	epoch  int64
}

// A DB is a database. It can be used between [DB.Open] and [DB.Close].
type DB struct {
	engine engine
	name   string

	// writes is unbuffered, so a write that was cancelled while it waited has certainly not been made.
	writes    chan *write
	closing   chan struct{}
	closeOnce sync.Once
	writer    sync.WaitGroup
	deposed   chan struct{}

	usages usageTable

	// Only the writer's goroutine uses these fields after Open.
	epoch        int64
	lastSequence int64
	isDeposed    bool
	// isUnreachable is set if the last transaction could not begin.
	isUnreachable bool
}

func newDB(e engine, name string) *DB {
	return &DB{engine: e, name: name, writes: make(chan *write), closing: make(chan struct{}), deposed: make(chan struct{})}
}

// String says which kind of database this is, and where. It contains no password.
func (db *DB) String() string { return db.name }

// Ping returns an error if the database cannot be reached. It can be called before Open, and does not affect another process.
func (db *DB) Ping(ctx context.Context) error {
	if err := db.engine.ping(ctx); err != nil {
		return fmt.Errorf("reach %s: %w", db, err)
	}
	return nil
}

// Open connects, brings the schema up to date, and makes this process the only one that can write.
// [DB.Close] must be called even if Open fails.
func (db *DB) Open(ctx context.Context) error { return db.open(ctx, newEpoch) }

// These are what opening a database can add to its epoch.
const (
	newEpoch = 1
	// sameEpoch is for a database that will only be read.
	sameEpoch = 0
)

func (db *DB) open(ctx context.Context, epochStep int64) error {
	err := db.engine.connect(ctx)
	if err == nil {
		err = db.takeOver(epochStep)
	}
	if err != nil {
		return fmt.Errorf("open %s: %w", db, err)
	}
	db.writer.Go(db.runWriter)
	return nil
}

// sequenceBits is how many low bits of a sequence number count within one epoch. The high bits are the epoch.
const sequenceBits = 40

// takeOver applies the missing migrations, adds to the epoch, and loads the usages.
func (db *DB) takeOver(epochStep int64) error {
	inner, stored, err := db.engine.begin()
	if err != nil {
		return err
	}
	defer inner.rollback()
	if stored.format > len(migrations) {
		return fmt.Errorf("it was written by a newer Stoke (format %d; this one reads up to %d): upgrade Stoke to open it", stored.format, len(migrations))
	}

	tx := db.newTx(inner)
	for _, migration := range migrations[stored.format:] {
		for _, statement := range migration {
			tx.Exec(db.engine.translate(statement))
		}
	}
	db.startEpoch(stored.epoch + epochStep)
	tx.Exec(`UPDATE stoke_meta SET format = $1, epoch = $2`, len(migrations), db.epoch)
	if err := db.usages.load(tx); err != nil {
		return err
	}
	return inner.commit()
}

func (db *DB) startEpoch(epoch int64) {
	db.epoch = epoch
	db.lastSequence = epoch << sequenceBits
}

// Check returns an error if a small write fails, or has not been committed when ctx ends.
func (db *DB) Check(ctx context.Context) error {
	result := make(chan error, 1)
	go func() {
		result <- db.Write(ctx, func(tx *Tx) error {
			tx.Exec(`UPDATE stoke_meta SET checks = checks + 1`)
			return nil
		})
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%s does not answer", db)
	}
}

// Deposed is closed once a write has found that another process has opened the database.
func (db *DB) Deposed() <-chan struct{} { return db.deposed }

// Close waits for the transaction in progress, and disconnects.
func (db *DB) Close() {
	db.closeOnce.Do(func() {
		close(db.closing)
		db.writer.Wait()
		db.engine.close()
	})
}
