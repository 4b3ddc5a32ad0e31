package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file reports a run's progress. Progress is written only while the run waits, so a quick release writes its status just twice.

const (
	// reportInterval is the shortest time between two writes of a release's progress.
	reportInterval = 200 * time.Millisecond
	maxWarnings    = 50
)

func (r *run) setProgress(phase, format string, args ...any) {
	// A release that is being undone keeps its phase, and the reason for its failure.
	if r.status.Phase != v1.ReleaseUndoing {
		r.status.Phase = phase
		r.ready = condition.Progressing(format, args...)
	}
}

// warnf adds a warning to the release's status, unless the status has that warning already.
func (r *run) warnf(format string, args ...any) {
	warning := fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))
	if len(r.status.Warnings) < maxWarnings && !slices.Contains(r.status.Warnings, warning) {
		r.status.Warnings = append(r.status.Warnings, warning)
	}
}

func (r *run) warnOfPlan() {
	for _, warning := range r.plan.warnings() {
		r.warnf("%s", warning)
	}
}

// await calls isDone after each change in the view, and at intervals, until isDone returns true. Meanwhile it reports the run's progress.
// If ctx ends first, await returns the cause.
func (r *run) await(ctx context.Context, isDone func() bool) error {
	for {
		changed := r.nextChange()
		if isDone() {
			return nil
		}
		if time.Since(r.lastReportAt) >= reportInterval && r.ready.Reason != "" {
			_ = r.writeStatus(ctx) // The next write makes up for a failure.
		}
		select {
		case <-changed:
		case <-time.After(reportInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// saveStatus writes the release's status, and tries again until that succeeds.
func (r *run) saveStatus(ctx context.Context) error {
	return retryWhileTemporary(ctx, r.Log, func() error { return r.writeStatus(ctx) })
}

// writeStatus makes one attempt to write the release's status. It does nothing if the release has been deleted.
func (r *run) writeStatus(ctx context.Context) error {
	r.lastReportAt = time.Now()
	stored := r.View.Releases.Get(store.KeyOf(r.release))
	if stored == nil || stored.UID != r.release.UID {
		return nil
	}
	_, err := reconcile.UpdateStatus(ctx, r.View, stored, func(edited *v1.Release) {
		conditions := edited.Status.Conditions
		edited.Status = *r.status.DeepCopy()
		edited.Status.Conditions = conditions
		condition.Set(&edited.Status.Conditions, edited, v1.ConditionReady, r.ready)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
