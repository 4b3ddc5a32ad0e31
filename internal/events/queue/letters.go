package queue

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/stokefn/stoke/internal/events/event"
)

// A dead letter's subject is NAMESPACE.FUNCTION.ID.WORTH.SIZE. WORTH is "spare" if the dead letter may be evicted
// to make room, and "only" otherwise. If two dead letters have the same ID, both are kept.
const only, spare = "only", "spare"

// A Filter selects a namespace's dead letters: all, a function's, or those with an id.
type Filter struct {
	Namespace, Function, ID string
}

func (f Filter) subject() string {
	function, id := "*", "*"
	if f.Function != "" {
		function = token(f.Function)
	}
	if f.ID != "" {
		id = token(f.ID)
	}
	return f.Namespace + "." + function + "." + id + ".*.*"
}

func letterShare(subject string) string {
	return strings.Join(strings.SplitN(subject+"..", ".", 3)[:2], ".")
}

// PutDeadLetter stores a dead letter. An evictable dead letter is deleted when its function's other records need the room.
func (q *Queue) PutDeadLetter(ctx context.Context, letter *event.DeadLetter, isEvictable bool, mode LimitMode) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	worth := only
	if isEvictable {
		worth = spare
	}
	share, data := shareOf(&letter.Event), event.Marshal(letter)
	return q.write(ctx, s, s.dead, mode, entry{fmt.Sprintf("%s.%s.%s.%d", share, token(letter.ID), worth, len(data)), data, claim{share: share}})
}

// evictSpare deletes a function's oldest spare letters until there is room for a claim.
func (q *Queue) evictSpare(ctx context.Context, s *streams, c claim) {
	for !q.hasRoom(c) {
		r, _ := s.dead.next(ctx, c.share+".*."+spare+".*", 0)
		if r == nil {
			return // the write will be refused, or fail likewise
		}
		r.share = c.share
		if err := q.remove(ctx, s.dead, r.Position, nil); err != nil {
			return
		}
	}
}

// A StoredDeadLetter is a dead letter together with its position in the queue.
type StoredDeadLetter struct {
	event.DeadLetter
	place Position
}

// DeadLetters yields dead letters, oldest first.
func (q *Queue) DeadLetters(ctx context.Context, f Filter) iter.Seq2[*StoredDeadLetter, error] {
	return func(yield func(*StoredDeadLetter, error) bool) {
		if q.IsUnused() {
			return
		}
		s, err := q.open(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for r, err := range s.dead.all(ctx, f.subject()) {
			if err != nil {
				yield(nil, err)
				return
			}
			r.share = letterShare(r.subject)
			b := &StoredDeadLetter{place: r.Position}
			if err := event.Unmarshal(r.data, &b.DeadLetter); err != nil {
				b.Failure = ErrDamaged.Error() // it is listed all the same, so that it can be purged
			}
			if !yield(b, nil) {
				return
			}
		}
	}
}

// DeleteDeadLetter deletes a dead letter.
func (q *Queue) DeleteDeadLetter(ctx context.Context, b *StoredDeadLetter) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	return q.remove(ctx, s.dead, b.place, nil)
}
