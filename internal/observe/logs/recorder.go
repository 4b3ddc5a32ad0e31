package logs

import (
	"cmp"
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
	// maxPending bounds the bytes that wait for the store.
	maxPending = 16 << 20
	// noteReserve is further room for notes, which say what found no room.
	noteReserve = 4 << 20
	// batchPause lets lines gather, so that a busy function costs few commits.
	batchPause = 10 * time.Millisecond
	retryPause = time.Second
)

// A Recorder carries output to a store in batches, and serves it to readers.
// Its fields are optional, and are set before it is used.
type Recorder struct {
	// Retention is how long lines are kept.
	Retention time.Duration
	// OnLine is given each line that is kept, notes too, from any goroutine. It must not block.
	OnLine func(version *v1.FunctionVersion, entry v1.LogEntry)

	store  Store
	limits limit.Set
	log    *slog.Logger
	wake   chan struct{}

	flushing sync.Mutex // keeps batches in order, and guards cursors
	cursors  map[source]time.Time
	// undelivered is why the last collected lines were not stored.
	undelivered atomic.Pointer[error]

	mu         sync.Mutex
	pending    []Record // until the store has them
	size       int
	failed     error         // why the last batch was not stored
	grown      chan struct{} // closed and replaced after each batch
	allowances map[types.UID]*allowance
}

// NewRecorder returns a recorder, which must be run.
func NewRecorder(store Store, limits limit.Set, log *slog.Logger) *Recorder {
	return &Recorder{
		store:      store,
		limits:     limits,
		log:        log,
		wake:       make(chan struct{}, 1),
		grown:      make(chan struct{}),
		cursors:    map[source]time.Time{},
		allowances: map[types.UID]*allowance{},
	}
}

// Run stores what is recorded until ctx ends, and then what remains.
func (r *Recorder) Run(ctx context.Context) {
	var trimming sync.WaitGroup
	trimming.Go(func() { r.trim(ctx) })
	defer trimming.Wait()
	for ctx.Err() == nil {
		wake, retry := r.wake, (<-chan time.Time)(nil)
		if r.failure() != nil {
			wake, retry = nil, time.After(retryPause)
		}
		select {
		case <-wake:
			time.Sleep(batchPause)
		case <-retry:
		case <-ctx.Done():
			continue
		}
		r.flush(ctx)
	}
	r.flush(ctx)
}

// Note adds the platform's own words about an instance to its function's log.
func (r *Recorder) Note(version *v1.FunctionVersion, instance, message string) {
	r.add(version, v1.LogEntry{Instance: instance, Stream: v1.StreamPlatform, Message: message})
}

// NoteRequest adds its words about a request.
func (r *Recorder) NoteRequest(version *v1.FunctionVersion, requestID, message string) {
	r.add(version, v1.LogEntry{RequestID: requestID, Stream: v1.StreamPlatform, Message: message})
}

// add queues a line, unless too much is waiting.
func (r *Recorder) add(version *v1.FunctionVersion, entry v1.LogEntry) bool {
	r.mu.Lock()
	if r.size > maxPending+noteReserve || (r.size > maxPending && entry.Stream != v1.StreamPlatform) {
		r.mu.Unlock()
		return false
	}
	entry.Time, entry.Version = time.Now(), version.Name
	r.size += weight(&entry)
	r.pending = append(r.pending, Record{Function: version.Spec.FunctionUID, LogEntry: entry})
	r.mu.Unlock()
	r.rouse()
	if r.OnLine != nil {
		r.OnLine(version, entry)
	}
	return true
}

// weight is about the memory that a line takes while it waits.
func weight(entry *v1.LogEntry) int { return len(entry.Message) + len(entry.RequestID) + 128 }

func (r *Recorder) rouse() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// flush stores what is pending, or leaves it for another try.
func (r *Recorder) flush(ctx context.Context) {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	r.mu.Lock()
	batch, size := r.pending, r.size
	r.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	err := r.append(ctx, batch)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.pending, r.size = slices.Concat(r.pending[len(batch):]), r.size-size
	} else if r.failed == nil {
		r.log.Error("cannot store function output; trying again", "error", err)
		r.rouse() // if it was a reader that flushed
	}
	r.failed = err
}

// append stores records, and returns an error only if they should be offered again.
func (r *Recorder) append(ctx context.Context, records []Record) error {
	err := r.store.Append(context.WithoutCancel(ctx), records)
	if errors.Is(err, ErrRefused) {
		r.log.Error("cannot store function output", "error", err)
	} else if err != nil {
		return err
	}
	r.announce()
	return nil
}

func (r *Recorder) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

// Check says why lines cannot be stored or read, if they cannot.
func (r *Recorder) Check(ctx context.Context) error {
	r.mu.Lock()
	failed, waiting := r.failed, len(r.pending)
	r.mu.Unlock()
	if failed != nil {
		return fmt.Errorf("%d lines wait to be stored: %w", waiting, failed)
	}
	_, err := r.store.Read(ctx, Query{Function: "none", Limit: 1})
	if refused := r.undelivered.Load(); refused != nil {
		return cmp.Or(err, *refused)
	}
	return err
}
