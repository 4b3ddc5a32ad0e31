package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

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

// A record is the JSON of an object of any kind. It separates the metadata, the content and the status,
// because each kind of write changes only some of those parts.
type record struct {
	metav1.TypeMeta
	Meta metav1.ObjectMeta `json:"metadata"`
	content
	Status json.RawMessage `json:"status,omitempty"`
}

// content holds the fields of an object that users write. Most kinds have only Spec.
// Secrets and ConfigMaps have the other fields instead.
type content struct {
	Spec       json.RawMessage `json:"spec,omitempty"`
	Type       json.RawMessage `json:"type,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
	BinaryData json.RawMessage `json:"binaryData,omitempty"`
	Immutable  json.RawMessage `json:"immutable,omitempty"`
}

// Create stores a new object, and returns it with a UID and a creation time. It ignores the object's status.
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

// Update replaces an object's content, labels, annotations and owners. It keeps the stored status.
func (s *Store) Update(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Modified, obj, (*record).update)
}

// update copies the fields that users write from given to r. It increments the generation if the content changes.
func (r *record) update(given *record) {
	r.Meta.Labels = given.Meta.Labels
	r.Meta.Annotations = given.Meta.Annotations
	r.Meta.OwnerReferences = given.Meta.OwnerReferences
	if !reflect.DeepEqual(r.content, given.content) {
		r.content = given.content
		r.Meta.Generation++
	}
}

// UpdateStatus replaces an object's status, and changes none of its other fields.
func (s *Store) UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Modified, obj, func(stored, given *record) { stored.Status = given.Status })
}

// Delete removes an object, and returns its last state.
func (s *Store) Delete(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return s.write(ctx, watch.Deleted, obj, func(_, _ *record) {})
}

// write reads the stored record of obj, calls edit to change that record, and commits the result.
// For a creation, the stored record starts empty.
// An update that changes nothing is not committed, so the object keeps its resource version.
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
	before, err := s.readJSON(ctx, k, store.KeyOf(obj))
	switch {
	case event == watch.Added && err == nil:
		return nil, apierrors.NewAlreadyExists(k.Resource(), obj.GetName())
	case event == watch.Added && apierrors.IsNotFound(err):
		// The name is free, so the object can be created.
	case err != nil:
		return nil, err
	default:
		if err := json.Unmarshal(before, &stored); err != nil {
			return nil, err
		}
		if isStale(&given, &stored) {
			reason := errors.New("it has changed since it was read; read it again and retry")
			return nil, apierrors.NewConflict(k.Resource(), obj.GetName(), reason)
		}
	}

	edit(&stored, &given)
	after, err := json.Marshal(stored)
	isUnchanged := err == nil && bytes.Equal(before, after)
	if event == watch.Modified && isUnchanged {
		return decode(k, before)
	}
	return s.commitLocked(ctx, event, k, &stored)
}

// isStale reports whether the given record has a different UID or resource version from the stored record.
// A field that is empty in the given record is not compared.
func isStale(given, stored *record) bool {
	hasOtherUID := given.Meta.UID != "" && given.Meta.UID != stored.Meta.UID
	hasOtherVersion := given.Meta.ResourceVersion != "" && given.Meta.ResourceVersion != stored.Meta.ResourceVersion
	return hasOtherUID || hasOtherVersion
}

// commitLocked stores or deletes a record under the next revision, and adds the change to the kind's history.
func (s *Store) commitLocked(ctx context.Context, event watch.EventType, k *kind.Kind, r *record) (v1.Object, error) {
	revision := s.revision + 1
	r.Meta.ResourceVersion = strconv.FormatInt(revision, 10)
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	statement := "REPLACE INTO objects VALUES (?, ?, ?, ?)"
	args := []any{k.Name, r.Meta.Namespace, r.Meta.Name, data}
	if event == watch.Deleted {
		statement = "DELETE FROM objects WHERE kind = ? AND namespace = ? AND name = ?"
		args = []any{k.Name, r.Meta.Namespace, r.Meta.Name}
	}

	// The transaction must not be cancelled. A cancelled commit might still take effect, and watchers would miss the change.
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
