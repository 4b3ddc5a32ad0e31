package database

// createMeta makes the table that says which migrations have been applied, and which process may write.
// The column checks gives [DB.Check] something to write.
var createMeta = []string{
	`CREATE TABLE IF NOT EXISTS stoke_meta (id BIGINT PRIMARY KEY, format BIGINT NOT NULL, epoch BIGINT NOT NULL, checks BIGINT NOT NULL)`,
	`INSERT INTO stoke_meta (id, format, epoch, checks) VALUES (1, 0, 0, 0) ON CONFLICT DO NOTHING`,
}

// migrations are the steps that build the schema. A released migration must never change; add another at the end.
//
// The types have PostgreSQL's names. Text that users choose freely is BYTEA, which can hold any byte and sorts by bytes.
// A time is a number of microseconds since 1970. A sequence is from [Tx.NextSequence].
var migrations = [][]string{{
	`CREATE TABLE stoke_usage (
		counted TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, count BIGINT NOT NULL, bytes BIGINT NOT NULL,
		PRIMARY KEY (counted, namespace, name))`,

	// Package queue explains the columns of its tables.
	`CREATE TABLE stoke_events (
		sequence BIGINT PRIMARY KEY, owner TEXT NOT NULL, function TEXT NOT NULL,
		ready_order BIGINT, due BIGINT, failed BIGINT, ordering_key BYTEA, key_order BIGINT,
		size BIGINT NOT NULL, record BYTEA NOT NULL)`,
	`CREATE INDEX stoke_events_ready ON stoke_events (owner, ready_order) WHERE ready_order IS NOT NULL`,
	`CREATE INDEX stoke_events_due ON stoke_events (due, sequence) WHERE due IS NOT NULL`,
	`CREATE INDEX stoke_events_failed ON stoke_events (failed) WHERE failed IS NOT NULL`,
	`CREATE INDEX stoke_events_key ON stoke_events (owner, ordering_key, key_order) WHERE key_order IS NOT NULL`,

	`CREATE TABLE stoke_dead_letters (
		sequence BIGINT PRIMARY KEY, namespace TEXT NOT NULL, function TEXT NOT NULL, id BYTEA NOT NULL,
		is_held BIGINT NOT NULL, died BIGINT NOT NULL, size BIGINT NOT NULL, record BYTEA NOT NULL)`,
	`CREATE INDEX stoke_dead_letters_namespace ON stoke_dead_letters (namespace, is_held, sequence)`,
	`CREATE INDEX stoke_dead_letters_function ON stoke_dead_letters (namespace, function, is_held, sequence)`,
	`CREATE INDEX stoke_dead_letters_id ON stoke_dead_letters (namespace, id, is_held, sequence)`,
	`CREATE INDEX stoke_dead_letters_died ON stoke_dead_letters (is_held, died)`,

	`CREATE TABLE stoke_dedup_keys (
		hash TEXT PRIMARY KEY, namespace TEXT NOT NULL, function TEXT NOT NULL, function_uid TEXT NOT NULL,
		dedup_key BYTEA NOT NULL, event_id TEXT NOT NULL, expires BIGINT NOT NULL)`,
	`CREATE INDEX stoke_dedup_keys_expires ON stoke_dedup_keys (expires)`,

	`CREATE TABLE stoke_bookmarks (owner TEXT PRIMARY KEY, bookmark BYTEA NOT NULL)`,

	`CREATE TABLE stoke_recent_messages (
		sequence BIGINT PRIMARY KEY, namespace TEXT NOT NULL, topic TEXT NOT NULL, size BIGINT NOT NULL, message BYTEA NOT NULL)`,
	`CREATE INDEX stoke_recent_messages_topic ON stoke_recent_messages (namespace, topic, sequence)`,

	// Package state explains the columns of its tables.
	`CREATE TABLE stoke_state (
		namespace TEXT NOT NULL, keyspace TEXT NOT NULL, key BYTEA NOT NULL,
		version BIGINT NOT NULL, expires BIGINT, value BYTEA NOT NULL,
		PRIMARY KEY (namespace, keyspace, key))`,
	`CREATE INDEX stoke_state_expires ON stoke_state (expires) WHERE expires IS NOT NULL`,
	`CREATE TABLE stoke_state_floors (
		namespace TEXT NOT NULL, keyspace TEXT NOT NULL, bucket BIGINT NOT NULL, version BIGINT NOT NULL,
		PRIMARY KEY (namespace, keyspace, bucket))`,

	`CREATE TABLE stoke_imports (source TEXT PRIMARY KEY, progress BIGINT NOT NULL)`,
}, {
	// Package runstore explains the columns of its tables.
	`CREATE TABLE stoke_runs (
		sequence BIGINT PRIMARY KEY, namespace TEXT NOT NULL, id TEXT NOT NULL, workflow TEXT NOT NULL, version TEXT NOT NULL,
		resource TEXT NOT NULL, phase TEXT NOT NULL, started BIGINT NOT NULL, finished BIGINT, due BIGINT,
		received BIGINT NOT NULL, message BYTEA NOT NULL)`,
	`CREATE UNIQUE INDEX stoke_runs_id ON stoke_runs (namespace, id)`,
	// Every row meets this index's condition, but only a query that repeats it can use the index.
	// PostgreSQL would otherwise use the index to look for an id, and so read a whole namespace.
	`CREATE INDEX stoke_runs_workflow ON stoke_runs (namespace, workflow, sequence) WHERE workflow <> ''`,
	`CREATE INDEX stoke_runs_due ON stoke_runs (namespace, workflow, due) WHERE due IS NOT NULL`,
	`CREATE TABLE stoke_run_events (
		run BIGINT NOT NULL, sequence BIGINT NOT NULL, record BYTEA NOT NULL, PRIMARY KEY (run, sequence))` + storedByKey,
}}

// storedByKey makes SQLite keep a table in the order of its primary key, which saves an index. PostgreSQL has no such option.
const storedByKey = ` WITHOUT ROWID`
