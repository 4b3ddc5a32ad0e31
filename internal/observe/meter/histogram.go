package meter

import (
	"slices"
	"time"
)

// Bounds are the upper ends of a histogram's bins, from 100µs to 750s. One more bin has all beyond.
var Bounds = func() (bounds []time.Duration) {
	for unit := 10 * time.Microsecond; unit <= 10*time.Second; unit *= 10 {
		for _, n := range []time.Duration{10, 15, 20, 25, 35, 50, 75} {
			bounds = append(bounds, n*unit)
		}
	}
	return bounds
}()

// A Histogram counts durations. It has only the bins that are in use, which are few, in order.
type Histogram struct {
	Bins []Bin         `json:",omitempty"`
	Sum  time.Duration `json:",omitempty"`
}

// A Bin counts the durations up to one of the [Bounds], and above the one before.
type Bin struct {
	Index int
	Count int64
}

// Observe counts a duration.
func (h *Histogram) Observe(d time.Duration) {
	index, _ := slices.BinarySearch(Bounds, d)
	h.count(Bin{index, 1})
	h.Sum += d
}

// Add counts another's durations.
func (h *Histogram) Add(other Histogram) {
	for _, b := range other.Bins {
		h.count(b)
	}
	h.Sum += other.Sum
}

func (h *Histogram) count(b Bin) {
	if i, found := slices.BinarySearchFunc(h.Bins, b.Index, func(b Bin, index int) int { return b.Index - index }); found {
		h.Bins[i].Count += b.Count
	} else {
		h.Bins = slices.Insert(h.Bins, i, b)
	}
}

// Count is the number of durations.
func (h *Histogram) Count() (n int64) {
	for _, b := range h.Bins {
		n += b.Count
	}
	return n
}

// Within counts the durations up to one of the [Bounds].
func (h *Histogram) Within(bound time.Duration) (n int64) {
	for _, b := range h.Bins {
		if b.Index < len(Bounds) && Bounds[b.Index] <= bound {
			n += b.Count
		}
	}
	return n
}

// Percentile estimates one, as if each bin's durations were evenly spread. With none it is 0.
func (h *Histogram) Percentile(p float64) time.Duration {
	rank := p / 100 * float64(h.Count())
	for _, b := range h.Bins {
		if rank > float64(b.Count) {
			rank -= float64(b.Count)
			continue
		}
		var low time.Duration
		if b.Index > 0 {
			low = Bounds[min(b.Index, len(Bounds))-1]
		}
		return low + time.Duration(rank/float64(b.Count)*float64(Bounds[min(b.Index, len(Bounds)-1)]-low))
	}
	return 0
}
