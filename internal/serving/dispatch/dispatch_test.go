package dispatch_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

func answer(http.ResponseWriter, *http.Request) {}

func TestWarmRequestsAskThePoolNothing(t *testing.T) {
	d := newRig(t, 1, 1, answer).dispatcher(time.Minute, 3)
	d.mustCall(t, "/")
	stoketest.Eventually(t, "the demand is withdrawn", func() bool { return d.demand.Load() == 0 })
	before := d.asks.Load()
	for range 200 {
		d.mustCall(t, "/")
	}
	if asked := d.asks.Load() - before; asked != 0 {
		t.Errorf("the pool was asked %d times", asked)
	}
}

func TestRequestsAreServedInOrderOfArrival(t *testing.T) {
	const n = 10
	proceed, arrivals := make(chan struct{}), make(chan string, n)
	d := newRig(t, 1, 1, func(_ http.ResponseWriter, r *http.Request) {
		arrivals <- r.URL.Path
		<-proceed
	}).dispatcher(time.Minute, 3)

	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { d.mustCall(t, fmt.Sprint("/", i)) })
		stoketest.Eventually(t, "the request has its place", func() bool { return len(arrivals) == 1 && (i == 0 || int(d.demand.Load()) == i+1) })
	}
	close(proceed)
	wg.Wait()
	for i := range n {
		if got := <-arrivals; got != fmt.Sprint("/", i) {
			t.Errorf("%s was served in place %d", got, i)
		}
	}
}

func TestDispatchersShareSlotsWithoutExceedingThemOrStarving(t *testing.T) {
	for _, c := range []struct{ concurrency, slots int }{{1, 1}, {1, 4}, {2, 1}} {
		t.Run(fmt.Sprintf("%d instances of %d slots", c.concurrency, c.slots), func(t *testing.T) {
			r := newRig(t, c.concurrency, c.slots, answer)
			// Each keeps its queue full until all have had their turn.
			var served [3]atomic.Int32
			var done atomic.Bool
			var wg sync.WaitGroup
			defer wg.Wait()
			defer done.Store(true)
			for i := range served {
				d := r.dispatcher(time.Minute, 3)
				for range 6 {
					wg.Go(func() {
						for ; !done.Load(); served[i].Add(1) {
							d.mustCall(t, "/")
						}
					})
				}
			}
			stoketest.Eventually(t, "every dispatcher has been served", func() bool {
				return min(served[0].Load(), served[1].Load(), served[2].Load()) >= 100
			})
			if r.overloaded.Load() || int(r.started.Load()) > c.concurrency {
				t.Errorf("%d instances were started; one had too many requests: %v", r.started.Load(), r.overloaded.Load())
			}
		})
	}
}

func TestAnIdleSlotIsRecalledForAnotherDispatcher(t *testing.T) {
	r := newRig(t, 1, 1, answer)
	a, b := r.dispatcher(time.Minute, 3), r.dispatcher(time.Minute, 3)
	for _, d := range []*remote{a, b, a, b} {
		d.mustCall(t, "/")
	}
	if n := r.started.Load(); n != 1 {
		t.Errorf("%d instances were started", n)
	}
}

func TestLoansOutlastTheLinkAndAreRelearnt(t *testing.T) {
	r := newRig(t, 1, 1, answer)
	d := r.dispatcher(0, 0)
	d.mustCall(t, "/")
	if d.confirmations.Load() != 0 {
		t.Error("an address was confirmed while the pool could be heard")
	}
	d.cutOff(t)
	d.mustCall(t, "/")
	if d.confirmations.Load() != 1 {
		t.Error("an address was dialled anew without being confirmed")
	}

	d.cut.Store(false)
	stoketest.Eventually(t, "the dispatcher is linked again", func() bool { return d.link.Load() != nil })
	// Had the pool forgotten the loan, it would lend the slot twice.
	other := r.dispatcher(0, 0)
	other.mustCall(t, "/")
	before := d.asks.Load()
	if d.mustCall(t, "/"); d.asks.Load() == before {
		t.Error("the slot was used by two dispatchers")
	}
}

func TestACutOffDispatcherSendsNothingToAStranger(t *testing.T) {
	var requests atomic.Int32
	d := newRig(t, 1, 1, func(http.ResponseWriter, *http.Request) { requests.Add(1) }).dispatcher(0, 0)
	d.mustCall(t, "/")
	d.cutOff(t)
	d.impostor.Store(true)
	if status := d.call("/"); status != http.StatusBadGateway || requests.Load() != 1 {
		t.Errorf("got %d, and %d requests arrived", status, requests.Load())
	}
	d.cut.Store(false)
	d.impostor.Store(false)
	d.mustCall(t, "/")
}

func TestARequestThatMayHaveArrivedIsNotRetried(t *testing.T) {
	var requests atomic.Int32
	d := newRig(t, 1, 1, func(_ http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
	}).dispatcher(time.Minute, 3)
	d.mustCall(t, "/")
	if status := d.call("/drop"); status != http.StatusBadGateway || requests.Load() != 2 {
		t.Errorf("got %d, and %d requests arrived", status, requests.Load())
	}
}

func TestCPUBoundInstancesSpreadToFreeCores(t *testing.T) {
	proceed := make(chan struct{})
	r := newRig(t, 10, 100, func(http.ResponseWriter, *http.Request) { <-proceed })
	r.cpuBound.Store(true)
	d := r.dispatcher(time.Minute, 3)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(proceed)
	for range 4 {
		wg.Go(func() { d.mustCall(t, "/") })
	}
	stoketest.Eventually(t, "a second instance starts, though no request waits", func() bool { return r.started.Load() == 2 })
}
