// Package reconcile runs controllers: a loop over keys that retries with
// back-off, and a status write that is skipped when nothing changed.
package reconcile

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/stokefn/stoke/internal/resource/store"
)

// A Loop brings objects in line with what they ask for. No two workers have
// the same key at once, and a key that is added many times is handled once.
type Loop struct {
	queue workqueue.TypedRateLimitingInterface[store.Key]
	step  func(context.Context, store.Key) error
	log   *slog.Logger
}

// NewLoop returns a loop that calls step for each key that is added, and again
// with growing pauses while it fails. The loop must be run.
func NewLoop(log *slog.Logger, step func(context.Context, store.Key) error) *Loop {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[store.Key](100*time.Millisecond, 5*time.Minute)
	return &Loop{queue: workqueue.NewTypedRateLimitingQueue(backoff), step: step, log: log}
}

// Add asks for keys to be reconciled. It does not block.
func (l *Loop) Add(keys ...store.Key) { l.AddAfter(0, keys...) }

// AddAfter asks for keys to be reconciled after a pause, or sooner.
func (l *Loop) AddAfter(pause time.Duration, keys ...store.Key) {
	for _, key := range keys {
		l.queue.AddAfter(key, pause)
	}
}

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context, workers int) {
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { l.work(ctx) })
	}
	<-ctx.Done()
	l.queue.ShutDown()
	wg.Wait()
}

func (l *Loop) work(ctx context.Context) {
	for {
		key, closed := l.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if err := l.step(ctx, key); err == nil {
			l.queue.Forget(key)
		} else if ctx.Err() == nil {
			// A write that lost a race is routine: the next try sees who won.
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
				l.log.Warn("trying again", "object", key.String(), "error", err)
			}
			l.queue.AddRateLimited(key)
		}
		l.queue.Done(key)
	}
}
