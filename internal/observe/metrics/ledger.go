// Package metrics adds up what every router and controller has counted. It keeps a day of
// history for the console, totals for Prometheus, and live counts for canaries, all in memory.
package metrics

import (
	"context"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/store"
)

// censusInterval is how often instances are counted for the history.
const censusInterval = 5 * time.Second

// Sources are what a ledger asks for the state of things now.
type Sources struct {
	View *store.View
	// Instances lists the runtimes of a namespace, or with none of all.
	Instances func(namespace string) []v1.Instance
	// Queued counts the events that wait, by owner, and gives the size of the queue.
	Queued func() (depths map[event.Owner]int64, bytes int64)
}

// A Ledger has an account for each function that has been used, until that is deleted.
type Ledger struct {
	Sources

	mu       sync.Mutex
	accounts map[store.Key]*account
	builds   map[buildKey]*meter.Histogram
	building map[store.Key]time.Time
}

type account struct {
	calls      meter.Counts
	coldStarts meter.Histogram
	events     map[eventKey]int64
	history    history
	followers  map[*Follower]bool
}

type (
	eventKey struct{ source, result string }
	buildKey struct{ namespace, result string }
)

// NewLedger must be called before the view runs. The ledger must be run.
func NewLedger(sources Sources) *Ledger {
	l := &Ledger{Sources: sources, accounts: map[store.Key]*account{}, builds: map[buildKey]*meter.Histogram{}, building: map[store.Key]time.Time{}}
	l.View.Functions.OnChange(func(old, fn *v1.Function) {
		if fn == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.accounts, store.KeyOf(old))
		}
	})
	l.View.Packages.OnChange(l.packageChanged)
	return l
}

// post edits a function's account, if the function exists.
func (l *Ledger) post(function store.Key, edit func(*account)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts[function] == nil && l.View.Functions.Get(function) != nil {
		l.accounts[function] = &account{events: map[eventKey]int64{}, followers: map[*Follower]bool{}}
	}
	if a := l.accounts[function]; a != nil {
		edit(a)
	}
}

// Add takes a meter's batch.
func (l *Ledger) Add(batch []meter.Tally) {
	now := time.Now()
	for _, t := range batch {
		l.post(t.Function, func(a *account) {
			a.calls.Add(&t.Counts)
			a.history.add(now, period{errors: t.Errors(), latency: t.Latency})
			for f := range a.followers {
				if f.matches(t.Key) {
					f.outcomes.add(&t.Counts)
				}
			}
		})
	}
}

// ColdStart counts an instance that calls have waited for.
func (l *Ledger) ColdStart(version *v1.FunctionVersion, took time.Duration) {
	l.post(store.Beside(version, version.Spec.FunctionName), func(a *account) {
		a.coldStarts.Observe(took)
		a.history.add(time.Now(), period{coldStarts: 1, instances: 1})
	})
}

// Event counts one whose delivery has ended: in success, or for a dead letter's reason.
func (l *Ledger) Event(e *event.Event, result string) {
	l.post(store.Key{Namespace: e.Owner.Namespace, Name: e.Function}, func(a *account) { a.events[eventKey{e.Owner.Kind, result}]++ })
}

func (l *Ledger) packageChanged(old, pkg *v1.Package) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if pkg == nil {
		delete(l.building, store.KeyOf(old))
		return
	}
	key, status := store.KeyOf(pkg), pkg.Status.BuildStatus
	began, wasBuilding := l.building[key]
	switch {
	case status == v1.BuildRunning && !wasBuilding:
		l.building[key] = time.Now()
	case status != v1.BuildRunning:
		delete(l.building, key)
	}
	if outcome := (buildKey{key.Namespace, status}); wasBuilding && (status == v1.BuildSucceeded || status == v1.BuildFailed) {
		if l.builds[outcome] == nil {
			l.builds[outcome] = new(meter.Histogram)
		}
		l.builds[outcome].Observe(time.Since(began))
	}
}

// Run notes how many instances there are, until ctx ends.
func (l *Ledger) Run(ctx context.Context) {
	for tick := time.Tick(censusInterval); ; {
		select {
		case now := <-tick:
			for function, n := range l.census("") {
				l.post(function, func(a *account) { a.history.add(now, period{instances: n}) })
			}
		case <-ctx.Done():
			return
		}
	}
}

func (l *Ledger) census(namespace string) map[store.Key]int {
	counts := map[store.Key]int{}
	for _, in := range l.Instances(namespace) {
		if in.Function != "" && in.State != v1.InstanceRetiring {
			counts[store.Key{Namespace: in.Namespace, Name: in.Function}]++
		}
	}
	return counts
}

// A Follower counts some of a function's calls, from when it was made until it is closed.
type Follower struct {
	ledger   *Ledger
	function store.Key
	matches  func(meter.Key) bool
	outcomes Outcomes
}

// Outcomes counts some calls, and those of them that got a 4xx and a 5xx.
type Outcomes struct{ Requests, Rejections, Errors int64 }

func (o *Outcomes) add(counts *meter.Counts) {
	o.Requests += counts.Requests()
	o.Rejections += counts.Classes[4]
	o.Errors += counts.Errors()
}

// Follow returns a follower, which must be closed.
func (l *Ledger) Follow(function store.Key, matches func(meter.Key) bool) *Follower {
	f := &Follower{ledger: l, function: function, matches: matches}
	l.post(function, func(a *account) { a.followers[f] = true })
	return f
}

// Outcomes returns those of the calls so far.
func (f *Follower) Outcomes() (outcomes Outcomes) {
	f.ledger.post(f.function, func(a *account) {
		a.followers[f] = true // the function may have been made, or made again, since
		outcomes = f.outcomes
	})
	return outcomes
}

// Close ends the counting.
func (f *Follower) Close() { f.ledger.post(f.function, func(a *account) { delete(a.followers, f) }) }
