package release

import (
	"fmt"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/meter"
	"github.com/stokefn/stoke/internal/metrics"
	"github.com/stokefn/stoke/internal/store"
)

// reviewPause is how often a canary's counts are looked at.
const reviewPause = time.Second

// firstStep is where a canary begins.
func firstStep(steps *v1.CanarySteps) v1.CanaryProgress {
	return v1.CanaryProgress{Status: v1.CanaryPending, Weight: steps.WeightIncrement, Message: "no calls yet"}
}

// judge says how a canary stands, given the calls of a step that has lasted for some time.
// A step fails early only on as many errors as it wants calls, so that a few unlucky ones do not end it.
func judge(steps *v1.CanarySteps, weight int, lasted time.Duration, requests, errors int64) v1.CanaryProgress {
	enough := int64(steps.MinRequests)
	over := lasted >= steps.Duration.Duration && requests >= enough
	counts := fmt.Sprintf("%d of %d calls failed at %d%%", errors, requests, weight)
	switch {
	case errors*100 > requests*int64(*steps.FailureThreshold) && (over || errors >= enough):
		return v1.CanaryProgress{Status: v1.CanaryFailed, Message: fmt.Sprintf("%s, and the threshold is %d%%", counts, *steps.FailureThreshold)}
	case over && weight+steps.WeightIncrement >= 100:
		return v1.CanaryProgress{Status: v1.CanarySucceeded, Weight: 100, Message: counts}
	case over:
		weight += steps.WeightIncrement
	case lasted >= steps.Duration.Duration:
		counts += fmt.Sprintf("; waiting for %d", enough)
	}
	return v1.CanaryProgress{Status: v1.CanaryPending, Weight: weight, Message: counts}
}

// A jury counts the calls of canaries' steps. It keeps nothing across a
// restart, after which each step begins again at the weight that it had.
type jury struct {
	ledger *metrics.Ledger

	mu    sync.Mutex
	steps map[store.Key]*step
}

type step struct {
	subject string
	began   time.Time
	calls   *metrics.Follower
}

func newJury(ledger *metrics.Ledger) *jury {
	return &jury{ledger: ledger, steps: map[store.Key]*step{}}
}

// A candidate is the calls that a canary is judged by: those to a function that match.
type candidate struct {
	// id changes whenever the calls so far no longer count.
	id       string
	function store.Key
	matches  func(meter.Key) bool
}

// review judges a pending canary. Its step begins with the first review at its weight.
func (j *jury) review(key store.Key, c candidate, steps *v1.CanarySteps, now v1.CanaryProgress) v1.CanaryProgress {
	j.mu.Lock()
	defer j.mu.Unlock()
	s, subject := j.steps[key], fmt.Sprint(c.id, " ", now.Weight)
	if s == nil || s.subject != subject {
		j.dismissLocked(key)
		j.steps[key] = &step{subject, time.Now(), j.ledger.Follow(c.function, c.matches)}
		return now
	}
	requests, errors := s.calls.Counts()
	return judge(steps, now.Weight, time.Since(s.began), requests, errors)
}

// dismiss forgets a canary that is not pending.
func (j *jury) dismiss(key store.Key) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dismissLocked(key)
}

func (j *jury) dismissLocked(key store.Key) {
	if s := j.steps[key]; s != nil {
		s.calls.Close()
		delete(j.steps, key)
	}
}
