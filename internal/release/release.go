// Package release decides which version of each function serves. It makes a
// version for every change of code or settings, however the change arrived,
// and lets a later version serve only after it has loaded, and passed any canary.
// It also keeps aliases, undoes releases, and collects old versions.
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
	"github.com/stokefn/stoke/internal/resource/binding"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

const (
	// packagePause lets a change to a function catch up with the change to its
	// package, so that the two make one version.
	packagePause = 25 * time.Millisecond
	// healthPause bounds the status writes that a crashing function causes.
	healthPause = 100 * time.Millisecond
	// collectionPause lets what is being written with a function come to point at its versions.
	collectionPause = 5 * time.Second
)

// A Controller keeps the status of functions, and their versions.
type Controller struct {
	view   *store.View
	pool   *pool.Pool
	check  func(*v1.Function) error
	loop   *reconcile.Loop
	trials *trials
	jury   *jury
	// collection has the functions that may have versions to spare.
	collection *reconcile.Loop
}

// New returns a controller, which must be run. check says why the backend
// cannot run a function.
func New(view *store.View, p *pool.Pool, ledger *metrics.Ledger, check func(*v1.Function) error, log *slog.Logger) *Controller {
	c := &Controller{view: view, pool: p, check: check, jury: newJury(ledger)}
	c.loop = reconcile.NewLoop(log, c.reconcile)
	c.trials = newTrials(p, c.loop)
	c.collection = reconcile.NewLoop(log, c.collect)
	view.OnUnpinned(func(key store.Key) {
		if version := view.Versions.Get(key); version != nil {
			c.collection.AddAfter(collectionPause, store.Beside(version, version.Spec.FunctionName))
		}
	})

	view.Functions.OnChange(store.Either(func(fn *v1.Function) { c.loop.Add(store.KeyOf(fn)) }))
	view.Versions.OnChange(store.Either(func(v *v1.FunctionVersion) { c.loop.Add(store.Beside(v, v.Spec.FunctionName)) }))
	view.Packages.OnChange(store.Either(func(pkg *v1.Package) {
		c.loop.AddAfter(packagePause, view.Functions.Using(kind.Package, store.KeyOf(pkg))...)
	}))
	view.Environments.OnChange(store.Either(func(env *v1.Environment) {
		c.loop.Add(view.Functions.Using(kind.Environment, store.KeyOf(env))...)
	}))
	view.OnValues(func(k *kind.Kind, key store.Key) { c.loop.Add(view.Functions.Using(k, key)...) })
	p.OnHealth(func(function store.Key) { c.loop.AddAfter(healthPause, function) })
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.collection.Run(ctx, 1) })
	c.loop.Run(ctx, 8)
	c.trials.stop()
}

func (c *Controller) reconcile(ctx context.Context, key store.Key) error {
	fn := c.view.Functions.Get(key)
	if err := c.deleteOrphans(ctx, key, fn); err != nil || fn == nil {
		c.trials.forget(key)
		c.jury.dismiss(key)
		return err
	}
	c.collection.AddAfter(collectionPause, key)

	status := fn.Status.DeepCopy()
	c.reviewCanary(fn, status)
	state, err := c.advance(ctx, fn, status)
	if err != nil {
		return err
	} else if status.Canary != nil && status.Canary.Status == v1.CanaryPending {
		c.loop.AddAfter(reviewPause, key)
	}
	write := func(state condition.State) (err error) {
		fn, err = reconcile.Status(ctx, c.view, fn, func(fn *v1.Function) {
			fn.Status = *status.DeepCopy()
			condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, state)
		})
		return err
	}

	c.reportHealth(fn, status, status.Version != fn.Status.Version)
	moved := split(status) != split(&fn.Status)
	if moved {
		if err := write(condition.Progressing("telling routers of %s", split(status))); err != nil {
			return err
		}
	}
	if moved || (state.IsTrue() && !condition.Ready(fn).IsTrue()) {
		if err := c.pool.Sync(ctx, store.MarkOf(fn)); err != nil {
			return err
		}
	}
	return write(state)
}

// advance takes a function as far towards its spec as it can go now. It
// updates status, and returns what the Ready condition should say.
func (c *Controller) advance(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus) (condition.State, error) {
	status.ObservedValues = binding.Observed(c.view, fn)
	if valid := condition.Valid(fn); !valid.IsTrue() {
		return valid, nil
	}
	if err := c.check(fn); err != nil {
		return condition.False(v1.ReasonUnsupported, "%v", err), nil
	}
	if fn.Annotations[kind.RestoringAnnotation] != "" {
		return c.restore(ctx, fn, status)
	}

	env, pkg, state, err := c.inputs(ctx, fn, status)
	if err != nil || !state.IsTrue() {
		return state, err
	}
	version, err := c.versionFor(ctx, fn, pkg, env)
	if err != nil {
		return condition.State{}, err
	}
	if status.LatestVersion = version.Name; status.Canary != nil && status.Canary.Version != version.Name {
		status.Canary = nil
	}
	if !kind.IsContainer(&fn.Spec) {
		state = dependency(env, v1.ReasonEnvironmentNotReady)
	}
	values, err := binding.Resolve(c.view, version)
	if err != nil {
		state = condition.False(v1.ReasonValueNotFound, "%v", err)
	}
	if serving := c.serving(fn); serving != nil && serving.UID != version.UID {
		if !state.IsTrue() {
			return state, nil
		}
		if state = c.trials.verdict(version, env, values.Revision); !state.IsTrue() {
			if health, _ := c.pool.Health(version); !state.IsFalse() && health.Reason == v1.ReasonStartDelayed {
				state.Message += ": " + health.Message
			}
			return state, c.mark(ctx, version, state)
		}
		if state, held, err := c.holdBack(ctx, fn, version, status); held {
			return state, err
		}
	}
	c.trials.forget(store.KeyOf(fn))
	status.Version, status.Canary = version.Name, nil
	return state, c.mark(ctx, version, condition.True)
}

// inputs returns the environment and the package that a version is made from,
// or a state that says which is lacking. A container function's are blank.
func (c *Controller) inputs(ctx context.Context, fn *v1.Function, status *v1.FunctionStatus) (*v1.Environment, *v1.Package, condition.State, error) {
	status.ObservedEnvironmentGeneration, status.ObservedPackageGeneration, status.ObservedPackageDigest = 0, 0, ""
	if kind.IsContainer(&fn.Spec) {
		return &v1.Environment{}, &v1.Package{}, condition.True, nil
	}
	env, err := builder.Environment(ctx, c.view, store.Beside(fn, fn.Spec.Environment.Name))
	if err != nil {
		return nil, nil, condition.State{}, err
	}
	pkg := c.view.Packages.Get(store.Beside(fn, fn.Spec.Package.PackageRef.Name))
	if pkg == nil {
		return nil, nil, condition.False(v1.ReasonPackageNotFound, "package %s does not exist", fn.Spec.Package.PackageRef.Name), nil
	}
	status.ObservedPackageGeneration, status.ObservedPackageDigest = pkg.Generation, pkg.Status.ContentHash
	if state := dependency(pkg, v1.ReasonPackageNotReady); !state.IsTrue() {
		return nil, nil, state, nil
	}
	if env == nil {
		return nil, nil, condition.False(v1.ReasonEnvironmentNotFound, "environment %s does not exist", fn.Spec.Environment.Name), nil
	}
	status.ObservedEnvironmentGeneration = env.Generation
	return env, pkg, condition.True, nil
}

// dependency turns another object's readiness into that of a function which needs it.
func dependency(obj v1.Object, reason string) condition.State {
	switch state := condition.Ready(obj); {
	case state.IsTrue():
		return state
	case state.IsFalse():
		return condition.False(reason, "%s %s: %s", kind.Of(obj).Noun, obj.GetName(), state.Message)
	}
	return condition.Progressing("waiting for %s %s", kind.Of(obj).Noun, obj.GetName())
}

func (c *Controller) serving(fn *v1.Function) *v1.FunctionVersion {
	return c.view.Versions.Get(store.Beside(fn, fn.Status.Version))
}

// reportHealth sets the Healthy condition from what the pool knows, and keeps
// what it said before if the pool has no news of the same version.
func (c *Controller) reportHealth(fn *v1.Function, status *v1.FunctionStatus, switched bool) {
	version := c.view.Versions.Get(store.Beside(fn, status.Version))
	if version == nil {
		return
	}
	if health, known := c.pool.Health(version); known {
		condition.Set(&status.Conditions, fn, v1.ConditionHealthy, health)
	} else if switched {
		meta.RemoveStatusCondition(&status.Conditions, v1.ConditionHealthy)
	} else if last := meta.FindStatusCondition(status.Conditions, v1.ConditionHealthy); last != nil {
		last.ObservedGeneration = fn.Generation
	}
}

// Load gives the version that a function's spec asks for an instance, or says
// why it cannot have one. A version whose trial failed gets another.
func (c *Controller) Load(ctx context.Context, key store.Key) error {
	fn := c.view.Functions.Get(key)
	if fn == nil {
		return apierrors.NewNotFound(kind.Function.Resource(), key.Name)
	}
	version := c.view.Versions.Get(store.Beside(fn, fn.Status.LatestVersion))
	if version == nil {
		return apierrors.NewServiceUnavailable("the function has no version: " + condition.Ready(fn).Message)
	}
	err := c.pool.Load(ctx, version)
	if ctx.Err() == nil {
		c.trials.overrule(version, err)
		c.loop.Add(key)
	}
	return err
}
