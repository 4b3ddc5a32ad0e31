package timer

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/schedule"
)

// This file decides; it does no I/O and reads no clock.

// mostPending bounds the firings of one timer that overlap.
const mostPending = 100

// advance brings a timer's status up to a time. held says that its function cannot be
// called, which counts as downtime. begun reports whether a firing is being delivered.
func advance(t *v1.TimeTrigger, s *schedule.Schedule, now time.Time, held bool, begun func(id string) bool) {
	status := &t.Status
	if status.ObservedCron != t.Spec.Cron {
		status.ObservedCron, status.NextRun = t.Spec.Cron, metav1.NewTime(s.Next(now))
	}
	rewind(t, s, now)
	if held || status.NextRun.IsZero() || now.Before(status.NextRun.Time) {
		return
	}
	due := s.Latest(status.NextRun.Time, now)
	status.NextRun = metav1.NewTime(s.Next(due))
	firing := v1.Firing{ID: idOf(t, due), Time: metav1.NewTime(due)}
	if late := now.Sub(due); late > t.Spec.Deadline.Duration {
		status.LastRun = &v1.FiringResult{Firing: firing, Result: v1.FiringMissed, Message: fmt.Sprintf("it was %v late, and the deadline is %v", late.Round(time.Second), t.Spec.Deadline.Duration)}
		return
	}
	if why := admit(t, firing, begun); why != "" {
		status.LastRun = &v1.FiringResult{Firing: firing, Result: v1.FiringSkipped, Message: why}
	}
}

// clockSkew is how far the clocks of two servers may differ. A smaller step back repeats no firing.
const clockSkew = 30 * time.Second

// rewind moves the next run back if the clock has been set back. It does not repeat the run that was made last.
func rewind(t *v1.TimeTrigger, s *schedule.Schedule, now time.Time) {
	next := s.Next(now)
	if wasRun(&t.Status, idOf(t, next)) {
		next = s.Next(next)
	}
	wasSetBack := s.Next(now.Add(clockSkew)).Before(t.Status.NextRun.Time)
	if wasSetBack && !next.IsZero() && next.Before(t.Status.NextRun.Time) {
		t.Status.NextRun = metav1.NewTime(next)
	}
}

// wasRun reports whether a firing is pending, or is the last that ended and was not missed.
func wasRun(status *v1.TimeTriggerStatus, id string) bool {
	last := status.LastRun
	return (last != nil && last.ID == id && last.Result != v1.FiringMissed) || slices.ContainsFunc(status.Pending, func(f v1.Firing) bool { return f.ID == id })
}

func idOf(t *v1.TimeTrigger, due time.Time) string {
	return t.Name + "@" + due.UTC().Format(time.RFC3339)
}

// admit adds a firing to those that are pending, or says why not.
func admit(t *v1.TimeTrigger, firing v1.Firing, begun func(id string) bool) (why string) {
	pending := &t.Status.Pending
	switch {
	case slices.ContainsFunc(*pending, func(f v1.Firing) bool { return f.ID == firing.ID }):
		return firing.ID + " is still running, from before the clock was set back"
	case t.Spec.Overlap == v1.OverlapSkip && len(*pending) > 0:
		return (*pending)[0].ID + " is still running"
	case len(*pending) >= mostPending:
		return fmt.Sprintf("%d firings are still running", mostPending)
	case t.Spec.Overlap == v1.OverlapWait && len(*pending) > 1:
		// The first may have begun before a restart. A run by hand has someone waiting for it.
		*pending = append((*pending)[:1], slices.DeleteFunc((*pending)[1:], func(f v1.Firing) bool { return !begun(f.ID) && f.ID == idOf(t, f.Time.Time) })...)
	}
	*pending = append(*pending, firing)
	return ""
}

// runnable returns the pending firings that may be in flight.
func runnable(t *v1.TimeTrigger) []v1.Firing {
	if t.Spec.Overlap == v1.OverlapAllow {
		return t.Status.Pending
	}
	return t.Status.Pending[:min(1, len(t.Status.Pending))]
}

// settle records a firing that has ended.
func settle(status *v1.TimeTriggerStatus, run v1.FiringResult) {
	if i := slices.IndexFunc(status.Pending, func(f v1.Firing) bool { return f.ID == run.ID }); i >= 0 {
		status.Pending, status.LastRun = slices.Delete(status.Pending, i, i+1), &run
	}
}
