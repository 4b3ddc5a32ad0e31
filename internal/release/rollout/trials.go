package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/secrets"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file loads the versions that versions.go has chosen.

const (
	// maxParallelTrials equals the default size of a warm pool, so that no trial waits for a runtime to start.
	maxParallelTrials = 3
	// maxStartTime is how long a trial may wait for a runtime. The function's own limit on loading is added to it.
	maxStartTime = 10 * time.Minute
)

// tryVersions loads each function's trial version, and returns an error for every version that fails.
func (r *run) tryVersions(ctx context.Context) error {
	tried := slices.DeleteFunc(r.plan.entriesOf(kind.Function), func(e *entry) bool { return e.trial == nil })
	var mu sync.Mutex
	results := make(map[*entry]error, len(tried))
	var launcher sync.WaitGroup
	defer launcher.Wait()
	launcher.Go(func() {
		var loads errgroup.Group
		loads.SetLimit(maxParallelTrials)
		for _, e := range tried {
			loads.Go(func() error {
				err := r.try(ctx, e)
				mu.Lock()
				results[e] = err
				mu.Unlock()
				r.notify()
				return nil
			})
		}
		_ = loads.Wait() // The errors are in results.
	})

	var errs []error
	for _, e := range tried {
		var result error
		err := r.await(ctx, func() (hasResult bool) {
			r.setProgress(v1.ReleaseLoading, "%s", r.describeLoad(e))
			mu.Lock()
			defer mu.Unlock()
			result, hasResult = results[e]
			return hasResult
		})
		if err != nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if result != nil {
			errs = append(errs, result)
		} else {
			r.recordWhatRuns(e)
		}
	}
	return r.addWhatStillServes(joinFirstFew(errs))
}

// recordWhatRuns adds to the release's status what a function's trial has chosen to run, and the trial's warnings.
func (r *run) recordWhatRuns(e *entry) {
	report := r.Pool.Report(e.trial)
	for _, warning := range report.Warnings {
		r.warnf("%s: %s", e, warning)
	}
	for i, obj := range r.status.Objects {
		if obj.Kind == kind.Function.Name && obj.Namespace == e.key.Namespace && obj.Name == e.key.Name {
			r.status.Objects[i].Runs = fmt.Sprintf("%.700s", report.Runs)
		}
	}
}

// trialName names what a trial loads. A version that exists only for the trial has a name that would mean nothing to the user.
func trialName(e *entry) string {
	if kind.IsStaged(e.trial) {
		return e.String()
	}
	return e.trial.Name
}

func (r *run) describeLoad(e *entry) string {
	description := "loading " + e.Version
	if health, _ := r.Pool.Health(e.trial); health.Reason == v1.ReasonStartDelayed {
		return description + ": " + health.Message
	}
	return description
}

// try loads one function's trial version. If a new version fails, it is marked as failed, and so outlasts the release.
func (r *run) try(ctx context.Context, e *entry) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, err := secrets.Resolve(r.View, e.trial); err != nil {
		return fail(v1.ReasonValueNotFound, "%s cannot run: %v", e, err)
	}
	loadErr := r.load(ctx, e)
	if loadErr == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.View.Functions.Get(e.key) == nil {
		return fail(v1.ReasonConflict, "%s was deleted while the release ran", e)
	}
	result, isFinal := release.TrialResult(trialName(e), loadErr)
	if !isFinal {
		return fail(v1.ReasonRuntimeFailed, "%s", result.Message)
	}
	if e.IsNewVersion && e.trial.Name == e.Version {
		if err := r.setVersionReady(ctx, store.KeyOf(e.trial), result); err != nil {
			return err
		}
	}
	return fail(result.Reason, "%s", result.Message)
}

func (r *run) load(ctx context.Context, e *entry) error {
	execution := &e.after.(*v1.Function).Spec.InvokeStrategy.ExecutionStrategy
	timeout := maxStartTime + time.Duration(execution.SpecializationTimeout)*time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	if stored, exists := e.stored.(*v1.Function); exists && stored.Status.LatestVersion == e.trial.Name {
		// The function's controller may hold a failed trial of this version, and must learn of the new result.
		err = r.Functions.Load(ctx, e.key)
	} else {
		err = r.Pool.Load(ctx, e.trial)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it got no instance within %v", timeout)
	}
	return err
}

func (c *Controller) setVersionReady(ctx context.Context, key store.Key, ready condition.State) error {
	return retryWhileTemporary(ctx, c.Log, func() error {
		version := c.View.Versions.Get(key)
		if version == nil {
			return nil
		}
		return c.Functions.SetVersionReady(ctx, version, ready)
	})
}

// addWhatStillServes adds a line to the failure of a build or a trial, to say that the old code is still in place.
// It returns nil for nil.
func (r *run) addWhatStillServes(err error) error {
	if err == nil || context.Cause(r.cancellableCtx) != nil {
		return err
	}
	functions := r.plan.entriesOf(kind.Function)
	if len(functions) != 1 {
		return errors.Join(err, errors.New("nothing was changed"))
	}
	fn := r.View.Functions.Get(functions[0].key)
	if fn == nil || fn.Status.Version == "" || condition.Of(fn, v1.ConditionHealthy).Reason == v1.ReasonLoadFailed {
		return err
	}
	if trial := functions[0].trial; trial != nil && trial.Name == fn.Status.Version {
		return err // It is the serving version that has failed.
	}
	return errors.Join(err, fmt.Errorf("%s is still serving", fn.Status.Version))
}
