package timer

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/schedule"
)

// The functions in this file decide when a timer fires. They do no I/O, and take the current time as an argument.

const (
	// maxPending is the most firings that a timer may have pending at once.
	maxPending = 100
	// maxClockSkew is how far the clocks of two servers may differ.
	// If the clock goes back by less than this, the next run stays where it is, so that no firing is repeated.
	maxClockSkew = 30 * time.Second
)

// advance updates a timer's status for the current time. If a run is due, advance adds it to the pending firings,
// or records it as missed or skipped. If several runs are overdue, only the latest is considered.
//
// paused means that the timer's function cannot be called. That is treated like server downtime: the run stays due.
// hasStarted reports whether the firing with an ID is being delivered.
func advance(timer *v1.TimeTrigger, cron *schedule.Schedule, now time.Time, paused bool, hasStarted func(id string) bool) {
	status := &timer.Status
	if status.ObservedCron != timer.Spec.Cron {
		status.ObservedCron = timer.Spec.Cron
		status.NextRun = metav1.NewTime(cron.Next(now))
	}
	rewindIfClockWentBack(timer, cron, now)
	if paused || status.NextRun.IsZero() || now.Before(status.NextRun.Time) {
		return
	}

	due := cron.Latest(status.NextRun.Time, now)
	status.NextRun = metav1.NewTime(cron.Next(due))
	firing := v1.Firing{ID: firingID(timer, due), Time: metav1.NewTime(due)}
	deadline := timer.Spec.Deadline.Duration
	if late := now.Sub(due); late > deadline {
		message := fmt.Sprintf("it was %v late, and the deadline is %v", late.Round(time.Second), deadline)
		status.LastRun = &v1.FiringResult{Firing: firing, Result: v1.FiringMissed, Message: message}
		return
	}
	skipReason := addPending(timer, firing, hasStarted)
	if skipReason != "" {
		status.LastRun = &v1.FiringResult{Firing: firing, Result: v1.FiringSkipped, Message: skipReason}
	}
}

// rewindIfClockWentBack moves a timer's next run earlier if the clock has been set back.
// It does not schedule the most recent run a second time.
func rewindIfClockWentBack(timer *v1.TimeTrigger, cron *schedule.Schedule, now time.Time) {
	next := cron.Next(now)
	if wasRun(&timer.Status, firingID(timer, next)) {
		next = cron.Next(next)
	}
	recordedNext := timer.Status.NextRun.Time
	clockWentBack := cron.Next(now.Add(maxClockSkew)).Before(recordedNext)
	if clockWentBack && !next.IsZero() && next.Before(recordedNext) {
		timer.Status.NextRun = metav1.NewTime(next)
	}
}

// wasRun reports whether the firing with an ID is pending, or is the timer's last run. A run that was missed does not count.
func wasRun(status *v1.TimeTriggerStatus, id string) bool {
	last := status.LastRun
	isLastRun := last != nil && last.ID == id && last.Result != v1.FiringMissed
	return isLastRun || pendingIndex(status, id) >= 0
}

// pendingIndex returns the index of the pending firing with an ID, or -1.
func pendingIndex(status *v1.TimeTriggerStatus, id string) int {
	return slices.IndexFunc(status.Pending, func(firing v1.Firing) bool { return firing.ID == id })
}

// firingID returns the ID of a timer's scheduled firing at a time. The ID of a manual run has a suffix after this.
func firingID(timer *v1.TimeTrigger, due time.Time) string {
	return timer.Name + "@" + due.UTC().Format(time.RFC3339)
}

// addPending adds a firing to a timer's pending firings, and returns "".
// If the firing must be skipped, addPending changes nothing and returns the reason.
func addPending(timer *v1.TimeTrigger, firing v1.Firing, hasStarted func(id string) bool) (skipReason string) {
	status := &timer.Status
	switch {
	case pendingIndex(status, firing.ID) >= 0:
		return firing.ID + " is still running, from before the clock was set back"
	case timer.Spec.Overlap == v1.OverlapSkip && len(status.Pending) > 0:
		return status.Pending[0].ID + " is still running"
	case len(status.Pending) >= maxPending:
		return fmt.Sprintf("%d firings are still running", maxPending)
	case timer.Spec.Overlap == v1.OverlapWait && len(status.Pending) > 1:
		// The new firing replaces scheduled firings that have not started. The first pending firing is always kept,
		// because it may have started before a restart. Manual runs are kept, because a user is waiting for each.
		kept := slices.DeleteFunc(status.Pending[1:], func(waiting v1.Firing) bool {
			isScheduled := waiting.ID == firingID(timer, waiting.Time.Time)
			return isScheduled && !hasStarted(waiting.ID)
		})
		status.Pending = append(status.Pending[:1], kept...)
	}
	status.Pending = append(status.Pending, firing)
	return ""
}

// runnableFirings returns the pending firings that the timer's overlap policy allows to run now.
func runnableFirings(timer *v1.TimeTrigger) []v1.Firing {
	pending := timer.Status.Pending
	if timer.Spec.Overlap == v1.OverlapAllow {
		return pending
	}
	return pending[:min(1, len(pending))]
}

// finishFiring removes a firing from the pending firings, and records it as the last run.
// It does nothing if the firing is not pending.
func finishFiring(status *v1.TimeTriggerStatus, result v1.FiringResult) {
	if i := pendingIndex(status, result.ID); i >= 0 {
		status.Pending = slices.Delete(status.Pending, i, i+1)
		status.LastRun = &result
	}
}
