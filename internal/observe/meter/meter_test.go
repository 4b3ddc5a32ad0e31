package meter

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestPercentilesAreWithinABin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var all []time.Duration
	var halves [2]Histogram
	for i := range 10_000 {
		all = append(all, time.Duration(math.Exp(random.NormFloat64()*1.5)*float64(20*time.Millisecond)))
		halves[i%2].Observe(all[i])
	}
	slices.Sort(all)
	halves[0].Add(halves[1])
	for _, p := range []int{50, 95, 99} {
		if got, want := halves[0].Percentile(float64(p)), all[p*100]; math.Abs(float64(got-want)) > float64(want)/10 {
			t.Errorf("p%d is %v, want about %v", p, got, want)
		}
	}

	var extremes Histogram
	extremes.Observe(0)
	extremes.Observe(time.Hour)
	if got := extremes.Percentile(99); got != Bounds[len(Bounds)-1] || extremes.Within(Bounds[len(Bounds)-1]) != 1 {
		t.Errorf("p99 beyond the last bound is %v", got)
	}
}

func TestEachCallIsCountedOnceThroughOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		var total Counts
		var running, calling sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		running.Go(func() {
			batches := 0
			m.Run(ctx, func(batch []KeyedCounts) error {
				batches++
				if batches%3 != 0 && ctx.Err() == nil {
					return errors.New("away")
				}
				for _, keyed := range batch {
					total.Add(&keyed.Counts)
				}
				return nil
			})
		})
		for caller := range 8 {
			calling.Go(func() {
				for range 1000 {
					m.Record(Key{Route: "r"}, 200+caller%2*303, time.Millisecond, 0)
					time.Sleep(Interval / 50)
				}
			})
		}
		calling.Wait()
		stop()
		running.Wait()
		if total.Requests() != 8000 || total.Errors() != 4000 {
			t.Errorf("counted %+v", total)
		}
	})
}
