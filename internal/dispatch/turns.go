package dispatch

import (
	"container/list"
	"os"
	"time"
)

// A request whose body is still arriving may be waiting for a client that never sends the rest. It may also be one that
// the function must answer before the client sends more. So it may go to an instance early, but it needs a turn for that,
// and there are turns for only half of the slots. Without a turn it waits until its body is whole, and asks for no instance.
// A turn ends when the body is whole, or when the function begins to answer.

const (
	// A function with only one slot cannot spare half. When other requests have waited for
	// mostStall, an upload that averages less than leastRate bytes a second is cut off.
	mostStall = time.Second
	leastRate = 8 << 10
)

// turns are one version's. Its queue's mutex guards them.
type turns struct {
	all     map[*upload]*turn
	waiting list.List // of *turn
}

type turn struct {
	// place is nil once the turn has been granted, and granted is then closed.
	place   *list.Element
	granted chan struct{}
	since   time.Time
	// isOnlySlot is set if the function cannot have a second slot.
	isOnlySlot bool
}

// askTurnLocked returns a channel that is closed when an upload has its turn. The turn must be returned.
func (q *queue) askTurnLocked(u *upload, isOnlySlot bool) <-chan struct{} {
	t := &turn{granted: make(chan struct{}), since: time.Now(), isOnlySlot: isOnlySlot}
	if q.turns.all == nil {
		q.turns.all = map[*upload]*turn{}
	}
	q.turns.all[u], t.place = t, q.turns.waiting.PushBack(t)
	q.grantTurnsLocked()
	return t.granted
}

func (q *queue) grantTurnsLocked() {
	waiting := &q.turns.waiting
	if waiting.Len() == 0 {
		return
	}
	slots := 0
	for _, l := range q.loans {
		slots += l.usable()
	}
	for waiting.Len() > 0 && len(q.turns.all)-waiting.Len() < max(slots/2, 1) {
		t := waiting.Remove(waiting.Front()).(*turn)
		t.place = nil
		close(t.granted)
	}
}

// returnTurn ends an upload's turn, or its wait for a turn. It may be called again.
func (q *queue) returnTurn(u *upload) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t := q.turns.all[u]; t != nil && t.place != nil {
		q.turns.waiting.Remove(t.place)
	}
	delete(q.turns.all, u)
	q.grantTurnsLocked()
}

// cutStalledUploadLocked frees a function's only slot, if a slow upload keeps others from it.
func (q *queue) cutStalledUploadLocked() {
	if q.waiters.Len() == 0 || time.Since(q.progress) < mostStall {
		return
	}
	for u, t := range q.turns.all {
		if t.isOnlySlot && u.awaitsCaller() && float64(u.bytes.Load()) < leastRate*time.Since(t.since).Seconds() {
			u.interrupt(os.ErrDeadlineExceeded)
		}
	}
}
