package metrics

import (
	"cmp"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/store"
)

// LongestWindow is how far back history goes.
const LongestWindow = 24 * time.Hour

// tiers are the steps in which history is kept, and for how long.
var tiers = [...]struct{ step, span time.Duration }{
	{10 * time.Second, 15 * time.Minute}, {time.Minute, 2 * time.Hour}, {15 * time.Minute, LongestWindow},
}

// A history has, for each tier, the periods in which anything happened.
type history [len(tiers)][]period

type period struct {
	start              int64 // in Unix seconds
	errors, coldStarts int64
	instances          int
	latency            meter.Histogram
}

func (p *period) add(other period) {
	p.errors, p.coldStarts, p.instances = p.errors+other.errors, p.coldStarts+other.coldStarts, max(p.instances, other.instances)
	p.latency.Add(other.latency)
}

func (p *period) sample() v1.Sample {
	return v1.Sample{
		Time: time.Unix(p.start, 0).UTC(), Requests: p.latency.Count(), Errors: p.errors, ColdStarts: p.coldStarts, Instances: p.instances,
		P50: p.latency.Percentile(50).Seconds(), P95: p.latency.Percentile(95).Seconds(), P99: p.latency.Percentile(99).Seconds(),
	}
}

// extend adds to the period that a time falls in, or to the last if the clock has gone back.
func extend(periods []period, at time.Time, step time.Duration, more period) []period {
	if start := at.Truncate(step).Unix(); len(periods) == 0 || periods[len(periods)-1].start < start {
		periods = append(periods, period{start: start})
	}
	periods[len(periods)-1].add(more)
	return periods
}

func (h *history) add(now time.Time, more period) {
	for i, tier := range tiers {
		h[i] = extend(since(h[i], now.Add(-tier.span-tier.step)), now, tier.step, more)
	}
}

func since(periods []period, t time.Time) []period {
	first, _ := slices.BinarySearchFunc(periods, t.Unix(), func(p period, start int64) int { return cmp.Compare(p.start, start) })
	return periods[first:]
}

// stats reports on a window, in steps of at least a length. It is rounded out to whole steps.
func (h *history) stats(now time.Time, window, step time.Duration) (s v1.Stats) {
	tier := 0
	for window > tiers[tier].span {
		tier++
	}
	finest := tiers[tier].step
	step = max(finest, (step + finest - 1).Truncate(finest))
	from := now.Add(-window).Truncate(step)
	total, steps := period{start: from.Unix()}, []period(nil)
	for _, p := range since(h[tier], from) {
		total.add(p)
		steps = extend(steps, time.Unix(p.start, 0), step, p)
	}
	s.Total, s.StepSeconds, s.Samples = total.sample(), int(step.Seconds()), make([]v1.Sample, len(steps))
	for i := range steps {
		s.Samples[i] = steps[i].sample()
	}
	return s
}

// Stats reports on the functions that were in use within a window, of up to [LongestWindow]. An empty part of the key selects all.
func (l *Ledger) Stats(of store.Key, window, step time.Duration) (all []v1.Stats) {
	now, instances := time.Now(), l.census(of.Namespace)
	for fn := range l.View.Functions.All() {
		key := store.KeyOf(fn)
		if cmp.Or(of.Namespace, key.Namespace) != key.Namespace || cmp.Or(of.Name, key.Name) != key.Name || (instances[key] == 0 && !l.has(key)) {
			continue
		}
		l.post(key, func(a *account) {
			if instances[key] > 0 {
				a.history.add(now, period{instances: instances[key]})
			}
			if s := a.history.stats(now, window, step); len(s.Samples) > 0 {
				s.Namespace, s.Function, s.Total.Instances = key.Namespace, key.Name, instances[key]
				all = append(all, s)
			}
		})
	}
	slices.SortFunc(all, func(a, b v1.Stats) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Function, b.Function))
	})
	return all
}

func (l *Ledger) has(function store.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts[function] != nil
}
