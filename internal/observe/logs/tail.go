package logs

import (
	"context"
	"iter"
	"time"
)

const (
	// pageSize is the maximum number of records in each page after the first.
	pageSize = 1000
	// lateLineGrace is how long Tail keeps following a log after the query's Until time.
	// Lines that were printed just before that time may not have reached the store yet.
	lateLineGrace = 2 * time.Second
)

// Tail yields the newest query.Limit matching records as one page, which may be empty.
// If follow is true, it then yields pages of new records until ctx ends or query.Until has passed.
func (r *Recorder) Tail(ctx context.Context, query Query, follow bool) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		if r.lastFlushError() == nil {
			r.flush(ctx)
		}
		if cutoff := r.retentionCutoff(); query.Since.Before(cutoff) {
			query.Since = cutoff
		}
		var deadline <-chan time.Time
		if !query.Until.IsZero() {
			deadline = time.After(time.Until(query.Until.Add(lateLineGrace)))
		}
		query.Last = true
		for ctx.Err() == nil {
			// Take the channel before reading, so that a batch stored during the read is not missed.
			r.mu.Lock()
			appended := r.appended
			r.mu.Unlock()

			page, hasMore, err := r.readPage(ctx, &query)
			if !yield(page, err) || err != nil {
				return
			}
			query.Limit = pageSize
			query.Last = false
			if hasMore {
				continue
			}
			if !follow {
				return
			}
			select {
			case <-appended:
			case <-deadline:
				follow = false
			case <-ctx.Done():
			}
		}
	}
}

// readPage reads one page of records, and reports whether another page may be ready.
// It advances query.After past every record that was searched, so that records that did not match are not searched again.
func (r *Recorder) readPage(ctx context.Context, query *Query) (page []Record, hasMore bool, err error) {
	end, err := r.store.End(ctx, query.Function)
	if err != nil {
		return nil, false, err
	}
	if end < query.After {
		// Positions have started again from zero, as they do when a damaged database is replaced.
		query.After = 0
	}
	if query.Limit > 0 && end > query.After {
		page, err = r.store.Read(ctx, *query)
	}
	if len(page) > 0 {
		query.After = page[len(page)-1].Position
	}
	hasMore = !query.Last && len(page) == query.Limit
	if !hasMore {
		query.After = max(query.After, end)
	}
	return page, hasMore, err
}

// notifyFollowers wakes every call of [Recorder.Tail] that is waiting for new records.
func (r *Recorder) notifyFollowers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.appended)
	r.appended = make(chan struct{})
}
