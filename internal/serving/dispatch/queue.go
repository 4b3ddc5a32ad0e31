package dispatch

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/failure"
)

// askInterval is the least time between two demands for one version, however
// many requests come and go.
const askInterval = 10 * time.Millisecond

// longestReview is the most, while requests wait.
const longestReview = time.Second

// A queue is one version's borrowed slots, and the requests that wait for them
// in order of arrival. A slot that comes free is handed straight to the first
// of them, so there is never a free slot while anyone waits.
type queue struct {
	ref  pool.VersionRef
	opts *Options

	mu      sync.Mutex
	link    pool.Link // nil while cut off
	loans   []*loan
	busy    int
	waiters list.List // of *waiter
	turns   turns
	dropped bool // no longer in the dispatcher's map

	service  quickest
	progress time.Time // when a request last finished, or the first began to wait
	asking   bool      // the pool has a demand
	askedAt  time.Time
	// busyElsewhere is when the pool last said that other dispatchers have all the slots.
	busyElsewhere time.Time
	timer         *time.Timer // set while the demand is to be looked at again
}

// A waiter is a request in the queue. Whoever takes it out, other than the
// request itself, sets its slot or its error and closes done.
type waiter struct {
	place *list.Element // nil once out
	done  chan struct{}
	slot  slot
	err   error
}

// enterLocked returns a free slot, or a place in the queue, or an error.
func (q *queue) enterLocked(first bool) (slot, *waiter, error) {
	if l := q.leastBusyLocked(); l != nil {
		return l.takeLocked(), nil, nil
	}
	w := &waiter{done: make(chan struct{})}
	if first {
		w.place = q.waiters.PushFront(w)
	} else if err := q.opts.Limits.Waiting.Check(int64(q.waiters.Len() + 1)); err != nil {
		return slot{}, nil, failure.CapacityExceeded.New("the function's queue is full: %v", err)
	} else {
		w.place = q.waiters.PushBack(w)
	}

	now := time.Now()
	if q.waiters.Len() == 1 {
		q.progress = now
	}
	if since := now.Sub(q.askedAt); since >= askInterval || (q.waiters.Len() == 1 && len(q.loans) == 0) {
		q.askLocked()
		q.reviewInLocked(askInterval)
	} else {
		q.reviewInLocked(askInterval - since)
	}
	return slot{}, w, nil
}

func (q *queue) wait(ctx context.Context, w *waiter, patience time.Duration) (slot, error) {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case <-w.done:
		return w.slot, w.err
	case <-ctx.Done():
	case <-timeout.C:
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if w.place == nil {
		return w.slot, w.err // it was served meanwhile, and the slot must come back
	}
	q.waiters.Remove(w.place)
	q.reviewInLocked(0)
	switch {
	case ctx.Err() != nil:
		return slot{}, ctx.Err()
	case q.busy > 0, time.Since(q.busyElsewhere) < 2*longestReview:
		return slot{}, failure.CapacityExceeded.New("the function's instances stayed busy for its SpecializationTimeout (%v)", patience)
	}
	return slot{}, failure.Unavailable.New("no instance of the function was ready within its SpecializationTimeout (%v)", patience)
}

// leastBusyLocked returns a loan with a free slot. Of equals it picks the
// oldest, so that when there are too many instances the newest fall idle.
func (q *queue) leastBusyLocked() *loan {
	var best *loan
	for _, l := range q.loans {
		if l.usable() > l.busy && (best == nil || l.busy < best.busy) {
			if best = l; l.busy == 0 {
				break
			}
		}
	}
	return best
}

// handOutLocked gives a loan's free slots to the requests that wait.
func (q *queue) handOutLocked(l *loan, loaded time.Duration) {
	for q.waiters.Len() > 0 && l.usable() > l.busy {
		s := l.takeLocked()
		s.loaded = loaded
		q.dismissLocked(s, nil)
	}
}

func (q *queue) dismissLocked(s slot, err error) {
	w := q.waiters.Remove(q.waiters.Front()).(*waiter)
	w.place, w.slot, w.err = nil, s, err
	close(w.done)
}

// refuseLocked fails the requests that wait, unless slots have come since.
func (q *queue) refuseLocked(why *failure.Error) {
	q.asking = false
	for _, l := range q.loans {
		if l.usable() > 0 {
			return
		}
	}
	for q.waiters.Len() > 0 {
		q.dismissLocked(slot{}, why)
	}
}

// askLocked tells the pool what is needed now, which may be nothing.
func (q *queue) askLocked() {
	waiting := q.waiters.Len()
	if q.link == nil || (waiting == 0 && !q.asking) {
		return
	}
	d := pool.Demand{Version: q.ref}
	q.asking, q.askedAt = waiting > 0, time.Now()
	if q.asking {
		d.Slots, d.Service, d.Stalled = q.busy+waiting, q.service.time(), q.askedAt.Sub(q.progress)
	}
	q.link.Ask(d)
}

// reviewInLocked has the demand renewed or withdrawn after a pause.
func (q *queue) reviewInLocked(pause time.Duration) {
	if q.timer != nil {
		q.timer.Reset(pause)
		return
	}
	q.timer = time.AfterFunc(pause, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.askLocked()
		q.cutStalledUploadLocked()
		if q.waiters.Len() == 0 {
			q.timer = nil
			return
		}
		// The longer a stall has lasted, the less another moment of it tells.
		q.reviewInLocked(max(askInterval, min(time.Since(q.progress)/4, longestReview)))
	})
}

func (q *queue) setLinkLocked(link pool.Link) {
	q.link, q.asking = link, false
	if link == nil {
		return
	}
	for _, l := range q.loans {
		l.owed = 0 // the pool recalls again what it still wants
		if l.fault != 0 {
			link.Condemn(l.Instance, l.fault)
		}
	}
	q.askLocked()
}

// quickest tracks the least of the last few durations.
type quickest struct {
	earlier, current time.Duration
	samples          int
}

func (k *quickest) add(d time.Duration) {
	const window = 16
	if k.samples%window == 0 {
		k.earlier, k.current = k.current, d
	}
	k.current = min(k.current, d)
	k.samples++
}

func (k *quickest) time() time.Duration {
	if k.earlier == 0 {
		return k.current
	}
	return min(k.earlier, k.current)
}
