// Package release has the controllers that decide which version of each function serves calls.
//
// Every change to a function's code or settings creates a version, whichever client made the change.
// The first version serves at once. A later version serves only after it has passed a trial load
// and any canary. The package also resolves aliases, and deletes old versions and what a deleted function leaves behind.
//
// Package rollout builds on this package. It carries out a Release, which changes several objects together.
package release

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/secrets"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// packageChangeDelay is how long after a package changes its functions are reconciled.
	// If a function is updated within this time too, the two changes create one version.
	packageChangeDelay = 25 * time.Millisecond
	// healthChangeDelay is how long after a function's health changes the function is reconciled.
	// The delay limits the number of status writes that a crashing function causes.
	healthChangeDelay = 100 * time.Millisecond
	// heldChangeDelay limits the status writes of a function whose events keep failing.
	heldChangeDelay = time.Second
	// collectionDelay is how long the controller waits before it deletes a function's old versions.
	// It gives routes and aliases that are written along with the function time to refer to those versions.
	collectionDelay = 5 * time.Second
)

// Held is the Ready state of a function that a release has staged or holds.
var Held = condition.Progressing("a release is changing it")

// A Controller creates, releases and deletes the versions of functions.
// It writes the status of functions and of versions.
type Controller struct {
	// CountHeldEvents, if set, returns how many of a function's failed events wait for room among the dead letters.
	CountHeldEvents func(function store.Key) int64
	// IsNeededByRuns reports whether a workflow run needs a version. CountRunning returns how many of a function's runs have not ended.
	// By default there are no runs.
	IsNeededByRuns func(*v1.FunctionVersion) bool
	CountRunning   func(function store.Key) int64

	view           *store.View
	pool           *pool.Pool
	checkSupported func(*v1.Function) error
	loop           *reconcile.Loop
	trials         *trials
	evaluator      *canaryEvaluator
	// collection is the queue of functions that may have old versions to delete.
	collection *reconcile.Loop
}

// New returns a controller, which does nothing until Run is called.
// checkSupported must return an error if the backend cannot run a function.
func New(view *store.View, instances *pool.Pool, aggregator *metrics.Aggregator, checkSupported func(*v1.Function) error, log *slog.Logger) *Controller {
	c := &Controller{
		IsNeededByRuns: func(*v1.FunctionVersion) bool { return false },
		CountRunning:   func(store.Key) int64 { return 0 },
		view:           view,
		pool:           instances,
		checkSupported: checkSupported,
		evaluator:      newCanaryEvaluator(aggregator),
	}
	c.loop = reconcile.NewLoop(log, c.reconcile)
	c.trials = newTrials(instances, c.loop)
	c.collection = reconcile.NewLoop(log, c.applyRetention)
	view.OnUnpinned(func(key store.Key) {
		if version := view.Versions.Get(key); version != nil {
			c.collection.AddAfter(collectionDelay, functionKeyOf(version))
		}
	})

	view.Functions.OnChange(store.OnLatest(func(fn *v1.Function) { c.loop.Add(store.KeyOf(fn)) }))
	view.Versions.OnChange(store.OnLatest(func(version *v1.FunctionVersion) { c.loop.Add(functionKeyOf(version)) }))
	view.Packages.OnChange(store.OnLatest(func(pkg *v1.Package) {
		c.loop.AddAfter(packageChangeDelay, view.Functions.Using(kind.Package, store.KeyOf(pkg))...)
	}))
	view.Environments.OnChange(store.OnLatest(func(env *v1.Environment) {
		c.loop.Add(view.Functions.Using(kind.Environment, store.KeyOf(env))...)
	}))
	view.OnValuesChange(func(k *kind.Kind, key store.Key) { c.loop.Add(view.Functions.Using(k, key)...) })
	c.watchOwnedObjects()
	instances.OnHealthChange(func(function store.Key) { c.loop.AddAfter(healthChangeDelay, function) })
	return c
}

// Run reconciles functions until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.collection.Run(ctx, 1) })
	c.loop.Run(ctx, 8)
	c.trials.stop()
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	fn := c.view.Functions.Get(key)
	if err := c.UpdateOwnedObjects(ctx, key); err != nil {
		return err
	}
	if fn == nil {
		c.trials.forget(key)
		c.evaluator.forget(key)
		return nil
	}
	c.collection.AddAfter(collectionDelay, key)
	if err := c.MarkWorkflows(ctx, key); err != nil {
		return err
	}

	status := fn.Status.DeepCopy()
	c.evaluateCanary(fn, status)
	ready, err := c.advance(ctx, fn, status)
	if err != nil {
		return err
	}
	if hasPendingCanary(status) {
		c.loop.AddAfter(evaluationInterval, key)
	}
	c.setHealthCondition(fn, status)
	c.setDeadLetterCondition(fn, status)
	return c.syncAndWriteStatus(ctx, fn, status, ready)
}

// syncAndWriteStatus writes a function's new status. If the status sends calls to different versions,
// or makes the function ready, Ready is set only after every router has seen the change.
func (c *Controller) syncAndWriteStatus(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus, ready condition.State) error {
	trafficChanged := describeTraffic(status) != describeTraffic(&fn.Status)
	if trafficChanged {
		updated, err := c.writeStatus(ctx, fn, status, condition.Progressing("waiting for routers to switch to %s", describeTraffic(status)))
		if err != nil {
			return err
		}
		fn = updated
	}
	becomesReady := ready.IsTrue() && !condition.Ready(fn).IsTrue()
	if trafficChanged || becomesReady {
		if err := c.pool.Sync(ctx, store.MarkOf(fn)); err != nil {
			return err
		}
	}
	_, err := c.writeStatus(ctx, fn, status, ready)
	return err
}

func (c *Controller) writeStatus(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus, ready condition.State) (*v1.Function, error) {
	return reconcile.UpdateStatus(ctx, c.view, fn, func(fn *v1.Function) {
		fn.Status = *status.DeepCopy()
		condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, ready)
	})
}

// advance finds or creates the version that matches a function's spec, and releases that version if it can.
// It updates status in place, and returns the state for the function's Ready condition.
func (c *Controller) advance(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus) (condition.State, error) {
	status.ObservedValues = secrets.ResourceVersions(c.view, fn)
	if valid := condition.Valid(fn); !valid.IsTrue() {
		return valid, nil
	}
	if kind.MarkingRelease(fn) != "" {
		return Held, nil
	}
	if err := c.checkSupported(fn); err != nil {
		return condition.False(v1.ReasonUnsupported, "%v", err), nil
	}
	// A function from a dump serves its restored version at once, while its source is built again.
	if restored := c.view.VersionOf(fn, rolledBackTo(fn)); restored != nil && status.Version == "" {
		status.Version = restored.Name
		status.LatestVersion = restored.Name
	}

	inputs, err := c.findInputs(ctx, fn, status)
	if err != nil || !inputs.ready.IsTrue() {
		return inputs.ready, err
	}
	version, err := c.findOrCreateVersion(ctx, fn, inputs.pkg, inputs.env)
	if err != nil {
		return condition.State{}, err
	}
	status.LatestVersion = version.Name
	if status.Canary != nil && status.Canary.Version != version.Name {
		status.Canary = nil
	}
	return c.release(ctx, fn, version, inputs.env, status)
}

// release sets version as the serving version in status. If it would replace another version,
// it must first pass its trial load and any canary. release returns the state for the function's Ready condition.
func (c *Controller) release(
	ctx context.Context, fn *v1.Function, version *v1.FunctionVersion, env *v1.Environment, status *v1.FunctionStatus,
) (condition.State, error) {
	ready := condition.True
	if !kind.IsContainer(&fn.Spec) {
		ready = dependencyState(env, v1.ReasonEnvironmentNotReady)
	}
	values, err := secrets.Resolve(c.view, version)
	if err != nil {
		ready = condition.False(v1.ReasonValueNotFound, "%v", err)
	}

	serving := c.view.VersionOf(fn, status.Version)
	if serving != nil && serving.UID != version.UID {
		if !ready.IsTrue() {
			return ready, nil
		}
		ready = c.trialState(version, env, values.Revision)
		if !ready.IsTrue() {
			return ready, c.SetVersionReady(ctx, version, ready)
		}
		canaryState, blocksRelease := ensureCanary(fn, version, status)
		if canaryState.IsFalse() {
			return canaryState, c.SetVersionReady(ctx, version, canaryState)
		}
		if blocksRelease {
			return canaryState, nil
		}
	}
	c.trials.forget(store.KeyOf(fn))
	status.Version = version.Name
	status.Canary = nil
	return ready, c.SetVersionReady(ctx, version, condition.True)
}

// trialState returns the state of a version's trial load, and starts the trial if necessary.
// If the pool has delayed the start of the trial's instance, the message includes the reason.
func (c *Controller) trialState(version *v1.FunctionVersion, env *v1.Environment, valuesRevision string) condition.State {
	state := c.trials.resultOrStart(version, env, valuesRevision)
	if state.IsTrue() || state.IsFalse() {
		return state
	}
	if health, _ := c.pool.Health(version); health.Reason == v1.ReasonStartDelayed {
		state.Message += ": " + health.Message
	}
	return state
}

// versionInputs holds the environment and the package that a version is created from.
// For a container function both are empty objects.
type versionInputs struct {
	env *v1.Environment
	pkg *v1.Package
	// ready is True if env and pkg are set. Otherwise its message explains which is missing or not ready.
	ready condition.State
}

// findInputs looks up a function's environment and package, and records their generations in status.
func (c *Controller) findInputs(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus) (versionInputs, error) {
	status.ObservedEnvironmentGeneration = 0
	status.ObservedPackageGeneration = 0
	status.ObservedPackageDigest = ""
	if kind.IsContainer(&fn.Spec) {
		return versionInputs{env: &v1.Environment{}, pkg: &v1.Package{}, ready: condition.True}, nil
	}
	env, err := builder.EnsureEnvironment(ctx, c.view, store.SameNamespace(fn, fn.Spec.Environment.Name))
	if err != nil {
		return versionInputs{}, err
	}
	pkg := c.packageOf(fn)
	if pkg == nil {
		return versionInputs{ready: condition.False(v1.ReasonPackageNotFound, "package %s does not exist", fn.Spec.Package.PackageRef.Name)}, nil
	}
	status.ObservedPackageGeneration = pkg.Generation
	status.ObservedPackageDigest = pkg.Status.ContentHash
	if state := dependencyState(pkg, v1.ReasonPackageNotReady); !state.IsTrue() {
		return versionInputs{ready: state}, nil
	}
	if env == nil {
		return versionInputs{ready: condition.False(v1.ReasonEnvironmentNotFound, "environment %s does not exist", fn.Spec.Environment.Name)}, nil
	}
	status.ObservedEnvironmentGeneration = env.Generation
	return versionInputs{env: env, pkg: pkg, ready: condition.True}, nil
}

// dependencyState converts the Ready condition of a package or an environment into the Ready state
// of a function that depends on it. If the dependency has failed, the state has the given reason.
func dependencyState(dependency v1.Object, reason string) condition.State {
	state := condition.Ready(dependency)
	switch {
	case state.IsTrue():
		return state
	case state.IsFalse():
		return condition.False(reason, "%s %s: %s", kind.Of(dependency).Noun, dependency.GetName(), state.Message)
	}
	return condition.Progressing("waiting for %s %s", kind.Of(dependency).Noun, dependency.GetName())
}

// servingVersion returns the version that serves a function's calls, or nil.
func (c *Controller) servingVersion(fn *v1.Function) *v1.FunctionVersion {
	return c.view.Versions.Get(store.SameNamespace(fn, fn.Status.Version))
}

// packageOf returns the package that a function's spec refers to, or nil.
func (c *Controller) packageOf(fn *v1.Function) *v1.Package {
	return c.view.Packages.Get(store.SameNamespace(fn, fn.Spec.Package.PackageRef.Name))
}

// setHealthCondition copies the serving version's health from the pool into the Healthy condition of status.
// If the pool has no record of that version, the previous condition is kept, unless the serving version has just changed.
func (c *Controller) setHealthCondition(fn *v1.Function, status *v1.FunctionStatus) {
	version := c.view.Versions.Get(store.SameNamespace(fn, status.Version))
	if version == nil {
		return
	}
	if health, known := c.pool.Health(version); known {
		condition.Set(&status.Conditions, fn, v1.ConditionHealthy, health)
		return
	}
	if status.Version != fn.Status.Version {
		meta.RemoveStatusCondition(&status.Conditions, v1.ConditionHealthy)
		return
	}
	if previous := meta.FindStatusCondition(status.Conditions, v1.ConditionHealthy); previous != nil {
		previous.ObservedGeneration = fn.Generation
	}
}

// Load waits until a function's latest version has an instance, or returns the reason why the version cannot load.
// The outcome replaces the result of the version's trial load, so Load retries a trial that failed.
func (c *Controller) Load(ctx context.Context, key store.Key) error {
	fn := c.view.Functions.Get(key)
	if fn == nil {
		return apierrors.NewNotFound(kind.Function.Resource(), key.Name)
	}
	version := c.view.Versions.Get(store.SameNamespace(fn, fn.Status.LatestVersion))
	if version == nil {
		return apierrors.NewServiceUnavailable("the function has no version: " + condition.Ready(fn).Message)
	}
	err := c.pool.Load(ctx, version)
	if ctx.Err() == nil {
		c.trials.replaceResult(version, err)
		c.loop.Add(key)
	}
	return err
}
