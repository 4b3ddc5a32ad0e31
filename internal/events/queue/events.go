package queue

import (
	"context"
	"fmt"

	"github.com/stokefn/stoke/internal/events/event"
)

// Put stores events, each behind its owner's others. If a limit refuses one, none is stored.
func (q *Queue) Put(ctx context.Context, mode LimitMode, events ...*event.Event) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	entries := make([]entry, len(events))
	for i, e := range events {
		entries[i] = entry{subjectOf(e.Owner), event.Marshal(e), claim{owner: &e.Owner, share: shareOf(e)}}
	}
	return q.write(ctx, s, s.events, mode, entries...)
}

// An entry is a record that is to be written.
type entry struct {
	subject string
	data    []byte
	claim
}

func (q *Queue) write(ctx context.Context, s *streams, to *shelf, mode LimitMode, entries ...entry) (err error) {
	claims := make([]claim, len(entries))
	for i, e := range entries {
		claims[i] = e.claim
		if claims[i].size = int64(len(e.data)); mode != IgnoreLimits {
			q.evictSpare(ctx, s, claims[i])
		}
	}
	q.counting.RLock()
	defer q.counting.RUnlock()
	if err := q.reserve(claims, mode); err != nil {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	for i, e := range entries {
		if err == nil {
			_, err = to.put(ctx, e.subject, e.data)
		}
		if err != nil {
			q.release(claims[i])
		}
	}
	return err
}

// Next returns an owner's first event at or after a sequence, or nil. With [ErrDamaged] it still returns the [Position].
func (q *Queue) Next(ctx context.Context, owner event.Owner, from uint64) (*event.Event, Position, error) {
	s, err := q.open(ctx)
	if err != nil {
		return nil, Position{}, err
	}
	r, err := s.events.next(ctx, subjectOf(owner), from)
	if r == nil {
		return nil, Position{}, err
	}
	e := new(event.Event)
	if err := event.Unmarshal(r.data, e); err != nil {
		return nil, r.Position, fmt.Errorf("message %d of stream %s: %w: %w", r.Sequence, s.events.name, ErrDamaged, err)
	}
	if r.Sequence > s.inherited {
		r.share = shareOf(e)
	}
	return e, r.Position, nil
}

// Remove deletes an event that has been dealt with.
func (q *Queue) Remove(ctx context.Context, owner event.Owner, place Position) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	return q.remove(ctx, s.events, place, &owner)
}

func (q *Queue) remove(ctx context.Context, from *shelf, place Position, owner *event.Owner) error {
	q.counting.RLock()
	defer q.counting.RUnlock()
	err := from.remove(ctx, place)
	if err == nil {
		q.release(claim{owner, place.share, int64(place.Size)})
	}
	return err
}
