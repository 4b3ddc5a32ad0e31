// Package timer fires time triggers.
//
// A timer's status is its queue. One write adds a firing and moves the next run on, the
// call follows, and another write takes the firing off. So whoever leads next makes no
// firing twice, and finishes those that were left.
package timer

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/schedule"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

const (
	// longestSleep bounds how late a timer is when the clock is set, or the machine was suspended.
	longestSleep = 30 * time.Second
	// lead is how long before it is due a function is loaded.
	lead = 5 * time.Second
)

// A Controller fires timers and keeps their status.
type Controller struct {
	view    *store.View
	courier *trigger.Courier
	load    func(context.Context, *v1.FunctionVersion) error
	loop    *reconcile.Loop
	tasks   sync.WaitGroup

	mu     sync.Mutex
	timers map[store.Key]*memory
}

// A memory is what is known of a timer beside its status. Its mutex is held across each
// write of the status, so that no firing is started from a status that is out of date.
type memory struct {
	uid types.UID

	sync.Mutex
	begun   map[string]bool
	ended   []v1.FiringResult // not yet written
	waiters map[string]chan<- v1.TimerRun
	warmed  time.Time // the run for which the function was loaded
}

// New returns a controller, which must be run. load gives a version an instance.
func New(view *store.View, courier *trigger.Courier, load func(context.Context, *v1.FunctionVersion) error) *Controller {
	c := &Controller{view: view, courier: courier, load: load, timers: map[store.Key]*memory{}}
	c.loop = reconcile.NewLoop(courier.Log, c.reconcile)
	view.Timers.OnChange(store.Either(func(t *v1.TimeTrigger) { c.loop.Add(store.KeyOf(t)) }))
	reconcile.OnTargets(view, view.Timers, c.loop)
	courier.Register(kind.TimeTrigger, c.policy)
	return c
}

// Run works until ctx ends, and then waits for the calls in flight and records them.
func (c *Controller) Run(ctx context.Context) {
	c.loop.Run(ctx, 8)
	c.tasks.Wait()
}

func (c *Controller) memoryOf(key store.Key, t *v1.TimeTrigger) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t == nil {
		delete(c.timers, key)
	} else if m := c.timers[key]; m == nil || m.uid != t.UID {
		c.timers[key] = &memory{uid: t.UID, begun: map[string]bool{}, waiters: map[string]chan<- v1.TimerRun{}}
	}
	return c.timers[key]
}

// writeLocked records the firings that have ended, with any other edit, and returns the timer as it then is.
func (c *Controller) writeLocked(ctx context.Context, key store.Key, m *memory, edit func(*v1.TimeTrigger)) (*v1.TimeTrigger, error) {
	t := c.view.Timers.Get(key)
	if t == nil || t.UID != m.uid {
		return nil, apierrors.NewNotFound(kind.TimeTrigger.Resource(), key.Name)
	}
	t, err := reconcile.Status(ctx, c.view, t, func(t *v1.TimeTrigger) {
		for _, run := range m.ended {
			settle(&t.Status, run)
		}
		edit(t)
	})
	if err == nil {
		for _, run := range m.ended {
			delete(m.begun, run.ID)
		}
		m.ended = nil
	}
	return t, err
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	m := c.memoryOf(key, c.view.Timers.Get(key))
	if m == nil {
		return nil
	}
	m.Lock()
	defer m.Unlock()
	t, err := c.writeLocked(ctx, key, m, func(t *v1.TimeTrigger) {
		ready := condition.Valid(t)
		if err := c.courier.Queue.Absent(); err != nil {
			ready = condition.False(v1.ReasonUnsupported, "%v", err) // it would have nowhere to keep a dead letter
		}
		if s, err := schedule.Parse(t.Spec.Cron); err == nil && ready.IsTrue() {
			ready = reconcile.Targets(c.view, t)
			advance(t, s, time.Now(), !ready.IsTrue(), m.hasBegun)
		}
		condition.Set(&t.Status.Conditions, t, v1.ConditionReady, ready)
	})
	if err != nil {
		c.loop.AddAfter(time.Second, key) // the loop's own pause grows to minutes
		return err
	} else if !condition.Ready(t).IsTrue() {
		return nil
	}
	for _, firing := range runnable(t) {
		if !m.begun[firing.ID] {
			m.begun[firing.ID] = true
			c.tasks.Go(func() { c.fire(ctx, t, m, firing) })
		}
	}
	c.prepareLocked(ctx, t, m)
	return nil
}

func (m *memory) hasBegun(id string) bool { return m.begun[id] }

// prepareLocked loads the function if the next run is near, and sets the alarm.
func (c *Controller) prepareLocked(ctx context.Context, t *v1.TimeTrigger, m *memory) {
	ref, next := &t.Spec.FunctionReference, t.Status.NextRun.Time
	fn := c.view.Functions.Get(store.Beside(t, ref.Name))
	if fn == nil || next.IsZero() {
		return
	}
	wait := time.Until(next)
	// An instance that is loaded too early would be idle for long enough to be stopped.
	if early := wait - min(lead, max(time.Duration(*fn.Spec.IdleTimeout)*time.Second/2, 250*time.Millisecond)); early > 0 {
		wait = early
	} else if version := c.view.Resolve(fn, kind.Sole(ref).Pin); version != nil && !m.warmed.Equal(next) {
		m.warmed = next
		c.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 2*lead)
			defer cancel()
			_ = c.load(ctx, version) // the firing will say what is wrong
		})
	}
	c.loop.AddAfter(min(wait, longestSleep), store.KeyOf(t))
}

func (c *Controller) fire(ctx context.Context, t *v1.TimeTrigger, m *memory, firing v1.Firing) {
	key, e := store.KeyOf(t), eventOf(t, firing)
	outcome, err := c.courier.Deliver(ctx, e, func() *trigger.Policy {
		if now := c.view.Timers.Get(key); now == nil || now.UID != t.UID {
			return nil
		}
		return c.policy(key)
	})
	m.Lock()
	defer m.Unlock()
	run := v1.FiringResult{Firing: firing, Result: v1.FiringSucceeded}
	if err != nil {
		run.Result, run.Message = v1.FiringFailed, "it was broken off: "+err.Error() // and stays pending, if the timer does
	} else {
		if outcome.Reason != "" {
			run.Result, run.Message = v1.FiringFailed, strings.ToValidUTF8(fmt.Sprintf("%.1000s", e.Failure), "?")
		}
		m.ended = append(m.ended, run)
		c.recordLocked(ctx, key, m)
	}
	if waiter := m.waiters[firing.ID]; waiter != nil {
		waiter <- v1.TimerRun{FiringResult: run, Response: outcome.Answer()}
	}
}

// recordLocked writes the firings that have ended. The loop makes up for a write that fails, unless it has stopped.
func (c *Controller) recordLocked(ctx context.Context, key store.Key, m *memory) {
	for finishing := c.courier.Finishing(); ; sleep.For(finishing, 100*time.Millisecond) {
		_, err := c.writeLocked(finishing, key, m, func(*v1.TimeTrigger) {})
		if err == nil || apierrors.IsNotFound(err) || finishing.Err() != nil {
			return
		} else if ctx.Err() == nil {
			c.loop.Add(key)
			return
		}
	}
}

func eventOf(t *v1.TimeTrigger, firing v1.Firing) *event.Event {
	e := &event.Event{ID: firing.ID, Owner: event.OwnerOf(t), Accepted: firing.Time.Time}
	e.Method, e.URL, e.Header = t.Spec.Method, "/", http.Header{"X-Fission-Timer-Name": {t.Name}}
	if u, err := url.ParseRequestURI(t.Spec.Subpath); err == nil {
		e.URL = strings.ReplaceAll(u.RequestURI(), " ", "%20")
	}
	e.Describe("io.fission.timer", "", firing.Time.Time)
	return e
}

func (c *Controller) policy(key store.Key) *trigger.Policy {
	t := c.view.Timers.Get(key)
	if t == nil {
		return nil
	}
	return &trigger.Policy{
		Target: &t.Spec.FunctionReference, Retry: trigger.Retries(t.Spec.MaxRetries), MaxAge: t.Spec.Deadline.Duration,
		// A timer that fails every second must not fill the queue for all others.
		Conclude: func(_ context.Context, e *event.Event, _ trigger.Outcome) (spare bool, _ error) {
			return e.Attempts > 0, nil
		},
	}
}

// Fire runs a timer now, and returns how that ended. The firing goes on if ctx ends.
func (c *Controller) Fire(ctx context.Context, key store.Key) (v1.TimerRun, error) {
	t := c.view.Timers.Get(key)
	if t == nil {
		return v1.TimerRun{}, apierrors.NewNotFound(kind.TimeTrigger.Resource(), key.Name)
	} else if ready := condition.Ready(t); !ready.IsTrue() {
		return v1.TimerRun{}, apierrors.NewServiceUnavailable(fmt.Sprintf("timer %s is not ready: %s", key.Name, ready.Message))
	}
	m, now, ended := c.memoryOf(key, t), time.Now(), make(chan v1.TimerRun, 1)
	firing := v1.Firing{ID: idOf(t, now) + "-" + event.NewID()[:6], Time: metav1.NewTime(now.Truncate(time.Second))}

	var why string
	m.Lock()
	m.waiters[firing.ID] = ended
	_, err := c.writeLocked(ctx, key, m, func(t *v1.TimeTrigger) { why = admit(t, firing, m.hasBegun) })
	m.Unlock()
	defer func() {
		m.Lock()
		defer m.Unlock()
		delete(m.waiters, firing.ID)
	}()
	if err != nil || why != "" {
		return v1.TimerRun{FiringResult: v1.FiringResult{Firing: firing, Result: v1.FiringSkipped, Message: why}}, err
	}
	select {
	case run := <-ended:
		return run, nil
	case <-ctx.Done():
		return v1.TimerRun{}, apierrors.NewServiceUnavailable("the server is stopping; " + firing.ID + " will still run")
	}
}
