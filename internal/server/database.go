package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/jetstream"
	"github.com/stokefn/stoke/internal/events/oldqueue"
	"github.com/stokefn/stoke/internal/storage/database"
	"github.com/stokefn/stoke/internal/storage/datadir"
	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// These are the names of entries in the data directory.
const (
	sqliteFile = "data.db"
	// locationFile says which database the server opened last: embeddedDatabase, or the name of a PostgreSQL database.
	locationFile = "data-location"
	// oldQueueDir holds the embedded JetStream queue of stored format 1.
	oldQueueDir = "queue"
)

// DatabaseConfig says where durable data is kept, and where an earlier release kept its queue.
type DatabaseConfig struct {
	URL string
	// QueueURL and QueueName locate a JetStream queue in a NATS cluster, which is to be moved into the database.
	QueueURL, QueueName string
}

const (
	// embeddedDatabase is the --database-url of a server that goes back from PostgreSQL to SQLite.
	embeddedDatabase = "embedded"
	// noQueue is the --queue-url of an installation that had no queue.
	noQueue = "none"
)

func (d *DatabaseConfig) isPostgres() bool { return d.URL != "" && d.URL != embeddedDatabase }

func (d *DatabaseConfig) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&d.URL, "database-url", "", "keep events, state and workflow runs in this PostgreSQL database, and not in the data directory")
	flags.StringVar(&d.QueueURL, "queue-url", "", "for an upgrade: move the queue that an earlier release kept in this NATS cluster into the database")
	flags.StringVar(&d.QueueName, "queue-name", "stoke", "for an upgrade: the prefix of the names of that queue's streams")
	// A server that is upgraded by a reload still has the flags that described its queue.
	flags.Int("queue-replicas", 0, "")
	_ = flags.MarkDeprecated("queue-replicas", "it has no effect; remove it")
}

func (c *Config) validateDatabase() error {
	// The chart of an earlier release marked a replicated control by these flags. Its data directory goes with its pod.
	k := &c.Kubernetes
	mayBeReplicated := c.Backend == v1.BackendKubernetes && k.S3URL != "" && c.Database.QueueURL != "" && !k.HasOneReplica
	if mayBeReplicated && !c.Database.isPostgres() {
		return errors.New("a replicated control needs PostgreSQL for its events and state; give --database-url (the chart's database.urlSecret). Nothing has been changed")
	}
	_, err := c.newDatabase()
	return err
}

// newDatabase returns the database, which is not open yet.
func (c *Config) newDatabase() (*database.DB, error) {
	if !c.Database.isPostgres() {
		return database.NewSQLite(filepath.Join(c.DataDir, sqliteFile)), nil
	}
	db, err := database.NewPostgres(database.PostgresOptions{
		URL:       c.Database.URL,
		TakesOver: c.Backend == v1.BackendKubernetes, // the Lease has elected this process
		Log:       c.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("--database-url: %w", err)
	}
	return db, nil
}

// openDatabase makes this process the database's only writer, and moves in any data that is still somewhere else.
func (c *control) openDatabase(ctx context.Context, stops *stopStack) error {
	stops.add(c.database.Close)
	open := c.openSQLite
	if c.Database.isPostgres() {
		open = c.openPostgres
	}
	if err := open(ctx); err != nil {
		return err
	}
	return c.moveOldQueues(ctx)
}

func (c *control) openSQLite(ctx context.Context) error {
	content, _ := os.ReadFile(filepath.Join(c.DataDir, locationFile)) // there is no such file at the first start
	lastLocation := strings.TrimSpace(string(content))
	if lastLocation != "" && lastLocation != embeddedDatabase && c.Database.URL != embeddedDatabase {
		return fmt.Errorf("this server's events and state are in %s; give its --database-url, or --database-url %s to start without them",
			lastLocation, embeddedDatabase)
	}

	// SQLite would take a truncated file for a new database.
	info, err := os.Stat(filepath.Join(c.DataDir, sqliteFile))
	if err == nil && info.Size() == 0 && lastLocation == embeddedDatabase {
		err = fmt.Errorf("open %s: %w: the file is empty", c.database, sqlite.ErrDamaged)
	} else {
		err = c.database.Open(ctx)
	}
	if errors.Is(err, sqlite.ErrDamaged) {
		return fmt.Errorf("%w; put back a copy of the data directory, or move %s* out of it, start the server and 'stoke restore' a dump that has data", err, sqliteFile)
	}
	if err != nil || lastLocation == embeddedDatabase {
		return err
	}
	return c.recordDataLocation(embeddedDatabase)
}

func (c *Config) recordDataLocation(location string) error {
	return datadir.WritePrivate(filepath.Join(c.DataDir, locationFile), []byte(location+"\n"))
}

func (c *control) openPostgres(ctx context.Context) error {
	if err := c.database.Open(ctx); err != nil {
		return err
	}
	path := filepath.Join(c.DataDir, sqliteFile)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		c.Log.Info("moving events and state", "from", path, "to", c.database.String())
		if err := c.database.MoveFromSQLite(ctx, path); err != nil {
			return fmt.Errorf("move %s into %s: %w; give an empty database, or move that file away to start without its data", path, c.database, err)
		}
	}
	return c.recordDataLocation(c.database.String())
}

// moveOldQueues runs before anything uses the queue, so that old events keep their places and old dedup keys apply.
func (c *control) moveOldQueues(ctx context.Context) error {
	queue := c.events.deliverer.Queue
	dir := filepath.Join(c.DataDir, oldQueueDir)
	if err := oldqueue.MoveEmbedded(ctx, dir, queue); err != nil {
		return fmt.Errorf("move the queue in %s into the database: %w; nothing is lost, and the next start goes on with it", dir, err)
	}
	if url := c.Database.QueueURL; url == "" || url == noQueue {
		return nil
	}
	if err := oldqueue.MoveCluster(ctx, c.dialOldQueue, c.Database.QueueName, queue); err != nil {
		return fmt.Errorf("move the queue at --queue-url into the database: %w; nothing is lost, and the next start goes on with it", err)
	}
	return nil
}

func (c *Config) dialOldQueue() (*nats.Conn, error) {
	settings, err := c.Events.Brokers.For(broker.ServerQueue)
	if err != nil {
		return nil, err
	}
	settings.Set(broker.AddressKey(v1.QueueNATS), c.Database.QueueURL)
	return jetstream.Connect(settings)
}

// untilDeposed returns a child of ctx that also ends if another server takes over the database.
func untilDeposed(ctx context.Context, db *database.DB, stops *stopStack) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	stops.start(func(running context.Context) {
		select {
		case <-db.Deposed():
			cancel(database.ErrDeposed)
		case <-running.Done():
			cancel(nil)
		}
	})
	return ctx
}
