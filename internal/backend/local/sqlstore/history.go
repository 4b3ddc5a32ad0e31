package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"sort"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// maxHistoryBytes limits the total size of the objects that one kind's history holds.
const maxHistoryBytes = 4 << 20

// A change is one committed write, as a watch reports it.
type change struct {
	revision  int64
	event     watch.EventType
	namespace string
	json      []byte
}

// A history holds the recent changes to one kind of object, in memory and in order of revision.
//
// Each watcher reads the history at its own pace, so a slow watcher never delays a writer.
// A watcher that falls too far behind gets an Expired error, and must list the objects again.
type history struct {
	mu         sync.Mutex
	changes    []change
	totalBytes int
	// baseRevision is the oldest revision that a watch can start from. The history holds every change after it.
	baseRevision int64
	// changed is closed and replaced whenever a change is added, which wakes the waiting watchers.
	changed chan struct{}
}

func newHistory(revision int64) *history {
	return &history{baseRevision: revision, changed: make(chan struct{})}
}

// add appends a change, and wakes the waiting watchers.
// It drops the oldest changes to stay within maxHistoryBytes, but always keeps the newest change.
func (h *history) add(c change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes = append(h.changes, c)
	h.totalBytes += len(c.json)
	for h.totalBytes > maxHistoryBytes && len(h.changes) > 1 {
		h.baseRevision = h.changes[0].revision
		h.totalBytes -= len(h.changes[0].json)
		h.changes[0] = change{} // Clearing the element lets its JSON be garbage collected.
		h.changes = h.changes[1:]
	}
	close(h.changed)
	h.changed = make(chan struct{})
}

// follow yields every change after a revision, and waits for new changes until ctx ends.
// If the next change has already been dropped from the history, it yields an Expired error and stops.
func (h *history) follow(ctx context.Context, after int64) iter.Seq2[change, error] {
	return func(yield func(change, error) bool) {
		for ctx.Err() == nil {
			next, changed, err := h.next(after)
			if err != nil {
				yield(change{}, err)
				return
			}
			if changed != nil {
				select {
				case <-changed:
				case <-ctx.Done():
				}
				continue
			}
			if !yield(next, nil) {
				return
			}
			after = next.revision
		}
	}
}

// next returns the first change after a revision.
// If there is no such change yet, it returns a channel that is closed when a change is added.
func (h *history) next(after int64) (change, <-chan struct{}, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if after < h.baseRevision {
		message := fmt.Sprintf("resourceVersion %d is too old: list again, and watch from there", after)
		return change{}, nil, apierrors.NewResourceExpired(message)
	}
	i := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].revision > after })
	if i == len(h.changes) {
		return change{}, h.changed, nil
	}
	return h.changes[i], nil, nil
}
