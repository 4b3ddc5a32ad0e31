package release

import (
	"fmt"
	"math"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/resource/store"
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

// failures counts the calls that a new version failed: its 5xx, and its 4xx as far as it gave more of them than the old version
// would have. Callers earn some 4xx themselves, and chance sends more of those callers to one version than to the other.
func failures(calls, old metrics.Outcomes) int64 {
	var explained float64
	if old.Requests > 0 {
		n, rate := float64(calls.Requests), float64(old.Rejections)/float64(old.Requests)
		standardError := math.Sqrt(n * rate * (1 - rate) * (1 + n/float64(old.Requests)))
		explained = n*rate + 2*standardError
	}
	return calls.Errors + max(calls.Rejections-int64(math.Round(explained)), 0)
}

// A jury counts the calls of canaries' steps. It keeps nothing across a
// restart, after which each step begins again at the weight that it had.
type jury struct {
	ledger *metrics.Ledger

	mu    sync.Mutex
	steps map[store.Key]*step
}

type step struct {
	canary string
	weight int
	began  time.Time
	// oldCalls counts from the first step, since the old version has few calls in the last.
	calls, oldCalls *metrics.Follower
}

func newJury(ledger *metrics.Ledger) *jury {
	return &jury{ledger: ledger, steps: map[store.Key]*step{}}
}

// A candidate is the calls that a canary is judged by, and the calls that they are compared with.
type candidate struct {
	// id changes whenever the calls so far no longer count.
	id              string
	calls, oldCalls selection
}

// A selection is the calls to a function that match.
type selection struct {
	function store.Key
	matches  func(meter.Key) bool
}

// review judges a pending canary. Its step begins with the first review at its weight.
func (j *jury) review(key store.Key, c candidate, steps *v1.CanarySteps, now v1.CanaryProgress) v1.CanaryProgress {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.steps[key]
	switch {
	case s == nil || s.canary != c.id:
		j.dismissLocked(key)
		s = &step{canary: c.id, oldCalls: j.ledger.Follow(c.oldCalls.function, c.oldCalls.matches)}
		j.steps[key] = s
	case s.weight != now.Weight:
		s.calls.Close()
	default:
		calls := s.calls.Outcomes()
		return judge(steps, now.Weight, time.Since(s.began), calls.Requests, failures(calls, s.oldCalls.Outcomes()))
	}
	s.weight, s.began, s.calls = now.Weight, time.Now(), j.ledger.Follow(c.calls.function, c.calls.matches)
	return now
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
		s.oldCalls.Close()
		delete(j.steps, key)
	}
}
