package logs

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// oldest is the time of the oldest line that is kept. Readers see none before it, trimmed or not.
func (r *Recorder) oldest() time.Time {
	if r.Retention == 0 {
		return time.Time{}
	}
	return time.Now().Add(-r.Retention)
}

// trim has the store drop what is too old or too much, now and then until ctx ends.
func (r *Recorder) trim(ctx context.Context) {
	interval := 10 * time.Minute
	if r.Retention > 0 {
		interval = min(interval, max(time.Second, r.Retention/10))
	}
	for tick := time.Tick(interval); ctx.Err() == nil; {
		if err := r.store.Trim(ctx, r.oldest()); err != nil && ctx.Err() == nil {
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
	// In this order, a function that is created meanwhile keeps its log.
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
