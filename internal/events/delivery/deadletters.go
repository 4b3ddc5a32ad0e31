package delivery

import (
	"context"
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// DeadLetters returns up to maxCount dead letters that match a filter, oldest first.
// It includes each dead letter's request and response only if withPayloads is set.
func (d *Deliverer) DeadLetters(ctx context.Context, filter queue.Filter, maxCount int, withPayloads bool) ([]v1.DeadLetter, error) {
	var deadLetters []v1.DeadLetter
	for stored, err := range d.Queue.DeadLetters(ctx, filter) {
		if err != nil {
			return nil, err
		}
		deadLetter := v1.DeadLetter{
			ID:        stored.ID,
			Namespace: filter.Namespace,
			Function:  stored.Function,
			Source:    stored.Owner.Kind + "/" + stored.Owner.Name,
			Reason:    stored.Reason,
			Message:   stored.Failure,
			Attempts:  stored.Attempts,
			Accepted:  stored.Accepted,
			Died:      stored.Died,
		}
		if withPayloads {
			deadLetter.Request = &v1.EventRequest{Method: stored.Method, URL: stored.URL, Header: stored.Header, Body: stored.Body}
			deadLetter.Response = stored.Response
		}
		deadLetters = append(deadLetters, deadLetter)
		if len(deadLetters) == maxCount {
			break
		}
	}
	return deadLetters, nil
}

// Redrive moves the dead letters that match a filter back into the queue. Each event keeps its ID, and starts again with no attempts.
// If an event's trigger has been deleted, the event becomes an asynchronous call to its function.
// If the function has been deleted too, the dead letter is skipped and stays where it is.
func (d *Deliverer) Redrive(ctx context.Context, filter queue.Filter) (queued, skipped int, _ error) {
	d.deadLettersMu.Lock()
	defer d.deadLettersMu.Unlock()
	for stored, err := range d.Queue.DeadLetters(ctx, filter) {
		if err != nil {
			return queued, skipped, err
		}
		owner := stored.Owner
		if d.policyOf(owner) == nil {
			owner.Kind = kind.Function.Name
			owner.Name = stored.Function
		}
		if d.policyOf(owner) == nil {
			skipped++
			continue
		}
		if err := d.moveToQueue(ctx, stored, owner); err != nil {
			return queued, skipped, fmt.Errorf("after %d were redriven: %w", queued, err)
		}
		queued++
	}
	return queued, skipped, nil
}

// moveToQueue queues a dead letter's request as a new event of owner, and then deletes the dead letter.
func (d *Deliverer) moveToQueue(ctx context.Context, stored *queue.StoredDeadLetter, owner event.Owner) error {
	evt := &event.Event{
		ID:       stored.ID,
		Owner:    owner,
		Function: stored.Function,
		Version:  stored.Version,
		Route:    stored.Route,
		Accepted: time.Now(),
		Request:  stored.Request,
	}
	if stored.Reason == v1.DeadOrphaned {
		// The version has been deleted, or its name now belongs to a new function with the same name.
		evt.Version = ""
	}
	// If the caller disconnected between the two writes, the event would be both queued and a dead letter.
	ctx = context.WithoutCancel(ctx)
	if err := d.Enqueue(ctx, queue.IgnoreLimits, evt); err != nil {
		return err
	}
	return d.Queue.DeleteDeadLetter(ctx, stored)
}

// Purge deletes the dead letters that match a filter, and returns how many it deleted.
func (d *Deliverer) Purge(ctx context.Context, filter queue.Filter) (purged int, _ error) {
	d.deadLettersMu.Lock()
	defer d.deadLettersMu.Unlock()
	for stored, err := range d.Queue.DeadLetters(ctx, filter) {
		if err == nil {
			err = d.Queue.DeleteDeadLetter(ctx, stored)
		}
		if err != nil {
			return purged, fmt.Errorf("after %d were purged: %w", purged, err)
		}
		purged++
	}
	return purged, nil
}
