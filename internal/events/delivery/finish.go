package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/resource/store"
)

// finish does the work that follows an event's final attempt. It passes the outcome to [Policy.OnOutcome],
// and stores a dead letter unless the event succeeded. limitMode applies to the dead letter.
//
// A successful event still becomes a dead letter if its destination refuses the result. The returned outcome reflects that.
func (d *Deliverer) finish(ctx context.Context, evt *event.Event, policy *Policy, outcome Outcome, limitMode queue.LimitMode) (Outcome, error) {
	var isEvictable bool
	var refusal error
	err := d.retryUntilDone(ctx, evt, policy, func(ctx context.Context) error {
		if policy.OnOutcome == nil {
			return nil
		}
		evictable, err := policy.OnOutcome(ctx, evt, outcome)
		if errors.Is(err, ErrRefused) {
			refusal = err
			return nil
		}
		if err != nil {
			return err
		}
		isEvictable = evictable
		return nil
	})
	if err != nil {
		return outcome, err
	}

	if refusal != nil {
		if outcome.Succeeded() {
			outcome.Reason = v1.DeadResultRefused
			recordFailure(evt, policy, refusal.Error())
		} else {
			recordFailure(evt, policy, evt.Failure+"; "+refusal.Error())
		}
	}
	if !outcome.Succeeded() {
		err := d.retryUntilDone(ctx, evt, policy, func(ctx context.Context) error {
			return d.putDeadLetter(ctx, evt, outcome, isEvictable, limitMode)
		})
		if err != nil {
			return outcome, err
		}
	}
	d.OnResult(evt, cmp.Or(outcome.Reason, "success"))
	return outcome, nil
}

// putDeadLetter stores an event as a dead letter, and notes that in the function's log.
// If the queue is full, an evictable dead letter is dropped without an error.
func (d *Deliverer) putDeadLetter(ctx context.Context, evt *event.Event, outcome Outcome, isEvictable bool, limitMode queue.LimitMode) error {
	deadLetter := &event.DeadLetter{
		Event:    *evt,
		Reason:   outcome.Reason,
		Died:     time.Now(),
		Response: outcome.StoredResponse(),
	}
	err := d.Queue.PutDeadLetter(ctx, deadLetter, isEvictable, limitMode)
	if isEvictable && errors.Is(err, queue.ErrFull) {
		d.logToFunction(evt, "failed (%s), and is not kept as a dead letter: %v", outcome.Reason, err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("keep a dead letter: %w", err)
	}
	d.logToFunction(evt, "is a dead letter (%s); see 'stoke fn dlq show %s'", outcome.Reason, evt.ID)
	return nil
}

// logToFunction adds a line to the log of an event's function. The line is "event ID" followed by the formatted text.
func (d *Deliverer) logToFunction(evt *event.Event, format string, args ...any) {
	function := store.Key{Namespace: evt.Owner.Namespace, Name: evt.Function}
	d.LogLine(function, evt.ID, "event "+evt.ID+" "+fmt.Sprintf(format, args...))
}

// retryUntilDone calls step until it succeeds. It is for the steps that must happen before an event is acknowledged.
// step gets the in-flight context, so it can succeed while the server drains.
// Once ctx has ended or the deliverer has been aborted, retryUntilDone returns the next error from step.
func (d *Deliverer) retryUntilDone(ctx context.Context, evt *event.Event, policy *Policy, step func(context.Context) error) error {
	backoff := outageBackoff()
	for failures := 1; ; failures++ {
		err := step(d.inFlightCtx)
		if err == nil || ctx.Err() != nil || d.inFlightCtx.Err() != nil {
			return err
		}
		d.logLimiter.Do(func() {
			d.Log.Warn("cannot finish an event; trying again", "kind", evt.Owner.Kind, "object", evt.Owner.Key().String(), "id", evt.ID, "error", err)
		})
		switch {
		case policy.OnError != nil:
			policy.OnError(err.Error())
		case policy.OnOutcome != nil && failures == 1:
			// The owner has no status that shows errors, so the function's log explains the delay.
			d.logToFunction(evt, "has run, but its outcome cannot be stored or sent yet; retrying: %v", err)
		}
		backoff.Wait(ctx)
	}
}
