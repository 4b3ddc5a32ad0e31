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

// historyBytes bounds the changes that are kept for each kind.
const historyBytes = 4 << 20

type change struct {
	revision  int64
	event     watch.EventType
	namespace string
	json      []byte
}

// A history holds a kind's recent changes. Watchers read it at their own pace,
// so a slow one holds up no writer: it expires, and lists again.
type history struct {
	mu        sync.Mutex
	changes   []change
	size      int
	forgotten int64         // the last revision that changes does not cover
	grown     chan struct{} // closed and replaced by add
}

func newHistory(revision int64) *history {
	return &history{forgotten: revision, grown: make(chan struct{})}
}

func (h *history) add(c change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes = append(h.changes, c)
	h.size += len(c.json)
	for h.size > historyBytes && len(h.changes) > 1 {
		h.forgotten = h.changes[0].revision
		h.size -= len(h.changes[0].json)
		h.changes[0] = change{}
		h.changes = h.changes[1:]
	}
	close(h.grown)
	h.grown = make(chan struct{})
}

// follow yields the changes after a revision, until ctx ends or they expire.
func (h *history) follow(ctx context.Context, after int64) iter.Seq2[change, error] {
	return func(yield func(change, error) bool) {
		for ctx.Err() == nil {
			c, wait, err := h.next(after)
			if wait != nil {
				select {
				case <-wait:
				case <-ctx.Done():
				}
				continue
			}
			if !yield(c, err) || err != nil {
				return
			}
			after = c.revision
		}
	}
}

// next returns the first change after a revision, or a channel to wait on.
func (h *history) next(after int64) (change, <-chan struct{}, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if after < h.forgotten {
		return change{}, nil, apierrors.NewResourceExpired(fmt.Sprintf("resourceVersion %d is too old: list again, and watch from there", after))
	}
	i := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].revision > after })
	if i == len(h.changes) {
		return change{}, h.grown, nil
	}
	return h.changes[i], nil, nil
}
