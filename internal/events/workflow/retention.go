package workflow

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/runstore"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/storage/database"
)

// This file deletes runs that have ended, and wakes the runs whose code has been deleted so that they fail.

// sweepInterval is how often old runs are deleted.
const sweepInterval = time.Minute

func (e *Engine) sweepPeriodically(ctx context.Context) {
	for {
		if err := errors.Join(e.wakeRunsWithoutCode(ctx), e.deleteOldRuns(ctx)); err != nil {
			e.warn(ctx, "cannot delete old workflow runs; trying again later", err)
		}
		select {
		case <-time.After(sweepInterval):
		case <-e.workflowDeleted:
		case <-ctx.Done():
			return
		}
	}
}

func (e *Engine) wakeRunsWithoutCode(ctx context.Context) error {
	for program := range runstore.CountRunning(e.DB) {
		version := store.Key{Namespace: program.Workflow.Namespace, Name: program.Version}
		if program.Version == "" || e.View.Versions.Get(version) != nil {
			continue
		}
		err := e.DB.Write(ctx, func(tx *database.Tx) error {
			runstore.MakeDue(tx, program, time.Now())
			return nil
		})
		if err != nil {
			return err
		}
		e.scheduleAt(program.Workflow, time.Now())
	}
	return nil
}

func (e *Engine) deleteOldRuns(ctx context.Context) error {
	for _, workflow := range runstore.Workflows(e.DB) {
		var err error
		if definition := e.View.Workflows.Get(workflow); definition != nil && definition.Spec.HistoryRetention != nil {
			err = e.applyHistoryRetention(ctx, workflow, definition.Spec.HistoryRetention)
		} else if e.Retention > 0 {
			err = e.applyDefaultRetention(ctx, workflow)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// applyDefaultRetention leaves a run that has a WorkflowRun, since it lasts as long as that object.
func (e *Engine) applyDefaultRetention(ctx context.Context, workflow store.Key) error {
	cutoff := time.Now().Add(-e.Retention)
	filter := runstore.Filter{Namespace: workflow.Namespace, Workflow: workflow.Name, HasEnded: true, EndedBefore: cutoff}
	_, err := e.deleteWhere(ctx, filter, func(row *runstore.Run) bool { return row.Resource == "" })
	return err
}

func (e *Engine) applyHistoryRetention(ctx context.Context, workflow store.Key, retention *v1.HistoryRetention) error {
	count := 0
	filter := runstore.Filter{Namespace: workflow.Namespace, Workflow: workflow.Name, HasEnded: true}
	_, err := e.deleteWhere(ctx, filter, func(row *runstore.Run) bool {
		count++
		isSurplus := retention.MaxCount != nil && *retention.MaxCount > 0 && count > *retention.MaxCount
		isTooOld := retention.MaxAge != nil && retention.MaxAge.Duration > 0 && time.Since(row.Finished) > retention.MaxAge.Duration
		return isSurplus || isTooOld
	})
	return err
}

// Delete deletes a run that has ended, together with any WorkflowRun for it.
func (e *Engine) Delete(ctx context.Context, key store.Key) error {
	row, err := findRun(e.reader(ctx), key)
	if err != nil {
		return e.asRefusal(ctx, err)
	}
	if row.Phase == v1.RunRunning {
		return failure.RunConflict.New("run %s has not ended; cancel it first", row.ID)
	}
	_, err = e.deleteRuns(ctx, []runstore.Run{*row})
	return e.asRefusal(ctx, err)
}

// DeleteEnded deletes the runs that a filter selects and that have ended. It returns their number.
func (e *Engine) DeleteEnded(ctx context.Context, filter runstore.Filter) (int, error) {
	filter.HasEnded = true
	count, err := e.deleteWhere(ctx, filter, func(*runstore.Run) bool { return true })
	return count, e.asRefusal(ctx, err)
}

// deleteWhere calls shouldDelete for each run that a filter selects, newest first, and deletes the runs for which it returns true.
func (e *Engine) deleteWhere(ctx context.Context, filter runstore.Filter, shouldDelete func(*runstore.Run) bool) (total int, err error) {
	err = runstore.EachPage(e.reader(ctx), filter, func(rows []runstore.Run) error {
		count, err := e.deleteRuns(ctx, slices.DeleteFunc(rows, func(row runstore.Run) bool { return !shouldDelete(&row) }))
		total += count
		return err
	})
	return total, err
}

// deleteRuns deletes some runs that have ended, apart from any that has been retried since it was read.
func (e *Engine) deleteRuns(ctx context.Context, rows []runstore.Run) (count int, err error) {
	if len(rows) == 0 {
		return 0, nil
	}
	// The objects go first. If the server stopped in between, an object with no run could otherwise start again.
	for _, row := range rows {
		if err := e.deleteResource(ctx, &row); err != nil {
			return 0, err
		}
	}
	err = e.DB.Write(ctx, func(tx *database.Tx) error {
		count = 0
		for _, row := range rows {
			stored, err := runstore.Find(tx, row.Key())
			if err != nil {
				return err
			}
			if stored == nil && row.Resource != "" {
				count++ // The controller has seen the object go, and has deleted the run already.
			}
			if stored == nil || stored.Sequence != row.Sequence || !stored.Finished.Equal(row.Finished) {
				continue
			}
			count++
			if err := runstore.Delete(tx, stored); err != nil {
				return err
			}
		}
		return nil
	})
	for _, row := range rows {
		e.releaseVersion(&row)
	}
	return count, err
}

func (e *Engine) deleteResource(ctx context.Context, row *runstore.Run) error {
	resource := e.View.WorkflowRuns.Get(row.Key()).DeepCopy()
	if resource == nil || string(resource.UID) != row.Resource {
		return nil
	}
	resource.ResourceVersion = "" // Any state of this object may be deleted.
	_, err := store.Write(ctx, e.View, store.Store.Delete, resource)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// releaseVersion lets a run's version be collected, if the version no longer serves and no other run needs it.
func (e *Engine) releaseVersion(row *runstore.Run) {
	fn := e.View.Functions.Get(row.WorkflowKey())
	isOldVersion := fn != nil && row.Version != "" && row.Version != fn.Status.Version
	if isOldVersion && !runstore.IsNeeded(e.DB, runstore.Program{Workflow: row.WorkflowKey(), Version: row.Version}) {
		e.OnVersionUnneeded(row.WorkflowKey())
	}
}

// ListResourceRuns returns the key of each run that a WorkflowRun has asked for.
func (e *Engine) ListResourceRuns(ctx context.Context) (keys []store.Key, err error) {
	err = runstore.EachPage(e.reader(ctx), runstore.Filter{HasResource: true}, func(rows []runstore.Run) error {
		for _, row := range rows {
			keys = append(keys, row.Key())
		}
		return nil
	})
	return keys, err
}
