package proxy_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

func answerEmpty(http.ResponseWriter, *http.Request) {}

func TestLoansOutlastTheLinkAndAreRestoredOnReconnect(t *testing.T) {
	f := newFixture(t, 1, 1, answerEmpty)
	p := f.newProxy(0, 0)
	p.mustCall(t, "/")
	if p.confirmations.Load() != 0 {
		t.Error("an address was confirmed although the dispatcher was linked to the pool")
	}
	p.cutOff(t)
	p.mustCall(t, "/")
	if p.confirmations.Load() != 1 {
		t.Error("an address was dialled again without being confirmed")
	}

	p.isCutOff.Store(false)
	stoketest.Eventually(t, "the dispatcher is linked again", func() bool { return p.link.Load() != nil })
	// If the pool had forgotten the first dispatcher's loan, it would now lend the same slot to a second dispatcher.
	other := f.newProxy(0, 0)
	other.mustCall(t, "/")
	before := p.asks.Load()
	p.mustCall(t, "/")
	if p.asks.Load() == before {
		t.Error("the slot was used by two dispatchers")
	}
}

func TestACutOffDispatcherSendsNothingToAReusedAddress(t *testing.T) {
	var requests atomic.Int32
	p := newFixture(t, 1, 1, func(http.ResponseWriter, *http.Request) { requests.Add(1) }).newProxy(0, 0)
	p.mustCall(t, "/")
	p.cutOff(t)
	p.isAddressReused.Store(true)
	if status := p.call("/"); status != http.StatusBadGateway || requests.Load() != 1 {
		t.Errorf("got %d, and %d requests arrived", status, requests.Load())
	}
	p.isCutOff.Store(false)
	p.isAddressReused.Store(false)
	p.mustCall(t, "/")
}

func TestARequestThatMayHaveArrivedIsNotRetried(t *testing.T) {
	var requests atomic.Int32
	p := newFixture(t, 1, 1, func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.URL.Path == "/drop" {
			panic(http.ErrAbortHandler)
		}
	}).newProxy(time.Minute, 3)
	p.mustCall(t, "/")
	if status := p.call("/drop"); status != http.StatusBadGateway || requests.Load() != 2 {
		t.Errorf("got %d, and %d requests arrived", status, requests.Load())
	}
}

func TestCPUBoundInstancesSpreadToFreeCores(t *testing.T) {
	proceed := make(chan struct{})
	f := newFixture(t, 10, 100, func(http.ResponseWriter, *http.Request) { <-proceed })
	f.cpuBound.Store(true)
	p := f.newProxy(time.Minute, 3)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(proceed)
	for range 4 {
		wg.Go(func() { p.mustCall(t, "/") })
	}
	stoketest.Eventually(t, "a second instance starts, though no request waits", func() bool { return f.started.Load() == 2 })
}
