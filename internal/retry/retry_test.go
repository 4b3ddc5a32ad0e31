package retry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stokefn/stoke/internal/retry"
)

func TestPausesDoubleUntilTheyReachTheMaximum(t *testing.T) {
	backoff := retry.Backoff{First: time.Second, Max: 5 * time.Second}
	for failures, seconds := range map[int]time.Duration{-1: 0, 0: 0, 1: 1, 2: 2, 3: 4, 4: 5, 1 << 30: 5} {
		if got := backoff.PauseAfter(failures); got != seconds*time.Second {
			t.Errorf("after %d failures the pause is %v, want %v", failures, got, seconds*time.Second)
		}
	}
}

func TestTheMaximumAlsoLimitsTheFirstPause(t *testing.T) {
	backoff := retry.Backoff{First: time.Minute, Max: time.Second}
	if got := backoff.Next(); got != time.Second {
		t.Errorf("the first pause is %v", got)
	}
}

func TestWaitFollowsTheSeriesUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		began := time.Now()
		backoff := retry.Backoff{First: time.Second, Max: time.Minute}
		expect := func(wantLive bool, wantElapsed time.Duration) {
			t.Helper()
			live := backoff.Wait(ctx)
			if live != wantLive || time.Since(began) != wantElapsed {
				t.Errorf("Wait returned %v at %v, want %v at %v", live, time.Since(began), wantLive, wantElapsed)
			}
		}
		expect(true, 1*time.Second)
		expect(true, 3*time.Second)
		backoff.Reset()
		expect(true, 4*time.Second)
		expect(true, 6*time.Second)
		backoff.Next()
		expect(false, 10*time.Second)
	})
}
