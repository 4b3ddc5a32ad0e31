package release

import (
	"context"
	"log/slog"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Aliases is the controller for FunctionAliases. It resolves each alias's spec to versions,
// and writes them in the alias's status. Calls are routed by the status, not by the spec.
type Aliases struct {
	view        *store.View
	syncRouters func(context.Context, store.Mark) error
	loop        *reconcile.Loop
}

// NewAliases returns a controller, which does nothing until Run is called.
// syncRouters must block until every router has seen the write to the store that a mark identifies.
func NewAliases(view *store.View, syncRouters func(context.Context, store.Mark) error, log *slog.Logger) *Aliases {
	a := &Aliases{view: view, syncRouters: syncRouters}
	a.loop = reconcile.NewLoop(log, a.reconcile)
	queueAliasesOf := func(function store.Key) { a.loop.Add(view.Aliases.Using(kind.Function, function)...) }
	view.Aliases.OnChange(store.OnLatest(func(alias *v1.FunctionAlias) { a.loop.Add(store.KeyOf(alias)) }))
	view.Functions.OnChange(store.OnLatest(func(fn *v1.Function) { queueAliasesOf(store.KeyOf(fn)) }))
	view.Versions.OnChange(store.OnLatest(func(version *v1.FunctionVersion) { queueAliasesOf(functionKeyOf(version)) }))
	return a
}

// Run reconciles aliases until ctx ends.
func (a *Aliases) Run(ctx context.Context) { a.loop.Run(ctx, 4) }

func (a *Aliases) reconcile(ctx context.Context, key store.Key) error {
	alias := a.view.Aliases.Get(key)
	if alias == nil {
		return nil
	}
	status := alias.Status.DeepCopy()
	ready := a.resolve(alias, status)

	versionChanged := status.ResolvedVersion != alias.Status.ResolvedVersion
	if ready.IsTrue() && (versionChanged || !condition.Ready(alias).IsTrue()) {
		updated, err := a.writeStatus(ctx, alias, status, condition.Progressing("waiting for routers to see the change"))
		if err != nil {
			return err
		}
		alias = updated
		if err := a.syncRouters(ctx, store.MarkOf(alias)); err != nil {
			return err
		}
	}
	_, err := a.writeStatus(ctx, alias, status, ready)
	return err
}

func (a *Aliases) writeStatus(ctx context.Context, alias *v1.FunctionAlias, status *v1.FunctionAliasStatus, ready condition.State) (*v1.FunctionAlias, error) {
	return reconcile.UpdateStatus(ctx, a.view, alias, func(alias *v1.FunctionAlias) {
		alias.Status = *status.DeepCopy()
		condition.Set(&alias.Status.Conditions, alias, v1.ConditionReady, ready)
	})
}

// resolve sets status to the versions that an alias's spec names, and returns True.
// If those versions cannot take calls, it leaves status unchanged and returns a state with the reason.
func (a *Aliases) resolve(alias *v1.FunctionAlias, status *v1.FunctionAliasStatus) condition.State {
	if valid := condition.Valid(alias); !valid.IsTrue() {
		return valid
	}
	spec := &alias.Spec
	fn := a.view.Functions.Get(store.SameNamespace(alias, spec.FunctionName))
	if fn == nil {
		return condition.False(v1.ReasonFunctionNotFound, "function %s does not exist", spec.FunctionName)
	}
	primary := a.primaryVersionName(fn, spec)
	if primary == "" {
		return condition.False(v1.ReasonVersionNotFound, "no version of function %s that has served has the digest %s", fn.Name, spec.PackageDigest)
	}
	if state := a.checkVersion(fn, primary); !state.IsTrue() {
		return state
	}
	secondary := kind.VersionName(fn.Name, spec.SecondaryVersion)
	if secondary != "" {
		if state := a.checkVersion(fn, secondary); !state.IsTrue() {
			return state
		}
	}

	if primary != status.ResolvedVersion {
		status.PreviousVersion = status.ResolvedVersion
	} else if secondary != "" {
		status.PreviousVersion = secondary
	}
	status.ResolvedVersion = primary
	status.Weight = *spec.Weight
	status.SecondaryVersion = secondary
	return condition.True
}

// primaryVersionName returns the name of the version that an alias selects by name or by digest.
// A digest selects the newest released version with that code. If there is no such version, the result is "".
func (a *Aliases) primaryVersionName(fn *v1.Function, spec *v1.FunctionAliasSpec) string {
	if spec.PackageDigest != "" {
		for _, version := range slices.Backward(ListVersions(a.view, store.KeyOf(fn))) {
			if version.Spec.PackageDigest == spec.PackageDigest && condition.Ready(version).IsTrue() {
				return version.Name
			}
		}
	}
	return kind.VersionName(fn.Name, spec.Version)
}

// checkVersion returns True if an alias may send calls to the named version of a function.
func (a *Aliases) checkVersion(fn *v1.Function, name string) condition.State {
	version := a.view.VersionOf(fn, name)
	if version == nil {
		return condition.False(v1.ReasonVersionNotFound, "function %s has no version %s", fn.Name, name)
	}
	ready := condition.Ready(version)
	switch {
	case ready.Reason == v1.ReasonLoadFailed:
		return condition.False(v1.ReasonLoadFailed, "%s", ready.Message)
	case ready.Reason == v1.ReasonProgressing && condition.Ready(fn).Reason == v1.ReasonProgressing:
		return condition.Progressing("waiting for %s to load", name)
	}
	return condition.True
}
