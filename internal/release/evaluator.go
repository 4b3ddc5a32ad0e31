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

// evaluationInterval is how often a pending canary's call counts are evaluated.
const evaluationInterval = time.Second

// firstStep returns the progress of a canary that has just started.
func firstStep(steps *v1.CanarySteps) v1.CanaryProgress {
	return v1.CanaryProgress{Status: v1.CanaryPending, Weight: steps.WeightIncrement, Message: "no calls yet"}
}

// evaluateStep returns a canary's new progress, given the duration and the call counts of its current step.
// A step can fail before it is complete, but only after MinRequests calls have failed.
// That rule keeps a few unlucky calls from ending the canary.
func evaluateStep(steps *v1.CanarySteps, weight int, elapsed time.Duration, requests, failures int64) v1.CanaryProgress {
	minRequests := int64(steps.MinRequests)
	timeIsUp := elapsed >= steps.Duration.Duration
	isComplete := timeIsUp && requests >= minRequests
	exceedsThreshold := failures*100 > requests*int64(*steps.FailureThreshold)

	message := fmt.Sprintf("%d of %d calls failed in the %d%% step", failures, requests, weight)
	switch {
	case exceedsThreshold && (isComplete || failures >= minRequests):
		message += fmt.Sprintf(", and the threshold is %d%%", *steps.FailureThreshold)
		return v1.CanaryProgress{Status: v1.CanaryFailed, Message: message}
	case isComplete && weight+steps.WeightIncrement >= 100:
		return v1.CanaryProgress{Status: v1.CanarySucceeded, Weight: 100, Message: message}
	case isComplete:
		weight += steps.WeightIncrement
	case timeIsUp:
		message += fmt.Sprintf("; waiting for %d", minRequests)
	}
	return v1.CanaryProgress{Status: v1.CanaryPending, Weight: weight, Message: message}
}

// countFailures returns how many of the new version's calls count as failed. Every 5xx response counts.
// Callers cause some 4xx responses themselves, so only the 4xx responses in excess of the old version's rate count.
func countFailures(newCalls, oldCalls metrics.Outcomes) int64 {
	var expectedRejections float64
	if oldCalls.Requests > 0 {
		requests := float64(newCalls.Requests)
		oldRate := float64(oldCalls.Rejections) / float64(oldCalls.Requests)
		// By chance, one version may get more of the bad requests than the other. Allow two standard errors for that.
		standardError := math.Sqrt(requests * oldRate * (1 - oldRate) * (1 + requests/float64(oldCalls.Requests)))
		expectedRejections = requests*oldRate + 2*standardError
	}
	excessRejections := max(newCalls.Rejections-int64(math.Round(expectedRejections)), 0)
	return newCalls.Errors + excessRejections
}

// A canaryEvaluator counts and evaluates the calls in the current step of each pending canary.
// The counts are only in memory. After a restart, each canary repeats its step at the same weight.
type canaryEvaluator struct {
	aggregator *metrics.Aggregator

	mu    sync.Mutex
	steps map[store.Key]*canaryStep
}

// A canaryStep is the step that a canary is in now.
type canaryStep struct {
	comparisonID string
	weight       int
	startedAt    time.Time
	// newCalls counts the calls to the new code during this step.
	newCalls *metrics.OutcomeCounter
	// oldCalls counts the calls to the old code since the canary's first step.
	// It is not reset between steps, because the old code gets few calls in the last step.
	oldCalls *metrics.OutcomeCounter
}

func newCanaryEvaluator(aggregator *metrics.Aggregator) *canaryEvaluator {
	return &canaryEvaluator{aggregator: aggregator, steps: map[store.Key]*canaryStep{}}
}

// A comparison selects the two sets of calls that a canary compares: calls to the new code, and calls to the old code.
type comparison struct {
	// id identifies the comparison. When the id changes, the calls counted so far are discarded.
	id                 string
	newCalls, oldCalls callFilter
}

// A callFilter selects some of the calls to a function.
type callFilter struct {
	function store.Key
	matches  func(meter.Key) bool
}

// evaluate returns the new progress of a pending canary.
// The first evaluation at each weight only starts the step's clock and counter, and returns progress unchanged.
func (e *canaryEvaluator) evaluate(key store.Key, compared comparison, steps *v1.CanarySteps, progress v1.CanaryProgress) v1.CanaryProgress {
	e.mu.Lock()
	defer e.mu.Unlock()
	step := e.steps[key]
	switch {
	case step == nil || step.comparisonID != compared.id:
		e.forgetLocked(key)
		step = &canaryStep{comparisonID: compared.id, oldCalls: e.startCounting(compared.oldCalls)}
		e.steps[key] = step
	case step.weight != progress.Weight:
		step.newCalls.Close()
	default:
		newCalls := step.newCalls.Outcomes()
		failures := countFailures(newCalls, step.oldCalls.Outcomes())
		return evaluateStep(steps, progress.Weight, time.Since(step.startedAt), newCalls.Requests, failures)
	}
	step.weight = progress.Weight
	step.startedAt = time.Now()
	step.newCalls = e.startCounting(compared.newCalls)
	return progress
}

func (e *canaryEvaluator) startCounting(filter callFilter) *metrics.OutcomeCounter {
	return e.aggregator.CountOutcomes(filter.function, filter.matches)
}

// forget stops counting the calls of a canary that is no longer pending.
func (e *canaryEvaluator) forget(key store.Key) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.forgetLocked(key)
}

func (e *canaryEvaluator) forgetLocked(key store.Key) {
	if step := e.steps[key]; step != nil {
		step.newCalls.Close()
		step.oldCalls.Close()
		delete(e.steps, key)
	}
}
