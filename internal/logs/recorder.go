package logs

import (
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	pageSize   = 1000
)

// A Recorder carries output to a store in batches, and serves it to readers.
type Recorder struct {
	store  Store
	limits limit.Set
	log    *slog.Logger
	wake   chan struct{}

	flushing sync.Mutex // keeps batches in order, and guards cursors
	cursors  map[source]time.Time

	mu         sync.Mutex
	pending    []Record
	size       int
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
	for ctx.Err() == nil {
		select {
		case <-r.wake:
			time.Sleep(batchPause)
		case <-ctx.Done():
		}
		r.flush(ctx)
	}
	r.flush(ctx)
}

// Note adds the platform's own words about an instance to its function's log.
func (r *Recorder) Note(version *v1.FunctionVersion, instance, message string) {
	r.add(version, instance, v1.StreamPlatform, message)
}

// add queues a line, unless too much is waiting.
func (r *Recorder) add(version *v1.FunctionVersion, instance, stream, message string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size > maxPending+noteReserve || (r.size > maxPending && stream != v1.StreamPlatform) {
		return false
	}
	r.size += cost(len(message))
	r.pending = append(r.pending, Record{
		Function: version.Spec.FunctionUID,
		LogEntry: v1.LogEntry{Time: time.Now(), Version: version.Name, Instance: instance, Stream: stream, Message: message},
	})
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return true
}

func (r *Recorder) flush(ctx context.Context) {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	r.mu.Lock()
	batch := r.pending
	r.pending, r.size = nil, 0
	r.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	if err := r.store.Append(context.WithoutCancel(ctx), batch); err != nil {
		r.log.Error("cannot store function output", "lines", len(batch), "error", err)
	}
	r.announce()
}

// announce wakes those who follow a log.
func (r *Recorder) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.grown)
	r.grown = make(chan struct{})
}

// Tail yields the last q.Limit records, and with follow those that come after
// them until ctx ends. It yields them in pages, the first of which may be empty.
func (r *Recorder) Tail(ctx context.Context, q Query, follow bool) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		r.flush(ctx)
		skip := q.Limit == 0 // only the position of the last record is wanted
		q.Limit, q.Last = max(q.Limit, 1), true
		for ctx.Err() == nil {
			r.mu.Lock()
			grown := r.grown
			r.mu.Unlock()

			page, err := r.store.Read(ctx, q)
			if len(page) > 0 {
				q.After = page[len(page)-1].Position
			}
			if skip {
				page, skip = nil, false
			}
			if !yield(page, err) || err != nil || !follow {
				return
			}
			q.Limit, q.Last = pageSize, false
			if len(page) < pageSize {
				select {
				case <-grown:
				case <-ctx.Done():
				}
			}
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
