package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// This file decides what follows an attempt; it does no I/O.

// A Policy is how an owner's events are delivered. It is asked for before each
// attempt, so a change applies to events that wait.
type Policy struct {
	// Target, if set, replaces the function that the event names.
	Target *v1.FunctionReference
	Retry  Retry
	// MaxAge, if set, is how long after it was accepted an event may still begin.
	MaxAge time.Duration

	// Parallelism bounds the queued events that are delivered at once.
	Parallelism int
	// Requeue has a queued event that failed wait in the queue, so that others go meanwhile.
	Requeue bool

	// Trouble, if set, is told of each failure, and of each reason to wait.
	Trouble func(message string)
	// Conclude, if set, passes an outcome on before the event is acknowledged. It is called
	// again while it fails, unless with [ErrRefused]. spare says that a dead letter
	// need only be kept while there is room.
	Conclude func(ctx context.Context, e *event.Event, o Outcome) (spare bool, err error)
}

// ErrRefused marks an outcome that its destination will never take.
var ErrRefused = errors.New("the message was not taken")

// CheckChain refuses to pass on the result of an event that is itself the last of many results.
func CheckChain(cause *event.Event) error {
	const longest = 10
	if cause.Depth >= longest {
		return fmt.Errorf("%w: it comes from a chain of more than %d functions, which looks like a loop", ErrRefused, longest)
	}
	return nil
}

// Retry says which failures are tried again, and when.
type Retry struct {
	// Attempts is the most in all, and AfterCrash the same for an instance that died unanswering.
	Attempts, AfterCrash int
	// The pause doubles from Base to Cap. Jitter takes up to half of it off.
	Base, Cap time.Duration
	Jitter    bool
	// Rejects makes a 4xx final, other than 408 and 429.
	Rejects bool
	// Patient waits for code that does not load to be mended, where that would be an attempt.
	Patient bool
}

// Retries is the policy of a trigger with a maxRetries.
func Retries(n int) Retry {
	return Retry{Attempts: n + 1, AfterCrash: max(n+1, 3), Base: 500 * time.Millisecond, Cap: 10 * time.Second}
}

// An Outcome is how an event's delivery ended.
type Outcome struct {
	// Reason is why it is a dead letter, or is empty for a success.
	Reason string
	// Response is that of the last attempt, if it got one.
	Response *dispatch.Response
}

// Answer returns as much of the response as is kept, or nil.
func (o Outcome) Answer() *v1.EventResponse {
	if o.Response == nil {
		return nil
	}
	return &v1.EventResponse{Status: o.Response.Status, Body: event.Cut(o.Response.Body)}
}

// waits reports whether a failure says nothing of the event, and so uses up no attempt.
func (r Retry) waits(f *failure.Error) bool {
	return f.Kind == failure.CapacityExceeded || f.Kind == failure.Unavailable || f.Kind == failure.Overloaded || f.Kind == failure.FunctionNotFound ||
		(f.Kind == failure.LoadFailed && r.Patient)
}

// judge says whether an attempt was the last, and if so with what reason. It got a status, or else a failure.
func (r Retry) judge(attempts, status int, f *failure.Error) (last bool, reason string) {
	most := r.Attempts
	switch {
	case f != nil && f.Status == http.StatusBadGateway:
		most = cmp.Or(r.AfterCrash, most)
	case f != nil:
	case status/100 == 2:
		return true, ""
	case r.Rejects && status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return true, v1.DeadRejected
	}
	return attempts >= most, v1.DeadRetriesExhausted
}

// pause is the time between an attempt and the next.
func (r Retry) pause(attempts int) time.Duration {
	pause := r.longestPause(attempts)
	if r.Jitter && pause > 1 {
		pause -= rand.N(pause / 2)
	}
	return pause
}

func (r Retry) longestPause(attempts int) time.Duration {
	pause := r.Base
	for ; attempts > 1 && pause < r.Cap; attempts-- {
		pause *= 2
	}
	return min(pause, r.Cap)
}

func (p *Policy) expiredAt(e *event.Event, t time.Time) bool {
	return p.MaxAge > 0 && t.After(e.Accepted.Add(p.MaxAge))
}
