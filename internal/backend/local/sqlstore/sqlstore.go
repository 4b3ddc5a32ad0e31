// Package sqlstore stores Stoke's resources in a SQLite database, which only one process may use.
// A write returns only after it has been synced to the disk.
package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/sqlite"
)

var migrations = []string{`
	CREATE TABLE objects (
		kind      TEXT NOT NULL,
		namespace TEXT NOT NULL,
		name      TEXT NOT NULL,
		json      BLOB NOT NULL,
		PRIMARY KEY (kind, namespace, name)
	);
	CREATE TABLE revision (last INTEGER NOT NULL);
	INSERT INTO revision VALUES (1)`,
	// Releases need no new table. This migration only makes an older server refuse the database,
	// because that server would serve the objects that an unfinished release has staged.
	`SELECT 1`,
}

// A Store is an open database of resources. It implements [store.Store].
type Store struct {
	db        *sql.DB
	histories map[*kind.Kind]*history

	// mu serializes writes, so that each history receives changes in order of revision.
	// List holds mu for reading, so that the objects it returns match the revision it returns.
	mu sync.RWMutex
	// revision is the number of the latest write, counted across all kinds. Clients see it as a resource version.
	revision int64
}

// Open opens or creates the database at path.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := sqlite.Open(ctx, path, sqlite.SurvivesPowerLoss, migrations)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, histories: map[*kind.Kind]*history{}}
	err = checkIntegrity(ctx, db)
	if err == nil {
		err = db.QueryRowContext(ctx, "SELECT last FROM revision").Scan(&s.revision)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	for _, k := range kind.All {
		s.histories[k] = newHistory(s.revision)
	}
	return s, nil
}

// checkIntegrity returns an error if the database is damaged, so that no controller acts on incomplete data.
// SQLite has no checksums, so a corrupted object that is still valid JSON is not detected.
func checkIntegrity(ctx context.Context, db *sql.DB) error {
	if err := sqlite.Verify(ctx, db); err != nil {
		return err
	}
	const findInvalidJSON = "SELECT kind || ' ' || namespace || '/' || name FROM objects WHERE NOT json_valid(CAST(json AS TEXT))"
	var damagedObject string
	err := db.QueryRowContext(ctx, findInvalidJSON).Scan(&damagedObject)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: %s cannot be read", sqlite.ErrDamaged, damagedObject)
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// Get returns one object, or a NotFound error.
func (s *Store) Get(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error) {
	data, err := s.readJSON(ctx, k, key)
	if err != nil {
		return nil, err
	}
	return decode(k, data)
}

// readJSON returns the stored JSON of an object, or a NotFound error.
func (s *Store) readJSON(ctx context.Context, k *kind.Kind, key store.Key) (data []byte, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT json FROM objects WHERE kind = ? AND namespace = ? AND name = ?",
		k.Name, key.Namespace, key.Name).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, apierrors.NewNotFound(k.Resource(), key.Name)
	}
	return data, err
}

// List returns the objects of a kind, and the resource version at which they were read.
// An empty namespace means all namespaces.
func (s *Store) List(ctx context.Context, k *kind.Kind, namespace string) ([]v1.Object, string, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rows, err := s.db.QueryContext(ctx,
		"SELECT json FROM objects WHERE kind = ?1 AND (?2 = '' OR namespace = ?2) ORDER BY namespace, name", k.Name, namespace)
	if err != nil {
		return nil, "", err
	}
	defer rows.Close()
	var objects []v1.Object
	for rows.Next() {
		var data sql.RawBytes
		if err := rows.Scan(&data); err != nil {
			return nil, "", err
		}
		obj, err := decode(k, data)
		if err != nil {
			return nil, "", err
		}
		objects = append(objects, obj)
	}
	return objects, strconv.FormatInt(s.revision, 10), rows.Err()
}

// Watch yields the changes to objects of a kind after a resource version, until ctx ends or an error is yielded.
// An empty namespace means all namespaces.
func (s *Store) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	return func(yield func(store.Event, error) bool) {
		revision, err := strconv.ParseInt(after, 10, 64)
		if err != nil {
			yield(store.Event{}, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %q is not a number", after)))
			return
		}
		for change, err := range s.histories[k].follow(ctx, revision) {
			if err != nil {
				yield(store.Event{}, err)
				return
			}
			if namespace != "" && change.namespace != namespace {
				continue
			}
			obj, err := decode(k, change.json)
			if !yield(store.Event{Type: change.event, Object: obj}, err) || err != nil {
				return
			}
		}
	}
}

// decode parses the stored JSON of an object.
func decode(k *kind.Kind, data []byte) (v1.Object, error) {
	obj := k.New()
	if err := json.Unmarshal(data, obj); err != nil {
		return nil, fmt.Errorf("read a stored %s: %w", k.Noun, err)
	}
	return obj, nil
}
