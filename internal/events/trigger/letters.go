package trigger

import (
	"context"
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// Letters lists up to most dead letters, oldest first. whole adds their requests and responses.
func (c *Courier) Letters(ctx context.Context, f queue.Filter, most int, whole bool) (letters []v1.DeadLetter, err error) {
	for b, err := range c.Queue.Letters(ctx, f) {
		if err != nil {
			return nil, err
		}
		letter := v1.DeadLetter{
			ID: b.ID, Namespace: f.Namespace, Function: b.Function, Source: b.Owner.Kind + "/" + b.Owner.Name,
			Reason: b.Reason, Message: b.Failure, Attempts: b.Attempts, Accepted: b.Accepted, Died: b.Died,
		}
		if whole {
			letter.Request, letter.Response = &v1.EventRequest{Method: b.Method, URL: b.URL, Header: b.Header, Body: b.Body}, b.Response
		}
		if letters = append(letters, letter); len(letters) == most {
			break
		}
	}
	return letters, nil
}

// Redrive queues dead letters again, with their ids and with no attempt used. One whose
// trigger has gone becomes an asynchronous call. It counts those that it queued, and
// those that it left because their function has gone too.
func (c *Courier) Redrive(ctx context.Context, f queue.Filter) (queued, left int, err error) {
	c.sorting.Lock()
	defer c.sorting.Unlock()
	for b, err := range c.Queue.Letters(ctx, f) {
		if err != nil {
			return queued, left, err
		}
		e := &b.Event
		if c.policy(e.Owner) == nil {
			e.Owner.Kind, e.Owner.Name = kind.Function.Name, e.Function
		}
		if c.policy(e.Owner) == nil {
			left++
			continue
		}
		if b.Reason == v1.DeadOrphaned {
			e.Version = "" // which has gone, or is a namesake's
		}
		*e = event.Event{ID: e.ID, Owner: e.Owner, Function: e.Function, Version: e.Version, Route: e.Route, Accepted: time.Now(), Request: e.Request}
		// Once it is queued, a caller that hangs up must not leave the letter behind as well.
		if err = c.Enqueue(context.WithoutCancel(ctx), queue.Moved, e); err == nil {
			err = c.Queue.Discard(context.WithoutCancel(ctx), b)
		}
		if err != nil {
			return queued, left, fmt.Errorf("after %d were redriven: %w", queued, err)
		}
		queued++
	}
	return queued, left, nil
}

// Purge deletes dead letters, and counts them.
func (c *Courier) Purge(ctx context.Context, f queue.Filter) (n int, err error) {
	c.sorting.Lock()
	defer c.sorting.Unlock()
	for b, err := range c.Queue.Letters(ctx, f) {
		if err == nil {
			err = c.Queue.Discard(ctx, b)
		}
		if err != nil {
			return n, fmt.Errorf("after %d were purged: %w", n, err)
		}
		n++
	}
	return n, nil
}
