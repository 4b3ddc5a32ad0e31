// Package trigger is the one path by which events reach functions, and keeps their promise:
// an event is acknowledged to its source only after it succeeded or became a dead letter.
//
// Sources that can hold an event themselves, as a broker and a timer's status do, call
// [Courier.Deliver]. The others put theirs in the queue with [Courier.Enqueue].
package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/queue"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/sleep"
)

// A Sender calls the function that an event names, as [dispatch.Dispatcher.Send] does.
type Sender interface {
	Send(ctx, waiting context.Context, e *event.Event) (*dispatch.Response, error)
}

// Options are what a courier works with.
type Options struct {
	Queue      *queue.Queue
	Dispatcher Sender
	// Note adds a line about an event to a function's log. It must not block.
	Note func(function store.Key, eventID, message string)
	// Count is told how each delivery ended: with success, or a dead letter's reason.
	Count func(e *event.Event, result string)
	Log   *slog.Logger
}

// A Courier delivers events.
//
// Its methods' contexts end only waiting. A call that has begun runs on, and its
// outcome is stored, until [Courier.Abandon]: so a server that drains repeats nothing.
type Courier struct {
	Options
	policies map[string]func(store.Key) *Policy // by the owner's kind

	finishing context.Context
	abandon   context.CancelFunc
	// complaints keeps an outage, which every call in flight meets, from flooding the log.
	complaints rate.Sometimes

	// sorting is held to redrive or purge, so that no letter is taken twice.
	sorting sync.Mutex

	mu      sync.Mutex
	running context.Context // nil before Run and after
	lanes   map[event.Owner]*lane
	workers sync.WaitGroup
}

// NewCourier returns a courier, which must be run.
func NewCourier(opts Options) *Courier {
	c := &Courier{Options: opts, policies: map[string]func(store.Key) *Policy{}, lanes: map[event.Owner]*lane{}}
	c.complaints.Interval = 10 * time.Second
	c.finishing, c.abandon = context.WithCancel(context.Background())
	return c
}

// Register says, before the courier runs, where a kind's policies come from. An owner that has been deleted has none.
func (c *Courier) Register(k *kind.Kind, policy func(store.Key) *Policy) { c.policies[k.Name] = policy }

func (c *Courier) policy(owner event.Owner) *Policy {
	if of := c.policies[owner.Kind]; of != nil {
		return of(owner.Key())
	}
	return nil
}

// Abandon breaks off the calls in flight. Their events will be delivered again.
func (c *Courier) Abandon() { c.abandon() }

// Finishing returns the context for recording what came of a call.
func (c *Courier) Finishing() context.Context { return c.finishing }

var errOwnerGone = errors.New("the trigger has been deleted")

// Deliver tries an event until it succeeds or is a dead letter. With an error it is neither.
func (c *Courier) Deliver(ctx context.Context, e *event.Event, policy func() *Policy) (Outcome, error) {
	for {
		p, outcome, last, err := c.attempt(ctx, e, policy)
		if err != nil {
			return outcome, err
		} else if last {
			return c.conclude(ctx, e, p, outcome, queue.Fresh)
		}
		sleep.For(ctx, time.Until(e.NotBefore))
	}
}

// attempt makes one, however long it must wait for the function, and updates the event.
func (c *Courier) attempt(ctx context.Context, e *event.Event, policy func() *Policy) (p *Policy, o Outcome, last bool, err error) {
	for pause := 50 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		if p = policy(); p == nil {
			return nil, o, false, errOwnerGone
		}
		if p.Target != nil {
			e.Function, e.Version = p.Target.Name, kind.Sole(p.Target).Pin
		}
		if p.expiredAt(e, time.Now()) {
			e.Failure = strings.TrimSuffix(fmt.Sprintf("it did not begin within %v; %s", p.MaxAge, e.Failure), "; ")
			return p, Outcome{Reason: v1.DeadExpired}, true, nil
		}

		o.Response, err = c.send(ctx, e, p)
		f, failed := errors.AsType[*failure.Error](err)
		switch {
		case c.finishing.Err() != nil:
			return p, o, false, c.finishing.Err()
		case failed && f.Kind == failure.FunctionNotFound && p.Target == nil && e.Version != "":
			e.Failure = f.Error() // no trigger can be mended, so it would only hold up the function's other calls
			return p, Outcome{Reason: v1.DeadOrphaned}, true, nil
		case failed && p.Retry.waits(f):
			p.trouble(e, f.Error())
			sleep.For(ctx, pause)
		case failed || err == nil:
			o.Reason, last = p.record(e, o.Response, f)
			return p, o, last, nil
		}
	}
	return p, o, false, ctx.Err()
}

func (c *Courier) send(ctx context.Context, e *event.Event, p *Policy) (*dispatch.Response, error) {
	if p.MaxAge > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, e.Accepted.Add(p.MaxAge))
		defer cancel()
	}
	e.Header.Set(event.IDHeader, e.ID)
	e.Header.Set(event.AttemptHeader, strconv.Itoa(e.Attempts+1))
	return c.Dispatcher.Send(c.finishing, ctx, e)
}

// record counts an attempt that got a response or else a failure, and says when the next is due.
func (p *Policy) record(e *event.Event, resp *dispatch.Response, f *failure.Error) (reason string, last bool) {
	e.Attempts++
	status := 0
	if f == nil {
		status = resp.Status
	}
	if last, reason = p.Retry.judge(e.Attempts, status, f); reason == "" {
		return "", true
	}
	if f != nil {
		p.trouble(e, f.Error())
	} else {
		trace, _ := url.PathUnescape(resp.Header.Get(dispatch.ErrorHeader))
		if trace == "" && utf8.Valid(resp.Body) {
			trace = strings.TrimSpace(fmt.Sprintf("%.200s", resp.Body))
		}
		p.trouble(e, strings.TrimSuffix(fmt.Sprintf("the function answered %d: %s", status, trace), ": "))
	}
	if e.NotBefore = time.Now().Add(p.Retry.pause(e.Attempts)); !last && p.expiredAt(e, e.NotBefore) {
		return v1.DeadExpired, true
	}
	return reason, last
}

func (p *Policy) trouble(e *event.Event, message string) {
	if e.Failure = fmt.Sprintf("%.4000s", message); p.Trouble != nil {
		p.Trouble(e.Failure)
	}
}

// conclude passes an outcome on, and keeps the dead letter if there is one.
func (c *Courier) conclude(ctx context.Context, e *event.Event, p *Policy, o Outcome, right queue.Right) (Outcome, error) {
	var spare bool
	var refusal error
	err := c.persist(ctx, e, p, func(ctx context.Context) (err error) {
		if p.Conclude != nil {
			spare, err = p.Conclude(ctx, e, o)
		}
		if errors.Is(err, ErrRefused) {
			spare, refusal, err = false, err, nil
		}
		return err
	})
	if refusal != nil && o.Reason == "" {
		o.Reason = v1.DeadResultRefused
		p.trouble(e, refusal.Error())
	} else if refusal != nil {
		p.trouble(e, e.Failure+"; "+refusal.Error())
	}
	if err == nil && o.Reason != "" {
		err = c.persist(ctx, e, p, func(ctx context.Context) error { return c.Bury(ctx, e, o, spare, right) })
	}
	if err == nil {
		c.Count(e, cmp.Or(o.Reason, "success"))
	}
	return o, err
}

// Bury keeps an event as a dead letter.
func (c *Courier) Bury(ctx context.Context, e *event.Event, o Outcome, spare bool, right queue.Right) error {
	err := c.Queue.Bury(ctx, &event.Letter{Event: *e, Reason: o.Reason, Died: time.Now(), Response: o.Answer()}, spare, right)
	if spare && errors.Is(err, queue.ErrFull) {
		c.note(e, "failed (%s), and is not kept as a dead letter: %v", o.Reason, err)
		return nil
	} else if err != nil {
		return fmt.Errorf("keep a dead letter: %w", err)
	}
	c.note(e, "is a dead letter (%s); see 'stoke fn dlq show %s'", o.Reason, e.ID)
	return nil
}

func (c *Courier) note(e *event.Event, format string, args ...any) {
	c.Note(store.Key{Namespace: e.Owner.Namespace, Name: e.Function}, e.ID, "event "+e.ID+" "+fmt.Sprintf(format, args...))
}

// persist repeats a step that must not be left out. Once ctx has ended, it tries only once more.
func (c *Courier) persist(ctx context.Context, e *event.Event, p *Policy, step func(context.Context) error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := step(c.finishing)
		if err == nil || ctx.Err() != nil || c.finishing.Err() != nil {
			return err
		}
		c.complaints.Do(func() {
			c.Log.Warn("cannot finish an event; trying again", "kind", e.Owner.Kind, "object", e.Owner.Key().String(), "id", e.ID, "error", err)
		})
		if p.Trouble != nil {
			p.Trouble(err.Error())
		} else if p.Conclude != nil && pause == firstPause {
			c.note(e, "has run, and waits: %v", err)
		}
		sleep.For(ctx, pause)
	}
}

// The pauses after a source or the queue has failed.
const firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second
