package delivery

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
)

// maxInFlightBytes limits the memory that one owner's events use.
// An [ownerQueue] starts no delivery while its events in flight total this many bytes, whatever its parallelism.
const maxInFlightBytes = 32 << 20

// parallelismPollInterval is how often an [ownerQueue] that has no room checks whether its parallelism has been raised.
const parallelismPollInterval = time.Second

// An ownerQueue delivers the queued events of one function or trigger, so that one owner's backlog never delays another owner's events.
// It exists only while the owner has events. It holds an event in memory only while that event is being delivered.
//
// Apart from the channels, only the goroutine of [ownerQueue.run] uses the fields that change.
type ownerQueue struct {
	deliverer *Deliverer
	owner     event.Owner
	// notified receives a value when the owner may have new events in the queue.
	notified chan struct{}
	// done receives the size in bytes of each event whose delivery has ended.
	done      chan int
	startedAt time.Time

	// cursor is the sequence number at which to read next. Every earlier event is in flight, postponed or removed.
	cursor uint64
	// mayHaveUnread is set if the queue may hold an event at or after the cursor.
	mayHaveUnread bool
	// inFlight is the number of events that are being delivered, and inFlightBytes is their total size.
	inFlight      int
	inFlightBytes int
	// postponed lists the events that wait for a retry, earliest first.
	postponed []postponedEvent
}

// A postponedEvent refers to an event in the queue whose next attempt is not due yet.
type postponedEvent struct {
	// dueAfter is the time of the next attempt, measured from the start of the owner queue.
	// It is compared with the monotonic clock, so a change of the system clock does not affect it.
	dueAfter time.Duration
	sequence uint64
}

func newOwnerQueue(deliverer *Deliverer, owner event.Owner) *ownerQueue {
	return &ownerQueue{
		deliverer:     deliverer,
		owner:         owner,
		notified:      make(chan struct{}, 1),
		done:          make(chan int),
		startedAt:     time.Now(),
		mayHaveUnread: true,
	}
}

// run delivers the owner's events until the owner has no more events or ctx ends. It returns only when no event is in flight.
func (q *ownerQueue) run(ctx context.Context) {
	timer := time.NewTimer(rescanInterval)
	defer timer.Stop()
	for ctx.Err() == nil {
		maxWait, err := q.startDeliveries(ctx)
		isEmpty := err == nil && q.inFlight == 0 && len(q.postponed) == 0
		if isEmpty {
			wasRemoved := q.deliverer.removeOwnerQueue(q)
			if wasRemoved {
				return
			}
		}
		timer.Reset(maxWait)
		select {
		case <-q.notified:
			q.mayHaveUnread = true
		case size := <-q.done:
			q.inFlight--
			q.inFlightBytes -= size
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	for range q.inFlight {
		<-q.done
	}
}

// startDeliveries starts to deliver the events that are due, as far as the parallelism and [maxInFlightBytes] allow.
// It returns the longest time that the caller may wait before it calls startDeliveries again.
func (q *ownerQueue) startDeliveries(ctx context.Context) (maxWait time.Duration, _ error) {
	parallelism := 1
	if policy := q.deliverer.policyOf(q.owner); policy != nil {
		parallelism = max(policy.Parallelism, 1)
	}
	for q.inFlight < parallelism && q.inFlightBytes < maxInFlightBytes {
		var err error
		switch {
		case len(q.postponed) > 0 && q.timeUntilNextRetry() <= 0:
			err = q.resumePostponed(ctx)
		case q.mayHaveUnread:
			err = q.readNext(ctx)
		case len(q.postponed) > 0:
			return min(q.timeUntilNextRetry(), rescanInterval), nil
		default:
			return rescanInterval, nil
		}
		if errors.Is(err, queue.ErrDamaged) {
			q.deliverer.Log.Error("an event cannot be read, so it is left in the queue undelivered", "kind", q.owner.Kind, "object", q.owner.Key().String(), "error", err)
			continue
		}
		if err != nil {
			// The error is not logged here, because [Deliverer.Run] logs a warning when the queue cannot be read.
			return queueRetryInterval, err
		}
	}
	return parallelismPollInterval, nil
}

// timeUntilNextRetry returns the time until the earliest postponed event is due. At least one event must be postponed.
func (q *ownerQueue) timeUntilNextRetry() time.Duration {
	return q.postponed[0].dueAfter - time.Since(q.startedAt)
}

// readNext reads the owner's first event at or after the cursor. It starts to deliver the event, or postpones it if it is not due.
func (q *ownerQueue) readNext(ctx context.Context) error {
	evt, position, err := q.deliverer.Queue.Next(ctx, q.owner, q.cursor)
	q.cursor = max(q.cursor, position.Sequence+1)
	switch {
	case evt == nil:
		q.mayHaveUnread = err != nil
	case time.Now().Before(evt.NotBefore):
		q.postpone(evt, position.Sequence)
	default:
		q.startDelivery(ctx, evt, position)
	}
	return err
}

// postpone inserts an event into the list of postponed events, after every event that is due no later.
func (q *ownerQueue) postpone(evt *event.Event, sequence uint64) {
	dueAfter := time.Since(q.startedAt) + q.remainingPause(evt)
	index := sort.Search(len(q.postponed), func(i int) bool { return q.postponed[i].dueAfter > dueAfter })
	q.postponed = slices.Insert(q.postponed, index, postponedEvent{dueAfter: dueAfter, sequence: sequence})
}

// remainingPause returns how long an event must still wait for its next attempt.
// The result is at most the policy's back-off, because the system clock may have been set back since the event was stored.
func (q *ownerQueue) remainingPause(evt *event.Event) time.Duration {
	policy := q.deliverer.policyOf(q.owner)
	if policy == nil {
		return 0
	}
	return min(time.Until(evt.NotBefore), policy.Retry.maxBackoff(evt.Attempts))
}

// resumePostponed reads the earliest postponed event from the queue again, and starts to deliver it.
// It skips an event that has been removed or is damaged. After any other error, the event stays postponed.
func (q *ownerQueue) resumePostponed(ctx context.Context) error {
	sequence := q.postponed[0].sequence
	evt, position, err := q.deliverer.Queue.Next(ctx, q.owner, sequence)
	if evt != nil && position.Sequence == sequence {
		q.startDelivery(ctx, evt, position)
	}
	if err == nil || errors.Is(err, queue.ErrDamaged) {
		q.postponed = q.postponed[1:]
	}
	return err
}

// startDelivery counts an event as in flight, and delivers it in a new goroutine.
func (q *ownerQueue) startDelivery(ctx context.Context, evt *event.Event, position queue.Position) {
	q.inFlight++
	q.inFlightBytes += position.Size
	go func() {
		q.deliverer.deliverAndRemove(ctx, evt, q.owner, position)
		q.done <- position.Size
	}()
}
