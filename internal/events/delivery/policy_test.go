package delivery

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
)

func TestWhichAttemptIsTheLast(t *testing.T) {
	asyncCall := Retry{MaxAttempts: 3, ClientErrorIsFinal: true}
	trigger := TriggerRetry(0)
	var (
		succeeded = verdict{isFinal: true}
		rejected  = verdict{isFinal: true, reason: v1.DeadRejected}
		exhausted = verdict{isFinal: true, reason: v1.DeadRetriesExhausted}
		retried   = verdict{isFinal: false, reason: v1.DeadRetriesExhausted}
	)
	for name, tc := range map[string]struct {
		retry            Retry
		attempts, status int
		failure          *failure.Error
		want             verdict
	}{
		"any 2xx succeeds":                    {asyncCall, 1, 204, nil, succeeded},
		"a redirect is a failure":             {asyncCall, 1, 302, nil, retried},
		"a 404 is final for a call":           {asyncCall, 1, 404, nil, rejected},
		"a 408 is retried for a call":         {asyncCall, 1, 408, nil, retried},
		"a 404 is retried for a trigger":      {TriggerRetry(1), 1, 404, nil, retried},
		"the attempts run out":                {asyncCall, 3, 500, nil, exhausted},
		"a timeout counts as an attempt":      {trigger, 1, 0, failure.Timeout.New(""), exhausted},
		"a second crash is retried":           {trigger, 2, 0, failure.InstanceDied.New(""), retried},
		"a third crash is final":              {trigger, 3, 0, failure.InstanceDied.New(""), exhausted},
		"a function's own 502 is not a crash": {trigger, 1, 502, nil, exhausted},
	} {
		if got := tc.retry.evaluate(tc.attempts, tc.status, tc.failure); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestPausesDoubleUpToTheCap(t *testing.T) {
	withoutJitter := Retry{Base: time.Second, Cap: 5 * time.Second}
	withJitter := withoutJitter
	withJitter.Jitter = true
	for attempts, want := range map[int]time.Duration{
		1:   time.Second,
		2:   2 * time.Second,
		3:   4 * time.Second,
		4:   5 * time.Second,
		100: 5 * time.Second,
	} {
		if got := withoutJitter.backoff(attempts); got != want {
			t.Errorf("after %d attempts: got %v, want %v", attempts, got, want)
		}
		if got := withJitter.backoff(attempts); got < want/2 || got > want {
			t.Errorf("after %d attempts with jitter: got %v, want %v to %v", attempts, got, want/2, want)
		}
	}
}
