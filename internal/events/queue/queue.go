// Package queue keeps events and dead letters in NATS JetStream, which runs in this
// process unless the operator names a cluster.
//
// Only the leader reads it, so it needs none of JetStream's consumers: an event is read
// by its place in a stream, and stays there until it is removed. No lease can run out
// under a long call, and a new leader finds at once all that was left unfinished.
package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/limit"
)

// Options say where a queue is. With neither Dir nor Dial there is none.
type Options struct {
	// Dir is where the embedded server keeps its files.
	Dir string
	// Dial connects to a cluster.
	Dial func(options ...nats.Option) (*nats.Conn, error)
	// Name begins those of the streams and their subjects.
	Name string
	// Replicas is that of new streams: by default three in a cluster, and otherwise one.
	Replicas int
	Limits   limit.Set
	Log      *slog.Logger
}

// errNone is the error of a server that has nowhere to keep events.
var errNone = errors.New("this server has no durable queue: a replicated control needs a NATS cluster (the chart's value queue.url)")

// A Queue is opened by its first use, and must be closed.
type Queue struct {
	opts Options

	opening sync.Mutex
	streams *streams
	closed  bool

	// counting keeps writes out while the streams are counted.
	counting sync.RWMutex
	mu       sync.Mutex
	depths   map[event.Owner]int64
	size     int64            // of events and dead letters
	shares   map[string]int64 // the same, by function
}

// New returns a queue. It starts nothing.
func New(opts Options) *Queue { return &Queue{opts: opts, depths: map[event.Owner]int64{}} }

// CheckEnabled returns an error if the server has no queue.
func (q *Queue) CheckEnabled() error {
	if q.opts.Dir == "" && q.opts.Dial == nil {
		return errNone
	}
	return nil
}

// IsUnused reports whether the queue is known to be empty without being opened.
func (q *Queue) IsUnused() bool {
	_, err := os.Stat(q.opts.Dir)
	return q.opts.Dial == nil && errors.Is(err, os.ErrNotExist)
}

func (q *Queue) open(ctx context.Context) (*streams, error) {
	q.opening.Lock()
	defer q.opening.Unlock()
	if q.streams != nil && q.streams.broken.Load() {
		q.streams.close()
		q.streams = nil
	}
	switch {
	case q.streams != nil:
		return q.streams, nil
	case q.closed:
		return nil, errors.New("the server is shutting down")
	case q.CheckEnabled() != nil:
		return nil, errNone
	}
	s, err := openStreams(context.WithoutCancel(ctx), &q.opts)
	if err != nil {
		return nil, fmt.Errorf("open the queue: %w", err)
	}
	if err := errors.Join(q.count(ctx, s), q.countShares(ctx, s)); err != nil {
		s.close()
		return nil, err
	}
	q.streams = s
	return s, nil
}

// Close stops the embedded server, or leaves the cluster.
func (q *Queue) Close() {
	q.opening.Lock()
	defer q.opening.Unlock()
	if q.streams != nil {
		q.streams.close()
	}
	q.streams, q.closed = nil, true
}

// Usage is how full a queue is.
type Usage struct {
	Events, DeadLetters, Bytes int64
}

// Usage returns how many events, dead letters and bytes the streams hold.
func (q *Queue) Usage(ctx context.Context) (Usage, error) {
	s, err := q.open(ctx)
	if err != nil {
		return Usage{}, err
	}
	events, eventBytes, err := s.events.total(ctx)
	if err != nil {
		return Usage{}, err
	}
	letters, letterBytes, err := s.dead.total(ctx)
	return Usage{events, letters, eventBytes + letterBytes}, err
}
