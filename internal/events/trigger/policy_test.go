package trigger

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
)

func TestWhichAttemptIsTheLast(t *testing.T) {
	call, message := Retry{Attempts: 3, Rejects: true}, Retries(0)
	for name, tc := range map[string]struct {
		retry            Retry
		attempts, status int
		failure          *failure.Error
		last             bool
		reason           string
	}{
		"any 2xx succeeds":                    {call, 1, 204, nil, true, ""},
		"a redirect is a failure":             {call, 1, 302, nil, false, v1.DeadRetriesExhausted},
		"a call's 4xx is final":               {call, 1, 404, nil, true, v1.DeadRejected},
		"but for 408":                         {call, 1, 408, nil, false, v1.DeadRetriesExhausted},
		"a message's 4xx is like any other":   {Retries(1), 1, 404, nil, false, v1.DeadRetriesExhausted},
		"the attempts run out":                {call, 3, 500, nil, true, v1.DeadRetriesExhausted},
		"a timeout is an attempt":             {message, 1, 0, failure.Timeout.New(""), true, v1.DeadRetriesExhausted},
		"a crash may have been another's":     {message, 2, 0, failure.InstanceDied.New(""), false, v1.DeadRetriesExhausted},
		"but not three times":                 {message, 3, 0, failure.InstanceDied.New(""), true, v1.DeadRetriesExhausted},
		"a function's own 502 is not a crash": {message, 1, 502, nil, true, v1.DeadRetriesExhausted},
	} {
		if last, reason := tc.retry.judge(tc.attempts, tc.status, tc.failure); last != tc.last || reason != tc.reason {
			t.Errorf("%s: got %t %q", name, last, reason)
		}
	}
}

func TestPausesDoubleUpToTheCap(t *testing.T) {
	r := Retry{Base: time.Second, Cap: 5 * time.Second}
	for attempts, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, 100: 5 * time.Second} {
		jittery := Retry{Base: r.Base, Cap: r.Cap, Jitter: true}.pause(attempts)
		if got := r.pause(attempts); got != want || jittery > want || jittery < want/2 {
			t.Errorf("after %d attempts: got %v, and %v with jitter; want %v", attempts, got, jittery, want)
		}
	}
}
