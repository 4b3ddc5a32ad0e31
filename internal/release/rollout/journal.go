package rollout

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A journal is the stored form of a plan. It is used to finish the switch after a restart, and later to roll the release back.
type journal struct {
	// Follows is the number of the subject's last successful release before this release, or 0.
	Follows int
	Entries []journalEntry
}

type journalEntry struct {
	Kind, Namespace, Name string
	Before, After         json.RawMessage `json:",omitempty"`
	switchData
}

// keepsHistory reports whether the journals of a request's subject are kept for rollbacks.
// A function is rolled back from its versions.
func (q *request) keepsHistory() bool {
	_, isFunction := q.function()
	return !isFunction && !q.isOneOff()
}

func (r *run) storeJournal(ctx context.Context) (*v1.SealedRecord, error) {
	var stored journal
	if succeeded := r.succeededReleases(r.request.subject); len(succeeded) > 0 {
		stored.Follows = succeeded[len(succeeded)-1].Spec.Number
	}
	for _, e := range r.plan.entries {
		if !e.needsWrite() && !e.NeedsTrial {
			continue
		}
		before, beforeErr := encodeState(e.before)
		after, afterErr := encodeState(e.after)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return nil, err
		}
		stored.Entries = append(stored.Entries, journalEntry{e.kind.Name, e.key.Namespace, e.key.Name, before, after, e.switchData})
	}
	return r.seal(ctx, r.request.subject, stored)
}

func encodeState(obj v1.Object) (json.RawMessage, error) {
	if obj == nil {
		return nil, nil
	}
	return json.Marshal(obj)
}

func decodeState(k *kind.Kind, data json.RawMessage) (v1.Object, error) {
	if len(data) == 0 {
		return nil, nil
	}
	obj := k.New()
	err := json.Unmarshal(data, obj)
	obj.Default()
	return obj, err
}

// readJournal returns the entries in a release's journal, and the number of the release that it follows.
func (c *Controller) readJournal(ctx context.Context, release *v1.Release) (entries []*entry, follows int, err error) {
	if release.Status.Journal == nil {
		return nil, 0, errRecordLost
	}
	var stored journal
	if err := c.unseal(ctx, subjectOf(release), release.Status.Journal, &stored); err != nil {
		return nil, 0, err
	}
	for _, encoded := range stored.Entries {
		k := kind.Named(encoded.Kind)
		if k == nil {
			return nil, 0, fail(v1.ReasonUnsupported, "release %s changed the kind %s, which this server does not know", release.Name, encoded.Kind)
		}
		before, beforeErr := decodeState(k, encoded.Before)
		after, afterErr := decodeState(k, encoded.After)
		if errors.Join(beforeErr, afterErr) != nil {
			return nil, 0, errRecordLost
		}
		id := objectID{k, store.Key{Namespace: encoded.Namespace, Name: encoded.Name}}
		entries = append(entries, &entry{objectID: id, before: before, after: after, switchData: encoded.switchData})
	}
	return entries, stored.Follows, nil
}

// loadPlan restores the plan of a release whose switch an earlier leader has begun.
func (r *run) loadPlan(ctx context.Context) error {
	var entries []*entry
	err := retryWhileTemporary(ctx, r.Log, func() (err error) {
		entries, _, err = r.readJournal(ctx, r.release)
		return err
	})
	if err != nil {
		return err
	}
	loaded := &plan{Controller: r.Controller, request: r.request, byID: map[objectID]*entry{}}
	for _, e := range entries {
		// Someone who may write a release's status must not reach another namespace through an older journal.
		if err := checkNamespace(r.request.Caller, e.objectID); err != nil {
			return err
		}
		loaded.add(e)
	}
	r.plan = loaded
	return nil
}

// NeededArchives returns the namespace and the sum of each archive that an unfinished release or a rollback may need.
func (c *Controller) NeededArchives(ctx context.Context) (sets.Set[store.Key], error) {
	needed := sets.New[store.Key]()
	addArchivesOf := func(obj v1.Object) {
		for _, sum := range kind.Archives(obj) {
			needed.Insert(store.SameNamespace(obj, sum))
		}
	}
	for release := range c.View.Releases.All() {
		if r := c.findRun(release.UID); r != nil {
			for _, change := range r.request.changes {
				addArchivesOf(change.object)
			}
		}
		entries, _, err := c.readJournal(ctx, release)
		if isTemporary(err) {
			return nil, err
		}
		for _, e := range entries {
			if e.before == nil {
				continue
			}
			addArchivesOf(e.before)
			if _, digest := kind.ParseBuilt(e.OldAnnotations[kind.BuiltAnnotation]); digest != "" {
				needed.Insert(store.SameNamespace(e.before, blob.Sum(digest)))
			}
		}
	}
	return needed, nil
}
