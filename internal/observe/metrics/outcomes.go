package metrics

import (
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/store"
)

// An OutcomeCounter counts the calls to one function that match a filter, from the counter's creation until it is closed.
type OutcomeCounter struct {
	aggregator *Aggregator
	function   store.Key
	matches    func(meter.Key) bool
	outcomes   Outcomes // guarded by aggregator.mu
}

// Outcomes holds the number of calls in a group, and how many of the calls failed.
type Outcomes struct {
	Requests   int64 // all calls
	Rejections int64 // the calls with a 4xx status
	Errors     int64 // the calls with a 5xx status
}

func (o *Outcomes) add(counts *meter.Counts) {
	o.Requests += counts.Requests()
	o.Rejections += counts.Classes[4]
	o.Errors += counts.Errors()
}

// CountOutcomes starts counting the calls to a function for which matches returns true. The caller must close the counter.
func (a *Aggregator) CountOutcomes(function store.Key, matches func(meter.Key) bool) *OutcomeCounter {
	counter := &OutcomeCounter{aggregator: a, function: function, matches: matches}
	a.update(function, func(metrics *functionMetrics) { metrics.counters[counter] = true })
	return counter
}

// Outcomes returns the counts so far. All counts are zero while the function does not exist.
func (c *OutcomeCounter) Outcomes() (outcomes Outcomes) {
	c.aggregator.update(c.function, func(metrics *functionMetrics) {
		// Register the counter again, in case the function was created or re-created after the counter was.
		metrics.counters[c] = true
		outcomes = c.outcomes
	})
	return outcomes
}

// Close stops the counter from counting further calls.
func (c *OutcomeCounter) Close() {
	c.aggregator.update(c.function, func(metrics *functionMetrics) { delete(metrics.counters, c) })
}
