package trigger

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/sleep"
)

// recount is how often the queue is searched for events that no lane knows of.
const recount = 30 * time.Second

// mostCarried bounds the bytes that one lane has in memory, whatever its parallelism.
const mostCarried = 32 << 20

// Enqueue stores events, which are then sure to be delivered. If a limit refuses one, none is stored.
func (c *Courier) Enqueue(ctx context.Context, right queue.Right, events ...*event.Event) error {
	err := c.Queue.Put(ctx, right, events...)
	for i := 0; err == nil && i < len(events); i++ {
		c.wake(events[i].Owner)
	}
	return err
}

// Run delivers what is queued until ctx ends, and then waits for the calls in flight.
func (c *Courier) Run(ctx context.Context) {
	c.mu.Lock()
	c.running = ctx
	c.mu.Unlock()
	for failing := false; ctx.Err() == nil; {
		var owners []event.Owner
		var err error
		if !c.Queue.Unused() {
			owners, err = c.Queue.Owners(ctx)
		}
		for _, owner := range owners {
			c.wake(owner)
		}
		if err != nil && !failing && ctx.Err() == nil {
			c.Log.Warn("cannot read the queue; trying again", "error", err)
		}
		if failing = err != nil; failing {
			sleep.For(ctx, time.Second)
		} else {
			sleep.For(ctx, recount)
		}
	}
	c.mu.Lock()
	c.running = nil
	c.mu.Unlock()
	c.workers.Wait()
}

// A lane delivers one owner's queued events, so that no backlog holds up another's. It
// exists while there are any, and has in memory only those that it is delivering.
type lane struct {
	*Courier
	owner event.Owner
	woken chan struct{}
	began time.Time

	cursor  uint64 // all before it are in flight, postponed or gone
	unread  bool   // there may be more at the cursor
	flying  int
	carried int         // their bytes
	landed  chan int    // the size of each that ends
	waiting []postponed // by time
}

type postponed struct {
	until    time.Duration // since the lane began, which no change of the clock affects
	sequence uint64
}

func (c *Courier) wake(owner event.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lanes[owner]; l != nil {
		select {
		case l.woken <- struct{}{}:
		default:
		}
	} else if ctx := c.running; ctx != nil {
		l = &lane{Courier: c, owner: owner, began: time.Now(), woken: make(chan struct{}, 1), landed: make(chan int), unread: true}
		c.lanes[owner] = l
		c.workers.Go(func() { l.run(ctx) })
	}
}

func (l *lane) run(ctx context.Context) {
	timer := time.NewTimer(recount)
	defer timer.Stop()
	for ctx.Err() == nil {
		pause, err := l.fill(ctx)
		if err == nil && l.flying == 0 && len(l.waiting) == 0 && l.retire() {
			return
		}
		timer.Reset(pause)
		select {
		case <-l.woken:
			l.unread = true
		case size := <-l.landed:
			l.flying, l.carried = l.flying-1, l.carried-size
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	for ; l.flying > 0; l.flying-- {
		<-l.landed
	}
}

// retire ends an empty lane, unless an event has just come.
func (l *lane) retire() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.woken) == 0 {
		delete(l.lanes, l.owner)
	}
	return len(l.woken) == 0
}

// fill starts deliveries while there are events and room, and says when to look again at the latest.
func (l *lane) fill(ctx context.Context) (time.Duration, error) {
	parallelism := 1
	if p := l.policy(l.owner); p != nil {
		parallelism = max(p.Parallelism, 1)
	}
	for l.flying < parallelism && l.carried < mostCarried {
		var err error
		switch {
		case len(l.waiting) > 0 && l.waiting[0].until <= time.Since(l.began):
			err = l.resume(ctx)
		case l.unread:
			err = l.read(ctx)
		case len(l.waiting) > 0:
			return min(l.waiting[0].until-time.Since(l.began), recount), nil
		default:
			return recount, nil
		}
		if errors.Is(err, queue.ErrDamaged) {
			l.Log.Error("an event is left in the queue", "kind", l.owner.Kind, "object", l.owner.Key().String(), "error", err)
		} else if err != nil {
			return time.Second, err // Run says so in the log
		}
	}
	return time.Second, nil // in case the parallelism is raised
}

// read takes the event at the cursor.
func (l *lane) read(ctx context.Context) error {
	e, place, err := l.Queue.Next(ctx, l.owner, l.cursor)
	l.cursor = max(l.cursor, place.Sequence+1)
	switch {
	case e == nil:
		l.unread = err != nil
	case time.Now().Before(e.NotBefore):
		p := postponed{time.Since(l.began) + l.remainingPause(e), place.Sequence}
		l.waiting = slices.Insert(l.waiting, sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].until > p.until }), p)
	default:
		l.launch(ctx, e, place)
	}
	return err
}

// remainingPause is how long an event must still wait. The clock may have been set back since its time was stored.
func (l *lane) remainingPause(e *event.Event) time.Duration {
	p := l.policy(l.owner)
	if p == nil {
		return 0
	}
	return min(time.Until(e.NotBefore), p.Retry.longestPause(e.Attempts))
}

// resume takes the first of the postponed events.
func (l *lane) resume(ctx context.Context) error {
	e, place, err := l.Queue.Next(ctx, l.owner, l.waiting[0].sequence)
	if e != nil && place.Sequence == l.waiting[0].sequence {
		l.launch(ctx, e, place)
	}
	if err == nil || errors.Is(err, queue.ErrDamaged) {
		l.waiting = l.waiting[1:]
	}
	return err
}

func (l *lane) launch(ctx context.Context, e *event.Event, place queue.Place) {
	l.flying, l.carried = l.flying+1, l.carried+place.Size
	go func() {
		// These fail only as the server stops, and the event is then still in the queue.
		if l.carry(ctx, e) == nil {
			_ = l.persist(ctx, e, &Policy{}, func(ctx context.Context) error { return l.Queue.Remove(ctx, l.owner, place) })
		}
		l.landed <- place.Size
	}()
}

// carry returns once a queued event's record is no longer needed.
func (c *Courier) carry(ctx context.Context, e *event.Event) error {
	for {
		p, outcome, last, err := c.attempt(ctx, e, func() *Policy { return c.policy(e.Owner) })
		if errors.Is(err, errOwnerGone) {
			p, outcome, last, err = &Policy{}, Outcome{Reason: v1.DeadOrphaned}, true, nil
			e.Failure = e.Owner.Kind + " " + e.Owner.Name + " was deleted while the event waited"
		}
		switch {
		case err != nil:
			return err
		case last:
			_, err := c.conclude(ctx, e, p, outcome, queue.Moved)
			return err
		case p.Requeue:
			return c.persist(ctx, e, p, func(ctx context.Context) error { return c.Enqueue(ctx, queue.Moved, e) })
		}
		sleep.For(ctx, time.Until(e.NotBefore))
	}
}
