package logs

import (
	"context"
	"iter"
	"time"
)

const (
	pageSize = 1000
	// stragglers is how long after the end of its span a followed log waits for lines on their way.
	stragglers = 2 * time.Second
)

// Tail yields the last q.Limit records, and with follow those that come after them
// until ctx ends or q.Until has passed. It yields them in pages, the first of which may be empty.
func (r *Recorder) Tail(ctx context.Context, q Query, follow bool) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		if r.failure() == nil {
			r.flush(ctx)
		}
		if oldest := r.oldest(); q.Since.Before(oldest) {
			q.Since = oldest
		}
		var over <-chan time.Time
		if !q.Until.IsZero() {
			over = time.After(time.Until(q.Until.Add(stragglers)))
		}
		for q.Last = true; ctx.Err() == nil; q.Limit, q.Last = pageSize, false {
			r.mu.Lock()
			grown := r.grown
			r.mu.Unlock()

			page, more, err := r.advance(ctx, &q)
			if !yield(page, err) || err != nil || (!follow && !more) {
				return
			}
			if !more {
				select {
				case <-grown:
				case <-over:
					follow = false
				case <-ctx.Done():
				}
			}
		}
	}
}

// advance reads a page, and moves the query past all that was searched, matching or not.
func (r *Recorder) advance(ctx context.Context, q *Query) (page []Record, more bool, err error) {
	end, err := r.store.End(ctx, q.Function)
	if err == nil && end < q.After { // the store has begun anew
		q.After = 0
	}
	if err == nil && q.Limit > 0 && end > q.After {
		page, err = r.store.Read(ctx, *q)
	}
	if len(page) > 0 {
		q.After = page[len(page)-1].Position
	}
	if more = !q.Last && len(page) == q.Limit; !more {
		q.After = max(q.After, end)
	}
	return page, more, err
}

// announce wakes those who follow a log.
func (r *Recorder) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.grown)
	r.grown = make(chan struct{})
}
