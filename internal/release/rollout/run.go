package rollout

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// maxPreparations is how many times a release is prepared, if other writers keep changing its objects in the meantime.
const maxPreparations = 10

// A run carries out one release, in a goroutine of its own.
type run struct {
	*Controller
	// These fields do not change, so other runs may read them. release is the release as it was when the run started.
	release *v1.Release
	request *request
	claims  sets.Set[objectID]
	// cancellableCtx ends when cancel is called, with a [failure] as its cause. It also ends when the controller stops.
	cancellableCtx context.Context
	cancel         context.CancelCauseFunc
	// restrictsAccess is set if the plan makes a route stricter. Newer code must not then cancel the run.
	restrictsAccess atomic.Bool

	// blockers are the earlier runs that must end before this run begins.
	blockers []*run
	plan     *plan
	// status and ready are the release's next status. See status.go.
	status       v1.ReleaseStatus
	ready        condition.State
	lastReportAt time.Time
}

// execute takes the release from its stored phase to its end. If ctx ends first, the next leader continues the release.
func (r *run) execute(ctx context.Context) {
	var err error
	switch {
	case r.status.Journal != nil:
		err = r.loadPlan(ctx)
		if err != nil {
			r.warnf("the release may be partly in effect; submit it again")
		}
	default:
		err = r.prepare(r.cancellableCtx)
		if err == nil && r.plan.hasChanges() {
			err = r.beginSwitch(ctx)
		}
	}
	if err == nil && r.status.Journal != nil {
		err = r.switchOrUndo(ctx)
	}
	r.finish(ctx, err)
}

// prepare plans the release, builds its code, and loads its new versions. It changes nothing that serves.
func (r *run) prepare(ctx context.Context) error {
	if err := r.awaitTurn(ctx); err != nil {
		return err
	}
	err := retryWhileTemporary(ctx, r.Log, func() (err error) {
		r.plan, err = r.newPlan(ctx, r.request)
		return err
	})
	if err != nil {
		return err
	}
	for range maxPreparations {
		r.restrictsAccess.Store(r.plan.restrictsAccess())
		r.status.Objects, r.status.ChangeCount = r.plan.summary()
		if err := r.runSteps(ctx, r.stageInputs, r.awaitBuilds, r.stageVersions, r.tryVersions, r.adaptToWorkflows); err != nil {
			return err
		}
		isOutdated, err := r.plan.rebase()
		if err != nil {
			return err
		}
		if !isOutdated {
			return context.Cause(ctx)
		}
	}
	return fail(v1.ReasonConflict, "other writers kept changing the objects of the release; submit it again")
}

func (r *run) runSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// beginSwitch stores the plan as the release's journal. Once the status names the journal, the release is finished from that plan.
func (r *run) beginSwitch(ctx context.Context) error {
	var record *v1.SealedRecord
	err := retryWhileTemporary(ctx, r.Log, func() (err error) {
		record, err = r.storeJournal(ctx)
		return err
	})
	if err != nil {
		return err
	}
	r.status.Journal = record
	r.status.Build = nil
	r.warnOfPlan()
	r.setProgress(v1.ReleaseSwitching, "putting the changes into effect")
	return r.saveStatus(ctx)
}

// switchOrUndo puts the plan into effect. If that fails, it undoes the plan and returns the failure.
func (r *run) switchOrUndo(ctx context.Context) error {
	if r.status.Phase == v1.ReleaseUndoing {
		r.ready = condition.Ready(r.release)
	} else {
		err := r.switchOver(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		r.status.Phase = v1.ReleaseUndoing
		r.ready = failedState(err)
		_ = r.saveStatus(ctx) // The undoing must go on even if the release has been deleted.
	}
	r.undo(ctx)
	return fail(r.ready.Reason, "%s", r.ready.Message)
}

// finish removes what the release has staged, and writes the final status. outcome is nil if the release has succeeded.
func (r *run) finish(ctx context.Context, outcome error) {
	if ctx.Err() != nil {
		return
	}
	switchHasBegun := r.status.Journal != nil
	if err := errors.Join(r.cleanUp(ctx, string(r.release.UID), switchHasBegun), r.bindOwnedObjects(ctx)); err != nil {
		r.warnf("the release could not clean up: %v", err)
	}

	r.ready = condition.True
	switch {
	case outcome != nil:
		r.status.Phase = v1.ReleaseFailed
		r.ready = failedState(outcome)
	case switchHasBegun:
		r.status.Phase = v1.ReleaseSucceeded
	default:
		r.status.Phase = v1.ReleaseUnchanged
		r.warnOfPlan()
	}
	var unneededJournal *v1.SealedRecord
	if outcome != nil || !r.request.keepsHistory() {
		unneededJournal = r.status.Journal
		r.status.Journal = nil
	}
	r.status.Canary = nil
	r.status.FinishedAt = metav1.Now()
	if r.saveStatus(ctx) == nil {
		r.discard(ctx, r.release.Spec.Request)
		r.discard(ctx, unneededJournal)
	}
}

// bindOwnedObjects makes sure that the objects which the release has written are deleted with their functions.
func (r *run) bindOwnedObjects(ctx context.Context) error {
	if r.plan == nil {
		return nil
	}
	for _, e := range r.plan.entriesOf(kind.Function) {
		if err := retryWhileTemporary(ctx, r.Log, func() error { return r.Functions.UpdateOwnedObjects(ctx, e.key) }); err != nil {
			return err
		}
	}
	return nil
}
