package dispatch

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/stokefn/stoke/internal/compute/pool"
)

// A loan is the slots of one instance that this dispatcher holds. Its queue's
// mutex guards it.
type loan struct {
	pool.Loan
	queue *queue
	// Of Slots, busy are in use and owed have been recalled.
	busy, owed int
	fault      pool.Fault
	idle       []*conn // the most recently used is last

	// ended is closed when the pool says so, and outOfMemory is set before.
	ended       chan struct{}
	outOfMemory bool

	// expired is set when the pool is about to stop the instance under its streams.
	expired atomic.Bool

	warmedUp     bool
	served, peak int // since the last report
}

// A slot is the right to send one request to an instance. It must be released.
type slot struct {
	loan  *loan
	conn  *conn // an idle connection, if there was one
	taken time.Time
	// cutOff is set if the pool could not have said that the instance is gone.
	cutOff bool
	// loaded is how long the instance took to load, if the request waited for that.
	loaded time.Duration
}

// usable is how many requests the loan may have at once.
func (l *loan) usable() int {
	if l.fault != 0 {
		return 0
	}
	return l.Slots - l.owed
}

func (l *loan) takeLocked() slot {
	l.busy++
	l.queue.busy++
	l.peak = max(l.peak, l.busy)
	s := slot{loan: l, taken: time.Now(), cutOff: l.queue.link == nil}
	if last := len(l.idle) - 1; last >= 0 {
		s.conn, l.idle = l.idle[last], l.idle[:last]
	}
	return s
}

// An outcome is how a slot's request went.
type outcome struct {
	// sent is set once the function may have seen the request, and answered
	// once its whole response has been read.
	sent, answered bool
	fault          pool.Fault
	// reusable is a connection that is fit for another request.
	reusable *conn
}

func (s slot) release(o outcome) {
	l, q, now := s.loan, s.loan.queue, time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	l.busy--
	q.busy--
	q.progress = now
	if o.answered {
		// An instance's first request pays for lazy start-up, and is no guide.
		if l.served++; l.warmedUp {
			q.service.add(now.Sub(s.taken))
		}
		l.warmedUp = true
	}
	if o.reusable != nil {
		o.reusable.idleSince = now
		l.idle = append(l.idle, o.reusable)
	}
	if o.fault == 0 && o.sent && l.Once {
		o.fault = pool.Spent
	}
	l.condemnLocked(o.fault)
	l.settleLocked()
	q.handOutLocked(l, 0)
}

// condemn gives the slot's instance no more requests.
func (s slot) condemn(why pool.Fault) {
	s.loan.queue.mu.Lock()
	defer s.loan.queue.mu.Unlock()
	s.loan.condemnLocked(why)
}

func (l *loan) condemnLocked(why pool.Fault) {
	if why == 0 || l.fault != 0 {
		return
	}
	l.fault = why
	if q := l.queue; q.link != nil {
		q.askLocked()
		q.link.Condemn(l.Instance, why)
	}
}

// settleLocked returns the recalled slots that are not in use.
func (l *loan) settleLocked() {
	q := l.queue
	slots := min(l.owed, l.Slots-l.busy)
	if slots <= 0 || q.link == nil {
		return
	}
	l.Slots, l.owed = l.Slots-slots, l.owed-slots
	if l.Slots == 0 {
		l.closeIdleLocked(time.Now())
		q.loans = slices.DeleteFunc(q.loans, func(other *loan) bool { return other == l })
	}
	q.askLocked() // or the pool would replace the slot for a request that has finished
	q.link.Return(l.Instance, slots)
}

// closeIdleLocked closes the connections that have been unused since a time.
func (l *loan) closeIdleLocked(since time.Time) {
	l.idle = slices.DeleteFunc(l.idle, func(c *conn) bool {
		expired := !c.idleSince.After(since)
		if expired {
			c.close()
		}
		return expired
	})
}

func (l *loan) appendUsageLocked(usage []pool.Usage) []pool.Usage {
	if l.peak == 0 {
		return usage
	}
	usage = append(usage, pool.Usage{Instance: l.Instance, Served: l.served, Peak: l.peak})
	l.served, l.peak = 0, l.busy
	return usage
}

func (q *queue) findLocked(instance string) *loan {
	for _, l := range q.loans {
		if l.Instance == instance {
			return l
		}
	}
	return nil
}

func (q *queue) borrowLocked(n pool.Loan) {
	l := q.findLocked(n.Instance)
	if l == nil {
		l = &loan{Loan: n, queue: q, ended: make(chan struct{})}
		q.loans = append(q.loans, l)
	} else {
		l.Slots += n.Slots
	}
	q.handOutLocked(l, n.Loaded)
	q.grantTurnsLocked()
}

func (q *queue) recallLocked(n pool.Recall) {
	if l := q.findLocked(n.Instance); l != nil {
		l.owed += n.Slots
		l.expired.CompareAndSwap(false, n.Expired)
		l.settleLocked()
	}
}

func (q *queue) mournLocked(n pool.Ended) {
	if l := q.findLocked(n.Instance); l != nil {
		l.outOfMemory = n.OutOfMemory
		close(l.ended)
	}
}

// ranOutOfMemory waits a moment to hear why an instance has stopped listening.
func (s slot) ranOutOfMemory() bool {
	const postMortem = 3 * time.Second // a kubelet takes about one
	if s.cutOff {
		return false
	}
	select {
	case <-s.loan.ended:
		return s.loan.outOfMemory
	case <-time.After(postMortem):
		return false
	}
}

func (q *queue) appendHeldLocked(held []pool.Loan) []pool.Loan {
	for _, l := range q.loans {
		held = append(held, l.Loan)
	}
	return held
}
