package delivery

import (
	"context"
	"errors"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/retry"
)

// rescanInterval is how often the queue is searched for owners that have events but no [ownerQueue].
const rescanInterval = 30 * time.Second

// queueRetryInterval is the pause after a read of the queue has failed.
const queueRetryInterval = time.Second

// Enqueue stores events in the queue, from which each is delivered at least once.
// If a limit refuses any of the events, Enqueue stores none of them.
func (d *Deliverer) Enqueue(ctx context.Context, limitMode queue.LimitMode, events ...*event.Event) error {
	if err := d.Queue.Put(ctx, limitMode, events...); err != nil {
		return err
	}
	for _, evt := range events {
		d.notifyOwnerQueue(evt.Owner)
	}
	return nil
}

// Run delivers queued events until ctx ends, and then waits for the calls in flight.
func (d *Deliverer) Run(ctx context.Context) {
	d.mu.Lock()
	d.runCtx = ctx
	d.mu.Unlock()

	wasFailing := false
	for ctx.Err() == nil {
		err := d.notifyOwnersWithEvents(ctx)
		if err != nil && !wasFailing && ctx.Err() == nil {
			d.Log.Warn("cannot read the queue; trying again", "error", err)
		}
		wasFailing = err != nil
		if err != nil {
			retry.Sleep(ctx, queueRetryInterval)
		} else {
			retry.Sleep(ctx, rescanInterval)
		}
	}

	d.mu.Lock()
	d.runCtx = nil
	d.mu.Unlock()
	d.workers.Wait()
}

// notifyOwnersWithEvents notifies the owner queue of every owner that has events in the queue.
func (d *Deliverer) notifyOwnersWithEvents(ctx context.Context) error {
	if d.Queue.IsUnused() {
		return nil
	}
	// Even with an error, Owners returns the owners that it already knew of.
	owners, err := d.Queue.Owners(ctx)
	for _, owner := range owners {
		d.notifyOwnerQueue(owner)
	}
	return err
}

// notifyOwnerQueue makes an owner's [ownerQueue] look for new events.
// If the owner has no ownerQueue and the deliverer is running, notifyOwnerQueue starts an ownerQueue.
func (d *Deliverer) notifyOwnerQueue(owner event.Owner) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if existing := d.ownerQueues[owner]; existing != nil {
		select {
		case existing.notified <- struct{}{}:
		default:
		}
		return
	}
	ctx := d.runCtx
	if ctx == nil {
		return
	}
	started := newOwnerQueue(d, owner)
	d.ownerQueues[owner] = started
	d.workers.Go(func() { started.run(ctx) })
}

// removeOwnerQueue removes an empty owner queue from the deliverer, and reports whether it did.
// It keeps an owner queue that has just been notified of a new event.
func (d *Deliverer) removeOwnerQueue(q *ownerQueue) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(q.notified) > 0 {
		return false
	}
	delete(d.ownerQueues, q.owner)
	return true
}

// deliverAndRemove delivers an event from the queue, and then removes the event's record from the queue.
// Both steps fail only when the server is stopping. The record then stays in the queue, and the event is delivered again later.
func (d *Deliverer) deliverAndRemove(ctx context.Context, evt *event.Event, owner event.Owner, position queue.Position) {
	if err := d.deliverQueued(ctx, evt); err != nil {
		return
	}
	_ = d.retryUntilDone(ctx, evt, &Policy{}, func(ctx context.Context) error {
		return d.Queue.Remove(ctx, owner, position)
	})
}

// deliverQueued attempts an event from the queue. It returns nil when the event's record can be removed,
// because the event has succeeded, has become a dead letter, or has been stored again for a later retry.
func (d *Deliverer) deliverQueued(ctx context.Context, evt *event.Event) error {
	currentPolicy := func() *Policy { return d.policyOf(evt.Owner) }
	for {
		result, err := d.attempt(ctx, evt, currentPolicy)
		switch {
		case errors.Is(err, errOwnerDeleted):
			evt.Failure = evt.Owner.Kind + " " + evt.Owner.Name + " was deleted while the event waited"
			_, err := d.finish(ctx, evt, &Policy{}, Outcome{Reason: v1.DeadOrphaned}, queue.IgnoreLimits)
			return err
		case err != nil:
			return err
		case result.isFinal:
			_, err := d.finish(ctx, evt, result.policy, result.outcome, queue.IgnoreLimits)
			return err
		case result.policy.Requeue:
			return d.retryUntilDone(ctx, evt, result.policy, func(ctx context.Context) error {
				return d.Enqueue(ctx, queue.IgnoreLimits, evt)
			})
		}
		retry.Sleep(ctx, time.Until(evt.NotBefore))
	}
}
