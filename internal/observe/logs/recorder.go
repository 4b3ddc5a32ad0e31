package logs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
)

const (
	// maxPendingBytes limits the memory used by lines that are queued for the store.
	maxPendingBytes = 16 << 20
	// platformReserveBytes is extra queue space that only Stoke's own messages may use.
	// It lets a message about dropped lines be queued when the queue is full of function output.
	platformReserveBytes = 4 << 20
	// batchDelay is how long the recorder waits for more lines before it writes, so that a busy function causes few commits.
	batchDelay = 10 * time.Millisecond
	// retryInterval is how long the recorder waits before it retries a failed write.
	retryInterval = time.Second
)

// A Recorder queues lines of output, writes them to a [Store] in batches, and serves them to readers.
// Its exported fields are optional. Set them before the recorder is used.
type Recorder struct {
	// Retention is how long lines are kept. Zero means that lines do not expire.
	Retention time.Duration
	// OnLine is called for each line that the recorder accepts, including Stoke's own messages.
	// It may be called from any goroutine, and must not block.
	OnLine func(version *v1.FunctionVersion, entry v1.LogEntry)

	store  Store
	limits limit.Set
	log    *slog.Logger
	wake   chan struct{}

	storeMu sync.Mutex // serializes writes to the store so that batches stay in order, and guards cursors
	cursors map[streamKey]time.Time
	// collectErr holds the error of the last write by StoreCollected, or nil if that write succeeded.
	collectErr atomic.Pointer[error]

	mu           sync.Mutex
	pending      []Record // a record stays in this queue until it has been written to the store
	pendingBytes int
	flushErr     error         // the error of the last flush, or nil if that flush succeeded
	appended     chan struct{} // closed and replaced after each stored batch, to wake readers that follow a log
	limiters     map[types.UID]*sharedLimiter
}

// NewRecorder returns a recorder that writes to store. The caller must call [Recorder.Run].
func NewRecorder(store Store, limits limit.Set, log *slog.Logger) *Recorder {
	return &Recorder{
		store:    store,
		limits:   limits,
		log:      log,
		wake:     make(chan struct{}, 1),
		appended: make(chan struct{}),
		cursors:  map[streamKey]time.Time{},
		limiters: map[types.UID]*sharedLimiter{},
	}
}

// Run writes queued lines to the store, and periodically deletes old lines.
// When ctx ends, it makes one last attempt to write the queue and then returns.
func (r *Recorder) Run(ctx context.Context) {
	var trimming sync.WaitGroup
	trimming.Go(func() { r.trimPeriodically(ctx) })
	defer trimming.Wait()
	for ctx.Err() == nil {
		wake := r.wake
		var retry <-chan time.Time
		if r.lastFlushError() != nil {
			// While the store is failing, only the retry timer starts a write. New lines do not.
			wake = nil
			retry = time.After(retryInterval)
		}
		select {
		case <-wake:
			time.Sleep(batchDelay)
		case <-retry:
		case <-ctx.Done():
			continue
		}
		r.flush(ctx)
	}
	r.flush(ctx)
}

// LogPlatform adds a message from Stoke itself, about an instance, to the function's log.
func (r *Recorder) LogPlatform(version *v1.FunctionVersion, instance, message string) {
	r.enqueue(version, v1.LogEntry{Instance: instance, Stream: v1.StreamPlatform, Message: message})
}

// LogPlatformForRequest adds a message from Stoke itself, about a request, to the function's log.
func (r *Recorder) LogPlatformForRequest(version *v1.FunctionVersion, requestID, message string) {
	r.enqueue(version, v1.LogEntry{RequestID: requestID, Stream: v1.StreamPlatform, Message: message})
}

// enqueue adds a line to the queue for the store. If the queue is full, it drops the line and returns false.
func (r *Recorder) enqueue(version *v1.FunctionVersion, entry v1.LogEntry) bool {
	capacity := maxPendingBytes
	if entry.Stream == v1.StreamPlatform {
		capacity += platformReserveBytes
	}
	r.mu.Lock()
	if r.pendingBytes > capacity {
		r.mu.Unlock()
		return false
	}
	entry.Time = time.Now()
	entry.Version = version.Name
	r.pendingBytes += pendingSize(&entry)
	r.pending = append(r.pending, Record{Function: version.Spec.FunctionUID, LogEntry: entry})
	r.mu.Unlock()
	r.notify()
	if r.OnLine != nil {
		r.OnLine(version, entry)
	}
	return true
}

// pendingSize estimates the memory that a line uses while it is queued.
func pendingSize(entry *v1.LogEntry) int { return len(entry.Message) + len(entry.RequestID) + 128 }

// notify wakes [Recorder.Run]. It never blocks.
func (r *Recorder) notify() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// flush writes the queued lines to the store. If the write fails, the lines stay queued for a retry.
func (r *Recorder) flush(ctx context.Context) {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	r.mu.Lock()
	batch := r.pending
	batchBytes := r.pendingBytes
	r.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	err := r.storeRecords(ctx, batch)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		// Copy the lines that arrived during the write, so that the memory of the stored batch can be freed.
		r.pending = slices.Concat(r.pending[len(batch):])
		r.pendingBytes -= batchBytes
	} else if r.flushErr == nil {
		r.log.Error("cannot store function output; trying again", "error", err)
		// Tail also calls flush. In that case Run must be woken to start its retry timer.
		r.notify()
	}
	r.flushErr = err
}

// storeRecords appends records to the store, and wakes the readers that follow a log.
// It returns an error only if the write should be retried. A permanent error is logged, and the refused records are lost.
func (r *Recorder) storeRecords(ctx context.Context, records []Record) error {
	err := r.store.Append(context.WithoutCancel(ctx), records)
	if errors.Is(err, ErrRefused) {
		r.log.Error("cannot store function output", "error", err)
	} else if err != nil {
		return err
	}
	r.notifyFollowers()
	return nil
}

func (r *Recorder) lastFlushError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.flushErr
}

// Check is a health check. It returns an error if the last write to the store failed, or if a test read fails.
func (r *Recorder) Check(ctx context.Context) error {
	r.mu.Lock()
	flushErr := r.flushErr
	waiting := len(r.pending)
	r.mu.Unlock()
	if flushErr != nil {
		return fmt.Errorf("%d lines wait to be stored: %w", waiting, flushErr)
	}
	if _, err := r.store.Read(ctx, Query{Function: "none", Limit: 1}); err != nil {
		return err
	}
	if collectErr := r.collectErr.Load(); collectErr != nil {
		return *collectErr
	}
	return nil
}
