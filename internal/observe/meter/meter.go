// Package meter counts calls where they are dispatched, and hands the counts on in batches.
// A call takes no lock but that of its own route and version.
package meter

import (
	"context"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/resource/store"
)

// Interval is how often counts are handed on.
const Interval = 500 * time.Millisecond

// A Key is what calls are told apart by.
type Key struct {
	Function store.Key
	// Version was called, if one was found. Pin is the version or alias that was asked for.
	Version, Pin string
	Route        string
}

// Counts are those of some calls.
type Counts struct {
	// Classes counts them by the first digit of their status.
	Classes [6]int64
	// Latency is the time until each answer began, and Wait that in the queue, for those that had any.
	Latency, Wait Histogram
}

// Add counts more calls.
func (c *Counts) Add(other *Counts) {
	for class, n := range other.Classes {
		c.Classes[class] += n
	}
	c.Latency.Add(other.Latency)
	c.Wait.Add(other.Wait)
}

// Requests counts them all.
func (c *Counts) Requests() int64 { return c.Latency.Count() }

// Errors counts those that got a 5xx.
func (c *Counts) Errors() int64 { return c.Classes[5] }

// A Tally is the calls of one key since the last batch.
type Tally struct {
	Key
	Counts
}

// A Meter is ready to use as it is, and must be run.
type Meter struct {
	open sync.Map // Key to *openTally
}

type openTally struct {
	sync.Mutex
	Counts
	closed bool
}

// Record counts a call.
func (m *Meter) Record(key Key, status int, latency, wait time.Duration) {
	t := m.lock(key)
	defer t.Unlock()
	t.Classes[min(status/100, 5)]++
	if t.Latency.Observe(latency); wait > 0 {
		t.Wait.Observe(wait)
	}
}

func (m *Meter) lock(key Key) *openTally {
	for {
		found, ok := m.open.Load(key)
		if !ok {
			found, _ = m.open.LoadOrStore(key, new(openTally))
		}
		t := found.(*openTally)
		if t.Lock(); !t.closed {
			return t
		}
		t.Unlock()
	}
}

// Run hands batches to send until ctx ends, and then the last. One that fails goes into the next.
func (m *Meter) Run(ctx context.Context, send func([]Tally) error) {
	for tick := time.Tick(Interval); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		if batch := m.drain(); len(batch) > 0 && send(batch) != nil {
			for _, unsent := range batch {
				t := m.lock(unsent.Key)
				t.Add(&unsent.Counts)
				t.Unlock()
			}
		}
	}
}

func (m *Meter) drain() (batch []Tally) {
	m.open.Range(func(key, found any) bool {
		t := found.(*openTally)
		t.Lock()
		defer t.Unlock()
		m.open.Delete(key)
		t.closed, batch = true, append(batch, Tally{key.(Key), t.Counts})
		return true
	})
	return batch
}
