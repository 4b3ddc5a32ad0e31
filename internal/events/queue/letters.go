package queue

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/stokefn/stoke/internal/events/event"
)

// A dead letter's subject is NAMESPACE.FUNCTION.ID.WORTH.SIZE. An id may come twice, and both are kept.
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

// Bury keeps a dead letter. A spare one gives way to its function's other records when there is no room.
func (q *Queue) Bury(ctx context.Context, letter *event.Letter, isSpare bool, right Right) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	worth := only
	if isSpare {
		worth = spare
	}
	share, data := shareOf(&letter.Event), event.Marshal(letter)
	return q.write(ctx, s, s.dead, right, entry{fmt.Sprintf("%s.%s.%s.%d", share, token(letter.ID), worth, len(data)), data, claim{share: share}})
}

// evictSpare deletes a function's oldest spare letters until there is room for a claim.
func (q *Queue) evictSpare(ctx context.Context, s *streams, c claim) {
	for !q.hasRoom(c) {
		r, _ := s.dead.next(ctx, c.share+".*."+spare+".*", 0)
		if r == nil {
			return // the write will be refused, or fail likewise
		} else if r.share = c.share; q.remove(ctx, s.dead, r.Place, nil) != nil {
			return
		}
	}
}

// A Buried letter is one that is in the queue.
type Buried struct {
	event.Letter
	place Place
}

// Letters yields dead letters, oldest first.
func (q *Queue) Letters(ctx context.Context, f Filter) iter.Seq2[*Buried, error] {
	return func(yield func(*Buried, error) bool) {
		if q.Unused() {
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
			b := &Buried{place: r.Place}
			if err := event.Unmarshal(r.data, &b.Letter); err != nil {
				b.Failure = ErrDamaged.Error() // it is listed all the same, so that it can be purged
			}
			if !yield(b, nil) {
				return
			}
		}
	}
}

// Discard deletes a dead letter.
func (q *Queue) Discard(ctx context.Context, b *Buried) error {
	s, err := q.open(ctx)
	if err != nil {
		return err
	}
	return q.remove(ctx, s.dead, b.place, nil)
}
