package release

import (
	"context"
	"log/slog"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Aliases keeps the status of aliases, which is what calls go by.
type Aliases struct {
	view *store.View
	sync func(context.Context, store.Mark) error
	loop *reconcile.Loop
}

// NewAliases returns a controller, which must be run. sync returns once every router has reached a mark.
func NewAliases(view *store.View, sync func(context.Context, store.Mark) error, log *slog.Logger) *Aliases {
	a := &Aliases{view: view, sync: sync}
	a.loop = reconcile.NewLoop(log, a.reconcile)
	ofFunction := func(function store.Key) { a.loop.Add(view.Aliases.Using(kind.Function, function)...) }
	view.Aliases.OnChange(store.Either(func(alias *v1.FunctionAlias) { a.loop.Add(store.KeyOf(alias)) }))
	view.Functions.OnChange(store.Either(func(fn *v1.Function) { ofFunction(store.KeyOf(fn)) }))
	view.Versions.OnChange(store.Either(func(v *v1.FunctionVersion) { ofFunction(store.Beside(v, v.Spec.FunctionName)) }))
	return a
}

// Run works until ctx ends.
func (a *Aliases) Run(ctx context.Context) { a.loop.Run(ctx, 4) }

func (a *Aliases) reconcile(ctx context.Context, key store.Key) (err error) {
	alias := a.view.Aliases.Get(key)
	if alias == nil {
		return nil
	}
	status := alias.Status.DeepCopy()
	state := a.resolve(alias, status)
	write := func(state condition.State) error {
		alias, err = reconcile.Status(ctx, a.view, alias, func(alias *v1.FunctionAlias) {
			alias.Status = *status.DeepCopy()
			condition.Set(&alias.Status.Conditions, alias, v1.ConditionReady, state)
		})
		return err
	}
	if state.IsTrue() && (status.ResolvedVersion != alias.Status.ResolvedVersion || !condition.Ready(alias).IsTrue()) {
		if write(condition.Progressing("telling routers")) != nil {
			return err
		} else if err := a.sync(ctx, store.MarkOf(alias)); err != nil {
			return err
		}
	}
	return write(state)
}

// resolve moves an alias to what its spec names, or says why it stays where it is.
func (a *Aliases) resolve(alias *v1.FunctionAlias, status *v1.FunctionAliasStatus) condition.State {
	s := &alias.Spec
	fn := a.view.Functions.Get(store.Beside(alias, s.FunctionName))
	if valid := condition.Valid(alias); !valid.IsTrue() {
		return valid
	} else if fn == nil {
		return condition.False(v1.ReasonFunctionNotFound, "function %s does not exist", s.FunctionName)
	}
	primary, secondary := kind.VersionName(fn.Name, s.Version), kind.VersionName(fn.Name, s.SecondaryVersion)
	for _, version := range versionsNamed(a.view, store.KeyOf(fn)) {
		if s.PackageDigest != "" && version.Spec.PackageDigest == s.PackageDigest && condition.Ready(version).IsTrue() {
			primary = version.Name
		}
	}
	if primary == "" {
		return condition.False(v1.ReasonVersionNotFound, "no version of function %s that has served has the digest %s", fn.Name, s.PackageDigest)
	}
	for _, name := range []string{primary, secondary} {
		switch version := a.view.VersionOf(fn, name); {
		case name == "":
		case version == nil:
			return condition.False(v1.ReasonVersionNotFound, "function %s has no version %s", fn.Name, name)
		case condition.Ready(version).Reason == v1.ReasonLoadFailed:
			return condition.False(v1.ReasonLoadFailed, "%s", condition.Ready(version).Message)
		case condition.Ready(version).Reason == v1.ReasonProgressing && condition.Ready(fn).Reason == v1.ReasonProgressing:
			return condition.Progressing("waiting for %s to load", name)
		}
	}
	if primary != status.ResolvedVersion {
		status.PreviousVersion = status.ResolvedVersion
	} else if secondary != "" {
		status.PreviousVersion = secondary
	}
	status.ResolvedVersion, status.Weight, status.SecondaryVersion = primary, *s.Weight, secondary
	return condition.True
}
