package dispatch

import (
	"container/list"
	"errors"
	"os"
	"sync/atomic"
	"time"
)

// A turn is permission to send a request to an instance before its body is whole.
//
// Some clients need an answer before they send more, so the router cannot always wait for the whole body.
// Other clients never send the rest, so such requests must not get every slot. There are turns for half of the slots.
// A request without a turn waits until its body is whole, and asks for no instance.
// A turn ends when the body is whole, or when the function begins to answer.

const (
	// An upload is stalled if its client has taken longer than mostStall to send leastProgress bytes.
	mostStall     = 3 * time.Second
	leastProgress = 24 << 10
	// mostWait is how long requests wait for a function's only slot before a stalled upload loses it.
	mostWait = time.Second
	// One in waitingShare of the router's connections may wait for a turn, since each holds buffers.
	waitingShare = 8
	// floodSize is how many uploads must wait for a turn before a new one may take the turn of one that has hardly begun.
	floodSize = 16
	// crowdSample is how many of the longest waiting uploads are compared to choose the one to cut off.
	crowdSample = 32
)

var errCrowdedOut = errors.New("too many uploads are waiting")

// turns are one version's. Its queue's mutex guards them.
type turns struct {
	all     map[*upload]*turn
	waiting list.List // of *turn
	// newest is the upload that asked last.
	newest *turn
	// waitingInAll counts the waiting uploads of all the dispatcher's versions.
	waitingInAll *atomic.Int64
}

type turn struct {
	upload *upload
	// place is nil once the turn has been granted, and granted is then closed.
	place   *list.Element
	granted chan struct{}
	// isOnlySlot is set if the function cannot have a second slot.
	isOnlySlot bool
}

// askTurnLocked returns a channel that is closed when an upload has its turn. The turn must be returned.
func (q *queue) askTurnLocked(u *upload, isOnlySlot bool) <-chan struct{} {
	t := &turn{upload: u, granted: make(chan struct{}), isOnlySlot: isOnlySlot}
	if q.turns.all == nil {
		q.turns.all = map[*upload]*turn{}
	}
	if q.turns.waitingInAll.Add(1) > q.opts.Limits.Connections.Max/waitingShare {
		q.cutSlowestWaitingLocked()
	}
	q.turns.all[u], t.place = t, q.turns.waiting.PushBack(t)
	q.turns.newest = t
	q.grantTurnsLocked()
	q.takeStalledTurnLocked(u)
	return t.granted
}

// takeStalledTurnLocked keeps a flood of stalled uploads from holding every turn. If u is the newest upload and
// is waiting, it gets the turn of an upload that stalled at its start. That upload is cut off.
func (q *queue) takeStalledTurnLocked(u *upload) {
	t := q.turns.all[u]
	if t == nil || t != q.turns.newest || t.place == nil || q.turns.waiting.Len() <= floodSize {
		return
	}
	for holder, held := range q.turns.all {
		if held.place == nil && holder.isStalled() && holder.bytes.Load() < leastProgress {
			q.turns.remove(holder)
			holder.interrupt(os.ErrDeadlineExceeded)
			q.turns.grant(t)
			return
		}
	}
}

// isStalled reports whether an instance is waiting for a client that has stalled.
func (u *upload) isStalled() bool {
	return u.awaitsCaller() && time.Since(*u.progressAt.Load()) > mostStall
}

// cutSlowestWaitingLocked makes room for an upload by cutting off another of the same version, if any is waiting.
func (q *queue) cutSlowestWaitingLocked() {
	var slowest *upload
	place := q.turns.waiting.Front()
	for compared := 0; place != nil && compared < crowdSample; compared++ {
		u := place.Value.(*turn).upload
		if slowest == nil || u.progressAt.Load().Before(*slowest.progressAt.Load()) {
			slowest = u
		}
		place = place.Next()
	}
	if slowest != nil {
		q.turns.remove(slowest)
		slowest.interrupt(errCrowdedOut)
	}
}

func (ts *turns) stopWaiting(t *turn) {
	ts.waiting.Remove(t.place)
	ts.waitingInAll.Add(-1)
	t.place = nil
}

func (ts *turns) grant(t *turn) {
	ts.stopWaiting(t)
	close(t.granted)
}

func (ts *turns) remove(u *upload) {
	if t := ts.all[u]; t != nil && t.place != nil {
		ts.stopWaiting(t)
	}
	if ts.newest == ts.all[u] {
		ts.newest = nil
	}
	delete(ts.all, u)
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
		q.turns.grant(waiting.Front().Value.(*turn))
	}
}

// returnTurn ends an upload's turn, or its wait for a turn. It may be called again.
func (q *queue) returnTurn(u *upload) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns.remove(u)
	q.grantTurnsLocked()
}

// cutStalledUploadLocked frees a function's only slot, if a stalled upload keeps other requests from it.
func (q *queue) cutStalledUploadLocked() {
	if q.waiters.Len() == 0 || time.Since(q.progress) < mostWait {
		return
	}
	for u, t := range q.turns.all {
		if t.isOnlySlot && u.isStalled() {
			u.interrupt(os.ErrDeadlineExceeded)
		}
	}
}
