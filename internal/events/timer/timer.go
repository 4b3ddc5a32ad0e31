// Package timer is the controller for time triggers, which call a function on a cron schedule.
//
// A timer's status serves as its queue. One status write adds a firing to the pending list and advances
// the time of the next run. The function is then called, and a second write removes the firing.
// A new leader therefore never creates the same firing twice, and delivers any firings that were left pending.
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
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/schedule"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
)

const (
	// maxSleep is the longest that the controller waits between checks of a timer.
	// It limits how late a timer fires after the clock is changed or the machine is suspended.
	maxSleep = 30 * time.Second
	// maxPreloadLead and minPreloadLead bound how long before a run the timer's function is loaded.
	maxPreloadLead = 5 * time.Second
	minPreloadLead = 250 * time.Millisecond
)

// A Controller fires timers and writes their status.
type Controller struct {
	view      *store.View
	deliverer *delivery.Deliverer
	load      func(context.Context, *v1.FunctionVersion) error
	loop      *reconcile.Loop
	tasks     sync.WaitGroup

	mu     sync.Mutex
	timers map[store.Key]*timerState
}

// A timerState is the part of a timer's state that is kept in memory and not in the timer's status.
type timerState struct {
	uid types.UID

	// mu guards the fields below. It is also held during each write of the timer's status,
	// so that no firing is started from an outdated status.
	mu           sync.Mutex
	started      map[string]bool               // IDs of firings whose delivery has started.
	finished     []v1.FiringResult             // Results that are not in the status yet.
	waiters      map[string]chan<- v1.TimerRun // Calls of Fire that wait for a result, by firing ID.
	preloadedFor time.Time                     // The time of the last run for which the function was preloaded.
}

func (s *timerState) hasStartedLocked(id string) bool { return s.started[id] }

// New returns a controller, which does nothing until Run is called.
// The controller calls load shortly before a run, to start an instance of the version that will be called.
func New(view *store.View, deliverer *delivery.Deliverer, load func(context.Context, *v1.FunctionVersion) error) *Controller {
	c := &Controller{view: view, deliverer: deliverer, load: load, timers: map[store.Key]*timerState{}}
	c.loop = reconcile.NewLoop(deliverer.Log, c.reconcile)
	view.Timers.OnChange(store.OnLatest(func(timer *v1.TimeTrigger) { c.loop.Add(store.KeyOf(timer)) }))
	reconcile.WatchTargets(view, view.Timers, c.loop)
	deliverer.Register(kind.TimeTrigger, c.deliveryPolicy)
	return c
}

// Run fires timers until ctx ends. It then waits until the calls in flight have ended and their results are recorded.
func (c *Controller) Run(ctx context.Context) {
	c.loop.Run(ctx, 8)
	c.tasks.Wait()
}

// stateOf returns a timer's in-memory state, which it creates if the timer is new.
// If timer is nil because it was deleted, stateOf discards the state and returns nil.
func (c *Controller) stateOf(key store.Key, timer *v1.TimeTrigger) *timerState {
	c.mu.Lock()
	defer c.mu.Unlock()
	if timer == nil {
		delete(c.timers, key)
		return nil
	}
	state := c.timers[key]
	if state == nil || state.uid != timer.UID {
		state = &timerState{uid: timer.UID, started: map[string]bool{}, waiters: map[string]chan<- v1.TimerRun{}}
		c.timers[key] = state
	}
	return state
}

// writeStatusLocked records the finished firings in a timer's status, applies edit, and stores the status in one write.
// It returns the updated timer. The caller must hold state.mu.
func (c *Controller) writeStatusLocked(ctx context.Context, key store.Key, state *timerState, edit func(*v1.TimeTrigger)) (*v1.TimeTrigger, error) {
	timer := c.view.Timers.Get(key)
	if timer == nil || timer.UID != state.uid {
		return nil, apierrors.NewNotFound(kind.TimeTrigger.Resource(), key.Name)
	}
	timer, err := reconcile.UpdateStatus(ctx, c.view, timer, func(timer *v1.TimeTrigger) {
		for _, result := range state.finished {
			finishFiring(&timer.Status, result)
		}
		edit(timer)
	})
	if err != nil {
		return nil, err
	}
	for _, result := range state.finished {
		delete(state.started, result.ID)
	}
	state.finished = nil
	return timer, nil
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	state := c.stateOf(key, c.view.Timers.Get(key))
	if state == nil {
		return nil
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	timer, err := c.writeStatusLocked(ctx, key, state, func(timer *v1.TimeTrigger) { c.advanceStatusLocked(timer, state) })
	if err != nil {
		// Retry soon. The loop's own back-off grows to minutes, which would delay the timer.
		c.loop.AddAfter(time.Second, key)
		return err
	}
	if !condition.Ready(timer).IsTrue() {
		return nil
	}
	for _, firing := range runnableFirings(timer) {
		if !state.started[firing.ID] {
			state.started[firing.ID] = true
			c.tasks.Go(func() { c.deliver(ctx, timer, state, firing) })
		}
	}
	c.prepareNextRunLocked(ctx, timer, state)
	return nil
}

// advanceStatusLocked sets a timer's Ready condition, and adds any firing that is due to the timer's status.
func (c *Controller) advanceStatusLocked(timer *v1.TimeTrigger, state *timerState) {
	ready := condition.Valid(timer)
	cron, err := schedule.Parse(timer.Spec.Cron)
	if err == nil && ready.IsTrue() {
		ready = reconcile.TargetsReady(c.view, timer)
		advance(timer, cron, time.Now(), !ready.IsTrue(), state.hasStartedLocked)
	}
	condition.Set(&timer.Status.Conditions, timer, v1.ConditionReady, ready)
}

// prepareNextRunLocked schedules the timer's next reconcile. If the next run is near, it also preloads the timer's function.
func (c *Controller) prepareNextRunLocked(ctx context.Context, timer *v1.TimeTrigger, state *timerState) {
	ref := &timer.Spec.FunctionReference
	nextRun := timer.Status.NextRun.Time
	fn := c.view.Functions.Get(store.SameNamespace(timer, ref.Name))
	if nextRun.IsZero() {
		return
	}
	untilRun := time.Until(nextRun)
	if fn == nil { // The timer starts a Workflow, which has nothing to load.
		c.loop.AddAfter(min(untilRun, maxSleep), store.KeyOf(timer))
		return
	}
	if untilPreload := untilRun - preloadLead(fn); untilPreload > 0 {
		c.loop.AddAfter(min(untilPreload, maxSleep), store.KeyOf(timer))
		return
	}
	version := c.view.Resolve(fn, kind.SingleCallee(ref).Pin)
	if version != nil && !state.preloadedFor.Equal(nextRun) {
		state.preloadedFor = nextRun
		c.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 2*maxPreloadLead)
			defer cancel()
			_ = c.load(ctx, version) // If the function cannot load, the firing itself reports the error.
		})
	}
	c.loop.AddAfter(untilRun, store.KeyOf(timer))
}

// preloadLead returns how long before a run a function should be loaded.
// A short idle timeout shortens the lead, because the instance would otherwise be stopped as idle before the run.
func preloadLead(fn *v1.Function) time.Duration {
	idleTimeout := time.Duration(*fn.Spec.IdleTimeout) * time.Second
	return min(maxPreloadLead, max(idleTimeout/2, minPreloadLead))
}

// deliver calls a timer's function for one firing, and records the result.
// If a call of Fire is waiting for this firing, deliver sends it the result.
func (c *Controller) deliver(ctx context.Context, timer *v1.TimeTrigger, state *timerState, firing v1.Firing) {
	key := store.KeyOf(timer)
	firingEvent := newEvent(timer, firing)
	outcome, err := c.deliverer.Deliver(ctx, firingEvent, func() *delivery.Policy {
		if latest := c.view.Timers.Get(key); latest == nil || latest.UID != timer.UID {
			return nil
		}
		return c.deliveryPolicy(key)
	})

	state.mu.Lock()
	defer state.mu.Unlock()
	result := v1.FiringResult{Firing: firing, Result: v1.FiringFailed}
	switch {
	case err != nil:
		result.Message = "it was interrupted: " + err.Error()
	case outcome.Reason != "":
		result.Message = strings.ToValidUTF8(fmt.Sprintf("%.1000s", firingEvent.Failure), "?")
	default:
		result.Result = v1.FiringSucceeded
	}
	// An interrupted firing is not recorded. It stays pending in the status, so that it is delivered again.
	if err == nil {
		state.finished = append(state.finished, result)
		c.recordFinishedLocked(ctx, key, state)
	}
	if waiter := state.waiters[firing.ID]; waiter != nil {
		waiter <- v1.TimerRun{FiringResult: result, Response: outcome.StoredResponse()}
	}
}

// recordFinishedLocked writes the finished firings to a timer's status. If the write fails, the reconcile loop retries it.
// During shutdown the loop has stopped, so this method retries the write itself.
func (c *Controller) recordFinishedLocked(ctx context.Context, key store.Key, state *timerState) {
	inFlightCtx := c.deliverer.InFlightContext()
	for {
		_, err := c.writeStatusLocked(inFlightCtx, key, state, func(*v1.TimeTrigger) {})
		if err == nil || apierrors.IsNotFound(err) || inFlightCtx.Err() != nil {
			return
		}
		if ctx.Err() == nil {
			c.loop.Add(key)
			return
		}
		retry.Sleep(inFlightCtx, 100*time.Millisecond)
	}
}

// newEvent returns the event that is delivered to a timer's function for a firing.
func newEvent(timer *v1.TimeTrigger, firing v1.Firing) *event.Event {
	e := &event.Event{ID: firing.ID, Owner: event.OwnerOf(timer), Accepted: firing.Time.Time}
	e.Method = timer.Spec.Method
	e.Header = http.Header{"X-Fission-Timer-Name": {timer.Name}}
	e.URL = "/"
	if subpath, err := url.ParseRequestURI(timer.Spec.Subpath); err == nil {
		e.URL = strings.ReplaceAll(subpath.RequestURI(), " ", "%20")
	}
	e.SetCloudEventHeaders("io.fission.timer", "", firing.Time.Time)
	return e
}

// deliveryPolicy returns the policy for delivering a timer's events, or nil if the timer does not exist.
func (c *Controller) deliveryPolicy(key store.Key) *delivery.Policy {
	timer := c.view.Timers.Get(key)
	if timer == nil {
		return nil
	}
	return &delivery.Policy{
		Target: &timer.Spec.FunctionReference,
		Retry:  delivery.TriggerRetry(timer.Spec.MaxRetries),
		MaxAge: timer.Spec.Deadline.Duration,
	}
}

// Fire starts a manual run of a timer, and waits for its result. If ctx ends first, the run continues in the background.
func (c *Controller) Fire(ctx context.Context, key store.Key) (v1.TimerRun, error) {
	timer := c.view.Timers.Get(key)
	if timer == nil {
		return v1.TimerRun{}, apierrors.NewNotFound(kind.TimeTrigger.Resource(), key.Name)
	}
	if ready := condition.Ready(timer); !ready.IsTrue() {
		return v1.TimerRun{}, apierrors.NewServiceUnavailable(fmt.Sprintf("timer %s is not ready: %s", key.Name, ready.Message))
	}
	state := c.stateOf(key, timer)
	now := time.Now()
	firing := v1.Firing{ID: firingID(timer, now) + "-" + event.NewID()[:6], Time: metav1.NewTime(now.Truncate(time.Second))}
	done := make(chan v1.TimerRun, 1)

	// Adding the firing to the status triggers a reconcile, which delivers the firing.
	var skipReason string
	state.mu.Lock()
	state.waiters[firing.ID] = done
	_, err := c.writeStatusLocked(ctx, key, state, func(timer *v1.TimeTrigger) {
		skipReason = addPending(timer, firing, state.hasStartedLocked)
	})
	state.mu.Unlock()
	defer func() {
		state.mu.Lock()
		defer state.mu.Unlock()
		delete(state.waiters, firing.ID)
	}()
	if err != nil || skipReason != "" {
		return v1.TimerRun{FiringResult: v1.FiringResult{Firing: firing, Result: v1.FiringSkipped, Message: skipReason}}, err
	}
	select {
	case run := <-done:
		return run, nil
	case <-ctx.Done():
		return v1.TimerRun{}, apierrors.NewServiceUnavailable("the server is stopping; " + firing.ID + " will still run")
	}
}
