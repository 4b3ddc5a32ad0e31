// Package reconcile has the parts that controllers share. [Loop] is a work queue that retries with back-off.
// [UpdateStatus] writes a status only if it has changed. [TargetsReady] checks the functions that a trigger calls.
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

// The pause before a failed key is reconciled again doubles from firstRetryPause to maxRetryPause.
const (
	firstRetryPause = 100 * time.Millisecond
	maxRetryPause   = 5 * time.Minute
)

// A Loop calls a controller's reconcile function for the key of each object that needs attention.
// It never reconciles the same key in two workers at once. A key that is added several times while it waits is reconciled once.
type Loop struct {
	queue     workqueue.TypedRateLimitingInterface[store.Key]
	reconcile func(context.Context, store.Key) error
	log       *slog.Logger
}

// NewLoop returns a loop that calls reconcile for each key that is added. If the call fails, the loop repeats it with growing pauses.
// The loop does nothing until [Loop.Run] is called.
func NewLoop(log *slog.Logger, reconcile func(context.Context, store.Key) error) *Loop {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[store.Key](firstRetryPause, maxRetryPause)
	return &Loop{queue: workqueue.NewTypedRateLimitingQueue(backoff), reconcile: reconcile, log: log}
}

// Add schedules keys to be reconciled as soon as possible. It does not block.
func (l *Loop) Add(keys ...store.Key) { l.AddAfter(0, keys...) }

// AddAfter schedules keys to be reconciled after a delay. A key that is already scheduled for an earlier time keeps that time.
func (l *Loop) AddAfter(delay time.Duration, keys ...store.Key) {
	for _, key := range keys {
		l.queue.AddAfter(key, delay)
	}
}

// Run reconciles keys in the given number of goroutines until ctx ends. It then waits for those goroutines to finish.
func (l *Loop) Run(ctx context.Context, workers int) {
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { l.runWorker(ctx) })
	}
	<-ctx.Done()
	l.queue.ShutDown()
	wg.Wait()
}

func (l *Loop) runWorker(ctx context.Context) {
	for {
		key, isShutDown := l.queue.Get()
		if isShutDown || ctx.Err() != nil {
			return
		}
		l.reconcileKey(ctx, key)
		l.queue.Done(key)
	}
}

// reconcileKey reconciles one key, and schedules a retry if that fails.
func (l *Loop) reconcileKey(ctx context.Context, key store.Key) {
	err := l.reconcile(ctx, key)
	if err == nil {
		l.queue.Forget(key) // This resets the key's back-off.
		return
	}
	if ctx.Err() != nil {
		return
	}
	if !isLostRace(err) {
		l.log.Warn("trying again", "object", key.String(), "error", err)
	}
	l.queue.AddRateLimited(key)
}

// isLostRace reports whether a write failed because another writer changed, deleted or created the object first.
// That is routine and needs no warning, because the retry reads the other writer's change.
func isLostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}
