package pool

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file is how a fleet backs off from failures, and tells of them.

const (
	// recovery is how long the loss of an instance shows while others serve.
	recovery = 5 * time.Second
	// freeCrashes is how many instances may die in a row before starts are delayed.
	freeCrashes = 2
)

// backOffLocked delays the next load after a failure, or with nil ends the delay.
func (f *fleet) backOffLocked(why *failure.Error) {
	if f.failure = why; why == nil {
		f.failures, f.retryAt = 0, time.Time{}
	} else if now := time.Now(); !now.Before(f.retryAt) { // loads that began together fail as one
		f.failures++
		f.retryAt = now.Add(backoff(f.failures))
	}
}

// crashedLocked delays the next start if instances keep dying. Requests wait
// for it: the one that kills an instance is seldom the one that comes next.
func (f *fleet) crashedLocked(in *instance, how string) {
	now := time.Now()
	if now.Sub(f.troubled) > memory {
		f.crashes = 0
	}
	if !now.Before(f.retryAt) {
		f.crashes++
		f.retryAt = now.Add(backoff(f.crashes - freeCrashes))
	}
	f.troubleLocked(in, v1.ReasonInstanceFailed, how)
}

// servedLocked notes that requests are being answered.
func (f *fleet) servedLocked(now time.Time) {
	f.crashes = 0
	if f.health.Reason == v1.ReasonInstanceFailed && now.Sub(f.troubled) > recovery {
		f.setHealthLocked(condition.True)
	}
}

// troubleLocked puts a problem into the function's log and its status.
func (f *fleet) troubleLocked(in *instance, reason, message string) {
	name := ""
	if in != nil {
		name = in.runtime.Name()
	}
	f.troubled = time.Now()
	f.pool.opts.Note(f.version, name, message)
	f.setHealthLocked(condition.False(reason, "%s", message))
}

func (f *fleet) setHealthLocked(health condition.State) {
	if f.health != health {
		f.health = health
		f.pool.onHealth(store.Beside(f.version, f.version.Spec.FunctionName))
	}
}
