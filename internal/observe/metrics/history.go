package metrics

import (
	"cmp"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/store"
)

// MaxWindow is how far back a function's history goes.
const MaxWindow = 24 * time.Hour

// tiers lists the resolutions at which history is kept, finest first.
// Each tier divides time into periods of length step, and keeps each period for span.
var tiers = [...]struct{ step, span time.Duration }{
	{step: 10 * time.Second, span: 15 * time.Minute},
	{step: time.Minute, span: 2 * time.Hour},
	{step: 15 * time.Minute, span: MaxWindow},
}

// A history holds one list of periods for each tier, oldest first. A period with no activity is left out.
type history [len(tiers)][]period

// A period summarizes a function's activity during one step of time.
type period struct {
	start                       int64 // in Unix seconds
	errors, coldStarts, wakeUps int64
	instances                   int // the highest number of instances seen in the period
	latency                     meter.Histogram
}

func (p *period) add(other period) {
	p.errors += other.errors
	p.coldStarts += other.coldStarts
	p.wakeUps += other.wakeUps
	p.instances = max(p.instances, other.instances)
	p.latency.Add(other.latency)
}

func (p *period) sample() v1.Sample {
	return v1.Sample{
		Time:       time.Unix(p.start, 0).UTC(),
		Requests:   p.latency.Count(),
		Errors:     p.errors,
		ColdStarts: p.coldStarts,
		WakeUps:    p.wakeUps,
		Instances:  p.instances,
		P50:        p.latency.Percentile(50).Seconds(),
		P95:        p.latency.Percentile(95).Seconds(),
		P99:        p.latency.Percentile(99).Seconds(),
	}
}

// addToPeriod adds activity to the period that contains the time at, and appends that period if it is new.
// If the clock has gone backward, the activity is added to the newest period.
func addToPeriod(periods []period, at time.Time, step time.Duration, activity period) []period {
	if start := at.Truncate(step).Unix(); len(periods) == 0 || periods[len(periods)-1].start < start {
		periods = append(periods, period{start: start})
	}
	periods[len(periods)-1].add(activity)
	return periods
}

// add records activity in every tier, and discards the periods that have expired.
func (h *history) add(now time.Time, activity period) {
	for i, tier := range tiers {
		unexpired := periodsSince(h[i], now.Add(-tier.span-tier.step))
		h[i] = addToPeriod(unexpired, now, tier.step, activity)
	}
}

// periodsSince returns the periods that start at or after t.
func periodsSince(periods []period, t time.Time) []period {
	first, _ := slices.BinarySearchFunc(periods, t.Unix(), func(p period, start int64) int { return cmp.Compare(p.start, start) })
	return periods[first:]
}

// stats summarizes the window of time that ends now, with one sample for each step that had activity.
// It uses the finest tier that covers the window, and rounds step up to a multiple of that tier's step.
// The window is extended backward to the start of a step.
func (h *history) stats(now time.Time, window, step time.Duration) v1.Stats {
	tier := 0
	for window > tiers[tier].span {
		tier++
	}
	tierStep := tiers[tier].step
	step = max(tierStep, (step + tierStep - 1).Truncate(tierStep))
	from := now.Add(-window).Truncate(step)

	total := period{start: from.Unix()}
	var steps []period
	for _, p := range periodsSince(h[tier], from) {
		total.add(p)
		steps = addToPeriod(steps, time.Unix(p.start, 0), step, p)
	}
	samples := make([]v1.Sample, len(steps))
	for i := range steps {
		samples[i] = steps[i].sample()
	}
	return v1.Stats{Total: total.sample(), StepSeconds: int(step.Seconds()), Samples: samples}
}

// Stats returns statistics for each function that matches filter and was in use during the window or is suspended, sorted by namespace and name.
// An empty namespace or name in filter matches any value. The window ends now, and must not exceed [MaxWindow].
func (a *Aggregator) Stats(filter store.Key, window, step time.Duration) (all []v1.Stats) {
	now := time.Now()
	instances, suspended := a.countInstances(filter.Namespace)
	for fn := range a.View.Functions.All() {
		key := store.KeyOf(fn)
		matchesNamespace := filter.Namespace == "" || filter.Namespace == key.Namespace
		matchesName := filter.Name == "" || filter.Name == key.Name
		if !matchesNamespace || !matchesName {
			continue
		}
		if instances[key]+suspended[key] == 0 && !a.hasMetrics(key) {
			continue
		}
		a.update(key, func(metrics *functionMetrics) {
			if instances[key] > 0 {
				metrics.history.add(now, period{instances: instances[key]})
			}
			stats := metrics.history.stats(now, window, step)
			if len(stats.Samples) == 0 && suspended[key] == 0 {
				return
			}
			stats.Namespace = key.Namespace
			stats.Function = key.Name
			stats.Total.Instances = instances[key]
			stats.Suspended = suspended[key]
			all = append(all, stats)
		})
	}
	slices.SortFunc(all, func(x, y v1.Stats) int {
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Function, y.Function))
	})
	return all
}

func (a *Aggregator) hasMetrics(function store.Key) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.functions[function] != nil
}
