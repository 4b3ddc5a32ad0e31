// Package sqlstore keeps resources in SQLite, for one process. A write returns
// after it has been synced to the disk.
package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strconv"
	"sync"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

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
}

// Store implements [store.Store].
type Store struct {
	db        *sql.DB
	histories map[*kind.Kind]*history

	// mu orders writes, so that histories get them in order of revision, and
	// keeps them out of a list and the revision that it is labelled with.
	mu       sync.RWMutex
	revision int64
}

// Open opens or creates the database at path.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := sqlite.Open(ctx, path, sqlite.PowerLoss, migrations)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, histories: map[*kind.Kind]*history{}}
	if err := cmp.Or(verify(ctx, db), db.QueryRowContext(ctx, "SELECT last FROM revision").Scan(&s.revision)); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	for _, k := range kind.All {
		s.histories[k] = newHistory(s.revision)
	}
	return s, nil
}

// verify looks for damage before anything acts on what is left. SQLite has no checksums, so a changed value that is still JSON passes.
func verify(ctx context.Context, db *sql.DB) error {
	if err := sqlite.Verify(ctx, db); err != nil {
		return err
	}
	var broken string
	err := db.QueryRowContext(ctx, "SELECT kind || ' ' || namespace || '/' || name FROM objects WHERE NOT json_valid(CAST(json AS TEXT))").Scan(&broken)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("%w: %s cannot be read", sqlite.ErrDamaged, broken))
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, k *kind.Kind, key store.Key) (v1.Object, error) {
	data, err := s.read(ctx, k, key)
	if err != nil {
		return nil, err
	}
	return decode(k, data)
}

func (s *Store) read(ctx context.Context, k *kind.Kind, key store.Key) (data []byte, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT json FROM objects WHERE kind = ? AND namespace = ? AND name = ?",
		k.Name, key.Namespace, key.Name).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, apierrors.NewNotFound(k.Resource(), key.Name)
	}
	return data, err
}

// List implements [store.Store].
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

// Watch implements [store.Store].
func (s *Store) Watch(ctx context.Context, k *kind.Kind, namespace, after string) iter.Seq2[store.Event, error] {
	return func(yield func(store.Event, error) bool) {
		revision, err := strconv.ParseInt(after, 10, 64)
		if err != nil {
			yield(store.Event{}, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %q is not a number", after)))
			return
		}
		for c, err := range s.histories[k].follow(ctx, revision) {
			if err == nil && namespace != "" && c.namespace != namespace {
				continue
			}
			event := store.Event{Type: c.event}
			if err == nil {
				event.Object, err = decode(k, c.json)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// A record is an object of any kind, in the parts that are written separately.
type record struct {
	metav1.TypeMeta
	Meta metav1.ObjectMeta `json:"metadata"`
	content
	Status json.RawMessage `json:"status,omitempty"`
}

// content is what users write: a spec, or the fields that a Secret or a ConfigMap has instead.
type content struct {
	Spec       json.RawMessage `json:"spec,omitempty"`
	Type       json.RawMessage `json:"type,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
	BinaryData json.RawMessage `json:"binaryData,omitempty"`
	Immutable  json.RawMessage `json:"immutable,omitempty"`
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Added, obj, func(stored, given *record) {
		stored.TypeMeta = metav1.TypeMeta{APIVersion: kind.Of(obj).APIVersion, Kind: kind.Of(obj).Name}
		stored.Meta = metav1.ObjectMeta{
			Namespace:         given.Meta.Namespace,
			Name:              given.Meta.Name,
			UID:               types.UID(uuid.NewString()),
			CreationTimestamp: metav1.Now(),
		}
		stored.update(given)
	})
}

// Update implements [store.Store].
func (s *Store) Update(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Modified, obj, (*record).update)
}

func (r *record) update(given *record) {
	r.Meta.Labels, r.Meta.Annotations = given.Meta.Labels, given.Meta.Annotations
	r.Meta.OwnerReferences = given.Meta.OwnerReferences
	if !reflect.DeepEqual(r.content, given.content) {
		r.content = given.content
		r.Meta.Generation++
	}
}

// UpdateStatus implements [store.Store].
func (s *Store) UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Modified, obj, func(stored, given *record) { stored.Status = given.Status })
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Deleted, obj, func(_, _ *record) {})
}

// write lets edit change the stored record, and commits the result. An update
// that changes nothing is not a write, and keeps its resource version.
func (s *Store) write(ctx context.Context, event watch.EventType, obj v1.Object, edit func(stored, given *record)) (v1.Object, error) {
	k := kind.Of(obj)
	var stored, given record
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &given); err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	before, err := s.read(ctx, k, store.KeyOf(obj))
	switch {
	case event == watch.Added && err == nil:
		return nil, apierrors.NewAlreadyExists(k.Resource(), obj.GetName())
	case event == watch.Added && apierrors.IsNotFound(err):
	case err != nil:
		return nil, err
	default:
		if err := json.Unmarshal(before, &stored); err != nil {
			return nil, err
		}
		if differs(given.Meta.UID, stored.Meta.UID) || differs(given.Meta.ResourceVersion, stored.Meta.ResourceVersion) {
			return nil, apierrors.NewConflict(k.Resource(), obj.GetName(), errors.New("it has changed since it was read; read it again and retry"))
		}
	}

	edit(&stored, &given)
	if after, err := json.Marshal(stored); err == nil && event == watch.Modified && bytes.Equal(before, after) {
		return decode(k, before)
	}
	return s.commitLocked(ctx, event, k, &stored)
}

func differs[T ~string](precondition, actual T) bool {
	return precondition != "" && precondition != actual
}

func (s *Store) commitLocked(ctx context.Context, event watch.EventType, k *kind.Kind, r *record) (v1.Object, error) {
	revision := s.revision + 1
	r.Meta.ResourceVersion = strconv.FormatInt(revision, 10)
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	statement, args := "REPLACE INTO objects VALUES (?, ?, ?, ?)", []any{k.Name, r.Meta.Namespace, r.Meta.Name, data}
	if event == watch.Deleted {
		statement, args = "DELETE FROM objects WHERE kind = ? AND namespace = ? AND name = ?", args[:3]
	}

	// A commit that was interrupted might have happened, unknown to watchers.
	ctx = context.WithoutCancel(ctx)
	err = sqlite.Transact(ctx, s.db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE revision SET last = ?", revision)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("store %s %s: %w", k.Noun, r.Meta.Name, err)
	}
	s.revision = revision
	s.histories[k].add(change{revision: revision, event: event, namespace: r.Meta.Namespace, json: data})
	return decode(k, data)
}

func decode(k *kind.Kind, data []byte) (v1.Object, error) {
	obj := k.New()
	if err := json.Unmarshal(data, obj); err != nil {
		return nil, fmt.Errorf("read a stored %s: %w", k.Noun, err)
	}
	return obj, nil
}
