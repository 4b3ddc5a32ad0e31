package queue

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stokefn/stoke/internal/events/event"
)

// This file keeps count of what is in the queue, and holds it to its limits.

// ErrFull marks a write that a limit has refused.
var ErrFull = errors.New("the queue is full")

// A LimitMode says how far a write may exceed the queue's limits.
type LimitMode int

// The limit modes. The values of the first two are the factors by which the limits are multiplied.
const (
	// WithinLimits refuses a write that would exceed a limit. It is for a new event, which its source still holds.
	WithinLimits LimitMode = iota + 1
	// UpToTwiceLimits lets a write take the queue to twice its limits. It is for the result of another event.
	// If results were refused, the events in a full queue could never finish.
	UpToTwiceLimits
	// IgnoreLimits never refuses a write. It is for a record that replaces another record in the queue.
	IgnoreLimits
)

// A claim is what a record counts for. An event has an owner, and a dead letter none.
type claim struct {
	owner *event.Owner
	// share is its function, so that one's events cannot fill the queue for all.
	share string
	size  int64
}

func shareOf(e *event.Event) string { return e.Owner.Namespace + "." + token(e.Function) }

// overflowLocked says which limit on size a claim would exceed in a limit mode.
func (q *Queue) overflowLocked(c claim, mode LimitMode) error {
	limits, times := &q.opts.Limits, int64(mode)
	return cmp.Or(limits.QueueShare.Check((q.shares[c.share]+c.size)/times), limits.QueueSize.Check((q.size+c.size)/times))
}

func (q *Queue) hasRoom(c claim) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.overflowLocked(c, WithinLimits) == nil
}

func (q *Queue) reserve(claims []claim, mode LimitMode) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range claims {
		err := q.overflowLocked(c, mode)
		if c.owner != nil {
			err = cmp.Or(q.opts.Limits.Queued.Check(q.depths[*c.owner]/int64(mode)+1), err)
		}
		if err != nil && mode != IgnoreLimits {
			return err
		}
	}
	for _, c := range claims {
		if q.size, q.shares[c.share] = q.size+c.size, q.shares[c.share]+c.size; c.owner != nil {
			q.depths[*c.owner]++
		}
	}
	return nil
}

func (q *Queue) release(c claim) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size -= c.size
	if q.shares[c.share] -= c.size; q.shares[c.share] <= 0 {
		delete(q.shares, c.share)
	}
	if c.owner != nil {
		if q.depths[*c.owner]--; q.depths[*c.owner] <= 0 {
			delete(q.depths, *c.owner)
		}
	}
}

// Depth counts an owner's events.
func (q *Queue) Depth(owner event.Owner) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.depths[owner]
}

// Depths counts the events of every owner, and the bytes of all events and dead letters.
func (q *Queue) Depths() (map[event.Owner]int64, int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.depths), q.size
}

// Owners counts the streams afresh, and returns those who have events. That finds
// a write that was stored although its acknowledgement was lost.
func (q *Queue) Owners(ctx context.Context) ([]event.Owner, error) {
	s, err := q.open(ctx)
	if err == nil {
		err = q.count(ctx, s)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		q.forget(s)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.depths)), err
}

// forget has the next use open the queue again, since a cluster has lost its streams.
func (q *Queue) forget(s *streams) {
	q.opening.Lock()
	defer q.opening.Unlock()
	if s != nil && q.streams == s {
		s.close()
		q.streams = nil
	}
}

func (q *Queue) count(ctx context.Context, s *streams) error {
	q.counting.Lock()
	defer q.counting.Unlock()
	events, err := s.events.state(ctx, "at.>")
	if err != nil {
		return err
	}
	dead, err := s.dead.state(ctx, "")
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.depths)
	for subject, n := range events.Subjects {
		q.depths[ownerOf(strings.TrimPrefix(subject, s.events.prefix+"at."))] = int64(n)
	}
	q.size = int64(events.Bytes + dead.Bytes)
	return nil
}

// countShares begins each with its dead letters, whose subjects have their sizes. The events
// that are there already would have to be read, and will soon be gone, so they count for no share.
func (q *Queue) countShares(ctx context.Context, s *streams) error {
	events, err := s.events.state(ctx, "")
	if err != nil {
		return err
	}
	dead, err := s.dead.state(ctx, "at.>")
	q.mu.Lock()
	defer q.mu.Unlock()
	s.inherited, q.shares = events.LastSeq, map[string]int64{}
	for subject, n := range dead.Subjects {
		subject = strings.TrimPrefix(subject, s.dead.prefix+"at.")
		size, _ := strconv.ParseInt(subject[strings.LastIndexByte(subject, '.')+1:], 10, 64)
		q.shares[letterShare(subject)] += size * int64(n)
	}
	return err
}
