package reconcile

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// TargetsReady returns a true state if every function, version and alias that a trigger calls can serve.
// Otherwise the state describes the first target that cannot serve.
func TargetsReady(view *store.View, trigger v1.Object) condition.State {
	for _, callee := range kind.Callees(trigger) {
		if state := calleeState(view, trigger, callee); !state.IsTrue() {
			return state
		}
	}
	return condition.True
}

// calleeState returns a true state if a callee's function can serve, and so can any version or alias that the callee is pinned to.
func calleeState(view *store.View, trigger v1.Object, callee kind.Callee) condition.State {
	fn := view.Functions.Get(store.SameNamespace(trigger, callee.Function))
	if workflow := view.Workflows.Get(store.SameNamespace(trigger, callee.Function)); fn == nil && workflow != nil && callee.Pin == "" {
		return workflowState(workflow)
	}
	if state := functionState(fn, callee.Function); !state.IsTrue() {
		return state
	}
	if callee.Pin == "" {
		return condition.True
	}
	pinKey := store.SameNamespace(trigger, callee.Pin)
	if !callee.IsVersion() {
		return aliasState(view.Aliases.Get(pinKey), callee)
	}
	if view.Versions.Get(pinKey) == nil {
		return condition.False(v1.ReasonVersionNotFound, "function %s has no version %s", callee.Function, callee.Pin)
	}
	return condition.True
}

// workflowState returns a true state if runs of a Workflow can start. Its own functions need not exist until its steps call them.
func workflowState(workflow *v1.Workflow) condition.State {
	if valid := condition.Valid(workflow); !valid.IsTrue() {
		return condition.False(v1.ReasonFunctionNotReady, "workflow %s is not valid: %s", workflow.Name, valid.Message)
	}
	return condition.True
}

// functionState returns a true state if a function has a serving version. fn is nil if no function has the given name.
func functionState(fn *v1.Function, name string) condition.State {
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

// aliasState returns a true state if an alias belongs to the callee's function and resolves to a version. alias is nil if it does not exist.
func aliasState(alias *v1.FunctionAlias, callee kind.Callee) condition.State {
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

// WatchTargets adds a trigger to a loop whenever a function, version, alias or workflow that the trigger uses changes.
// Any such change can alter the result of [TargetsReady] for the trigger.
func WatchTargets[T v1.Object](view *store.View, triggers *store.Mirror[T], loop *Loop) {
	addTriggersUsing := func(target v1.Object) { loop.Add(triggers.Using(kind.Of(target), store.KeyOf(target))...) }
	view.Functions.OnChange(store.OnLatest(func(fn *v1.Function) { addTriggersUsing(fn) }))
	view.Versions.OnChange(store.OnLatest(func(version *v1.FunctionVersion) { addTriggersUsing(version) }))
	view.Aliases.OnChange(store.OnLatest(func(alias *v1.FunctionAlias) { addTriggersUsing(alias) }))
	// A trigger names a workflow as it names a function.
	view.Workflows.OnChange(store.OnLatest(func(workflow *v1.Workflow) { loop.Add(triggers.Using(kind.Function, store.KeyOf(workflow))...) }))
}
