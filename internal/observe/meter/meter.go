// Package meter counts function calls in the process that dispatches them, and sends the counts on in batches.
// Each combination of route and version has a separate lock, so calls do not contend on a global lock.
package meter

import (
	"context"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/resource/store"
)

// Interval is how often [Meter.Run] sends a batch of counts.
const Interval = 500 * time.Millisecond

// A Key identifies a group of calls that are counted together.
type Key struct {
	Function store.Key
	// Version is the version that the call was resolved to. It is empty if no version was found.
	Version string
	// Pin is the version or alias that the call asked for by name, if any.
	Pin   string
	Route string
}

// Counts holds the statuses and the timings of a group of calls.
type Counts struct {
	// Classes counts the calls by the first digit of their HTTP status. For example, Classes[5] counts 5xx responses.
	Classes [6]int64
	// Latency holds the time until the response to each call began.
	Latency Histogram
	// Wait holds the time that calls spent queued for a slot. It omits calls that did not wait.
	Wait Histogram
}

// Add merges other into c.
func (c *Counts) Add(other *Counts) {
	for class, n := range other.Classes {
		c.Classes[class] += n
	}
	c.Latency.Add(other.Latency)
	c.Wait.Add(other.Wait)
}

// Requests returns the total number of calls.
func (c *Counts) Requests() int64 { return c.Latency.Count() }

// Errors returns the number of calls that had a 5xx status.
func (c *Counts) Errors() int64 { return c.Classes[5] }

// KeyedCounts is one element of a batch. It holds the counts for one key since the previous batch.
type KeyedCounts struct {
	Key
	Counts
}

// A Meter accumulates the counts of calls, and [Meter.Run] sends them. The zero Meter is ready to use.
type Meter struct {
	counters sync.Map // maps each Key to a *counter
}

// A counter accumulates the counts for one key until the next batch.
type counter struct {
	sync.Mutex
	Counts
	closed bool // set when drain takes the counts; later calls must use a new counter
}

// Record counts one call.
func (m *Meter) Record(key Key, status int, latency, wait time.Duration) {
	counter := m.lockCounter(key)
	defer counter.Unlock()
	counter.Classes[min(status/100, 5)]++
	counter.Latency.Observe(latency)
	if wait > 0 {
		counter.Wait.Observe(wait)
	}
}

// lockCounter returns the current counter for a key, and creates it if necessary. The caller must unlock the counter.
func (m *Meter) lockCounter(key Key) *counter {
	for {
		value, ok := m.counters.Load(key)
		if !ok {
			value, _ = m.counters.LoadOrStore(key, new(counter))
		}
		counter := value.(*counter)
		counter.Lock()
		if !counter.closed {
			return counter
		}
		counter.Unlock()
	}
}

// Run calls send with a batch of new counts every [Interval], and one last time when ctx ends.
// If send returns an error, the counts are kept and included in the next batch.
func (m *Meter) Run(ctx context.Context, send func([]KeyedCounts) error) {
	tick := time.Tick(Interval)
	for ctx.Err() == nil {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		batch := m.drain()
		if len(batch) == 0 {
			continue
		}
		if err := send(batch); err != nil {
			m.restore(batch)
		}
	}
}

// drain removes every counter from the meter, and returns the counts.
func (m *Meter) drain() (batch []KeyedCounts) {
	m.counters.Range(func(key, value any) bool {
		counter := value.(*counter)
		counter.Lock()
		defer counter.Unlock()
		m.counters.Delete(key)
		counter.closed = true
		batch = append(batch, KeyedCounts{Key: key.(Key), Counts: counter.Counts})
		return true
	})
	return batch
}

// restore adds the counts of an unsent batch back to the meter.
func (m *Meter) restore(batch []KeyedCounts) {
	for _, unsent := range batch {
		counter := m.lockCounter(unsent.Key)
		counter.Add(&unsent.Counts)
		counter.Unlock()
	}
}
