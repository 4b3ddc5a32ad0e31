package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stokefn/stoke/internal/retry"
)

const (
	// requestTimeout limits each exchange with PostgreSQL, so that a server that does not answer causes errors and not a hang.
	requestTimeout = 15 * time.Second
	connectTimeout = 5 * time.Second
	// startTimeout is how long Open waits for a PostgreSQL that is starting at the same time.
	startTimeout = 15 * time.Second
)

// PostgresOptions say how to use a PostgreSQL database.
type PostgresOptions struct {
	URL string
	// TakesOver lets Open depose a server that is still connected. Set it only if something else has elected this process.
	TakesOver bool
	Log       *slog.Logger
}

// NewPostgres returns a database that is kept in PostgreSQL. It returns an error if the URL is not valid.
func NewPostgres(opts PostgresOptions) (*DB, error) {
	scheme, _, _ := strings.Cut(opts.URL, "://")
	config, err := pgxpool.ParseConfig(opts.URL)
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("want a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	if err != nil {
		// The library's message quotes the URL, and cannot always tell which part is the password.
		return nil, errors.New("the URL or one of its parameters is not valid; a password in it must be percent-encoded")
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "stoke")
	config.AfterConnect = func(ctx context.Context, reader *pgx.Conn) error {
		_, err := reader.Exec(ctx, planSettings)
		return err
	}
	name := fmt.Sprintf("PostgreSQL at %s/%s", net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))), conn.Database)
	return newDB(&postgresEngine{opts: opts, config: config}, name), nil
}

// postgresEngine is the [engine] for PostgreSQL.
type postgresEngine struct {
	opts    PostgresOptions
	config  *pgxpool.Config
	readers *pgxpool.Pool
	writer  *pgx.Conn
	// hasLock is set if the writer's connection holds the advisory lock, which shows other servers that this server is alive.
	hasLock bool
}

func (e *postgresEngine) ping(ctx context.Context) error {
	defer e.closeWriter()
	return e.awaitServer(ctx)
}

// awaitServer connects the writer. It waits a while for a server that is starting.
func (e *postgresEngine) awaitServer(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err := e.connectWriter(ctx)
	if isStarting(err) {
		e.opts.Log.Warn("waiting for the database", "error", err)
	}
	for isStarting(err) && retry.Sleep(waiting, 200*time.Millisecond) {
		err = e.connectWriter(ctx)
	}
	return err
}

func (e *postgresEngine) connect(ctx context.Context) (err error) {
	if err := e.awaitServer(ctx); err != nil {
		return err
	}
	if err := e.awaitLock(ctx); err != nil {
		return err
	}
	for _, statement := range createMeta {
		if _, err := e.writer.Exec(ctx, statement); err != nil {
			return err
		}
	}
	e.readers, err = pgxpool.NewWithConfig(context.Background(), e.config)
	return err
}

// isStarting reports whether an error from connecting is what a server gives while it is down or starting.
func isStarting(err error) bool {
	const cannotConnectNow = "57P03"
	return errors.Is(err, syscall.ECONNREFUSED) || errorCode(err) == cannotConnectNow
}

func errorCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// writerSettings are the settings of the connection that writes. In order, they:
//   - sync each commit, unless the administrator has asked for more than that
//   - end the transaction of a leader that has frozen, so that the next leader can get the lock on stoke_meta
//   - notice within about half a minute that the server's machine has gone, which releases the advisory lock
const writerSettings = `
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
	SET idle_in_transaction_session_timeout = '10s';
	SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
	` + planSettings

// planSettings keep queries on their indexes. The queue's tables can grow from empty to millions of rows
// before their statistics change, and a plan that was made for an empty table would read every row.
const planSettings = `SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off`

func (e *postgresEngine) connectWriter(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	e.closeWriter()
	conn, err := pgx.ConnectConfig(ctx, e.config.ConnConfig)
	if err != nil {
		return err
	}
	e.writer = conn
	if _, err := conn.Exec(ctx, writerSettings); err != nil {
		e.closeWriter()
		return err
	}
	return e.tryLock(ctx)
}

// tryLock takes the advisory lock if it is free. Each schema has its own lock, so installations can share a database.
func (e *postgresEngine) tryLock(ctx context.Context) error {
	return e.writer.QueryRow(ctx, `SELECT pg_try_advisory_lock(hashtext('stoke'), hashtext(coalesce(current_schema(), '')))`).Scan(&e.hasLock)
}

// awaitLock returns an error if another server keeps the advisory lock. It waits a moment for the lock of a server that was just killed.
func (e *postgresEngine) awaitLock(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for !e.hasLock && !e.opts.TakesOver {
		if !retry.Sleep(waiting, 50*time.Millisecond) {
			return errors.New("another server is using it; stop that server, or give each server a database of its own")
		}
		if err := e.tryLock(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (e *postgresEngine) closeWriter() {
	if e.writer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = e.writer.Close(ctx)
	e.writer = nil
}

func (e *postgresEngine) close() {
	e.closeWriter()
	if e.readers != nil {
		e.readers.Close()
	}
}

func (e *postgresEngine) translate(statement string) string {
	return strings.TrimSuffix(statement, storedByKey)
}

// begin reconnects if it has to. A connection that broke while it was idle therefore fails no write.
func (e *postgresEngine) begin() (transaction, meta, error) {
	if e.writer != nil && !e.writer.IsClosed() {
		if tx, stored, err := beginOn(e.writer); err == nil {
			return tx, stored, nil
		}
	}
	if err := e.connectWriter(context.Background()); err != nil {
		return nil, meta{}, err
	}
	return beginOn(e.writer)
}

// query runs a query a second time if its connection has broken, as all do when PostgreSQL restarts.
func (e *postgresEngine) query(ctx context.Context, statement string, args []any) (cursor, error) {
	rows, err := startQuery(ctx, e.readers, statement, args)
	if err != nil && ctx.Err() == nil && !pgconn.Timeout(err) {
		e.readers.Reset()
		rows, err = startQuery(ctx, e.readers, statement, args)
	}
	return rows, err
}

func (e *postgresEngine) snapshot(ctx context.Context, read func(queryFunc) error) error {
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return pgx.BeginTxFunc(ctx, e.readers, options, func(tx pgx.Tx) error {
		return read(func(statement string, args []any) (cursor, error) {
			rows, err := tx.Query(ctx, statement, args...)
			return &postgresCursor{Rows: rows, cancel: func() {}}, err
		})
	})
}
