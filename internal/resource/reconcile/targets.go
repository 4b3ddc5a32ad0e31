package reconcile

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// Targets says whether the functions that a trigger calls can answer.
func Targets(view *store.View, trigger v1.Object) condition.State {
	for _, callee := range kind.Callees(trigger) {
		if state := serves(view.Functions.Get(store.Beside(trigger, callee.Function)), callee.Function); !state.IsTrue() {
			return state
		}
		switch pin := store.Beside(trigger, callee.Pin); {
		case callee.Pin == "":
		case callee.IsVersion():
			if view.Versions.Get(pin) == nil {
				return condition.False(v1.ReasonVersionNotFound, "function %s has no version %s", callee.Function, pin.Name)
			}
		default:
			if state := resolves(view.Aliases.Get(pin), callee); !state.IsTrue() {
				return state
			}
		}
	}
	return condition.True
}

func serves(fn *v1.Function, name string) condition.State {
	switch {
	case fn == nil:
		return condition.False(v1.ReasonFunctionNotFound, "function %s does not exist", name)
	case fn.Status.Version != "":
		return condition.True
	case condition.Ready(fn).IsFalse():
		return condition.False(v1.ReasonFunctionNotReady, "function %s is not ready: %s", name, condition.Ready(fn).Message)
	}
	return condition.Progressing("waiting for function %s", name)
}

func resolves(alias *v1.FunctionAlias, callee kind.Callee) condition.State {
	switch {
	case alias == nil || alias.Spec.FunctionName != callee.Function:
		return condition.False(v1.ReasonVersionNotFound, "function %s has no version or alias %s", callee.Function, callee.Pin)
	case condition.Ready(alias).Reason == v1.ReasonProgressing:
		return condition.Progressing("waiting for alias %s", alias.Name)
	case alias.Status.ResolvedVersion == "":
		return condition.False(v1.ReasonVersionNotFound, "alias %s is not ready: %s", alias.Name, condition.Ready(alias).Message)
	}
	return condition.True
}

// OnTargets has a loop look at triggers whenever what [Targets] says of them may have changed.
func OnTargets[T v1.Object](view *store.View, triggers *store.Mirror[T], loop *Loop) {
	changed := func(obj v1.Object) { loop.Add(triggers.Using(kind.Of(obj), store.KeyOf(obj))...) }
	view.Functions.OnChange(store.Either(func(fn *v1.Function) { changed(fn) }))
	view.Versions.OnChange(store.Either(func(v *v1.FunctionVersion) { changed(v) }))
	view.Aliases.OnChange(store.Either(func(a *v1.FunctionAlias) { changed(a) }))
}
