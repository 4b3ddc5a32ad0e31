package meter

import (
	"slices"
	"time"
)

// Bounds lists the inclusive upper bounds of a histogram's bins, from 100µs to 750s.
// One extra bin, with index len(Bounds), counts all longer durations.
var Bounds = func() (bounds []time.Duration) {
	for unit := 10 * time.Microsecond; unit <= 10*time.Second; unit *= 10 {
		for _, n := range []time.Duration{10, 15, 20, 25, 35, 50, 75} {
			bounds = append(bounds, n*unit)
		}
	}
	return bounds
}()

// A Histogram counts durations in bins. It is sparse: Bins holds only the non-empty bins,
// which are usually few, sorted by index.
type Histogram struct {
	Bins []Bin         `json:",omitempty"`
	Sum  time.Duration `json:",omitempty"`
}

// A Bin counts the durations that are above Bounds[Index-1] and at most Bounds[Index].
type Bin struct {
	Index int
	Count int64
}

// Observe adds one duration to the histogram.
func (h *Histogram) Observe(d time.Duration) {
	index, _ := slices.BinarySearch(Bounds, d)
	h.addBin(Bin{Index: index, Count: 1})
	h.Sum += d
}

// Add merges another histogram into h.
func (h *Histogram) Add(other Histogram) {
	for _, bin := range other.Bins {
		h.addBin(bin)
	}
	h.Sum += other.Sum
}

func (h *Histogram) addBin(bin Bin) {
	i, found := slices.BinarySearchFunc(h.Bins, bin.Index, func(bin Bin, index int) int { return bin.Index - index })
	if found {
		h.Bins[i].Count += bin.Count
		return
	}
	h.Bins = slices.Insert(h.Bins, i, bin)
}

// Count returns the number of durations in the histogram.
func (h *Histogram) Count() (n int64) {
	for _, bin := range h.Bins {
		n += bin.Count
	}
	return n
}

// Within returns the number of durations that are at most bound. The result is exact only if bound is in [Bounds].
func (h *Histogram) Within(bound time.Duration) (n int64) {
	for _, bin := range h.Bins {
		if bin.Index < len(Bounds) && Bounds[bin.Index] <= bound {
			n += bin.Count
		}
	}
	return n
}

// Percentile estimates the p'th percentile, for p from 0 to 100. It assumes that durations are
// spread evenly within each bin. It returns 0 for an empty histogram.
func (h *Histogram) Percentile(p float64) time.Duration {
	rank := p / 100 * float64(h.Count())
	for _, bin := range h.Bins {
		if rank > float64(bin.Count) {
			rank -= float64(bin.Count)
			continue
		}
		// The extra bin for very long durations has no upper bound, so both low and high are the last bound.
		var low time.Duration
		if bin.Index > 0 {
			low = Bounds[min(bin.Index, len(Bounds))-1]
		}
		high := Bounds[min(bin.Index, len(Bounds)-1)]
		fraction := rank / float64(bin.Count)
		return low + time.Duration(fraction*float64(high-low))
	}
	return 0
}
