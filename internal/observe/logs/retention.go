package logs

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// retentionCutoff returns the time before which lines have expired, or the zero time if lines do not expire.
// Readers never see an expired line, even if the store has not deleted it yet.
func (r *Recorder) retentionCutoff() time.Time {
	if r.Retention == 0 {
		return time.Time{}
	}
	return time.Now().Add(-r.Retention)
}

// trimPeriodically deletes lines that have expired or that exceed the size limit.
// It trims the store at once, and then at regular intervals until ctx ends.
func (r *Recorder) trimPeriodically(ctx context.Context) {
	interval := 10 * time.Minute
	if r.Retention > 0 {
		interval = min(interval, max(time.Second, r.Retention/10))
	}
	tick := time.Tick(interval)
	for ctx.Err() == nil {
		if err := r.store.Trim(ctx, r.retentionCutoff()); err != nil && ctx.Err() == nil {
			r.log.Warn("cannot delete old function output", "error", err)
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// Prune deletes the logs of functions that no longer exist.
func (r *Recorder) Prune(ctx context.Context, existing func() sets.Set[types.UID]) error {
	// List the logs before calling existing. In the other order, a function created between the two calls would lose its log.
	logged, err := r.store.Functions(ctx)
	if err != nil {
		return err
	}
	for function := range sets.New(logged...).Difference(existing()) {
		if err := r.store.Delete(ctx, function); err != nil {
			return err
		}
	}
	return nil
}
