package rollout

import (
	"context"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// undo takes back whatever part of the switch has happened. Like the switch, it loosens access only after the code has changed.
// It leaves alone the fields that other writers have changed since. A step that fails becomes a warning, and the other steps go on.
func (r *run) undo(ctx context.Context) {
	warnOf := func(err error) {
		if err != nil && ctx.Err() == nil {
			r.warnf("the release could not be undone completely: %v", err)
		}
	}
	warnOf(r.revertTriggers(ctx))
	warnOf(r.holdFunctions(ctx))
	warnOf(r.revertInputs(ctx))
	codeErr := r.revertFunctions(ctx)
	warnOf(codeErr)
	// New code that still serves may rely on the restrictions. So may the code that is released in place of a cancelled release.
	keepsRestrictions := codeErr != nil || r.ready.Reason == v1.ReasonCancelled
	warnOf(r.liftRestrictions(ctx, keepsRestrictions))
	warnOf(r.deleteNewObjects(ctx))
}

// revert takes an object from one state of its entry to another. If to is nil, it deletes the object.
// If from is nil, it creates the object again.
func (r *run) revert(ctx context.Context, e *entry, from, to v1.Object) (v1.Object, error) {
	return r.write(ctx, e.objectID, func(current v1.Object) (next v1.Object, err error) {
		switch {
		case e.before == nil && !r.hasCreated(current):
			return current, nil
		case to == nil || (current == nil && from != nil):
			return nil, nil
		case current == nil:
			next = userState(to)
		case from == nil:
			return current, nil
		default:
			next, err = setFieldsUnlessChanged(userState(current), from, to)
			if err != nil {
				return nil, err
			}
		}
		r.setServerAnnotations(next, current, e.OldAnnotations)
		if e.OldVersion != "" && e.Version != e.OldVersion {
			pinVersion(next, current, e.OldVersion)
		}
		return next, nil
	})
}

// revertTriggers gives triggers and aliases the states that they had while the code changed.
func (r *run) revertTriggers(ctx context.Context) error {
	statesDuringSwitch := r.plan.statesDuringSwitch()
	for _, e := range slices.Backward(r.plan.entriesOf(callerKinds...)) {
		if !e.isChange() || isNewProtectedRoute(e) {
			continue
		}
		target, isRestricted := statesDuringSwitch[e]
		if !isRestricted {
			target = e.before
		}
		if err := r.revertAndSync(ctx, e, e.after, target); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) revertAndSync(ctx context.Context, e *entry, from, to v1.Object) error {
	written, err := r.revert(ctx, e, from, to)
	if err != nil || e.kind != kind.HTTPTrigger {
		return err
	}
	return r.awaitRouters(ctx, written)
}

// revertInputs restores the old values, packages and environments. The new versions keep reading the staged copies meanwhile.
func (r *run) revertInputs(ctx context.Context) error {
	for _, e := range r.plan.entriesOf(kind.Secret, kind.ConfigMap, kind.Package, kind.Environment) {
		if e.before == nil || !e.needsWrite() {
			continue
		}
		if _, err := r.revert(ctx, e, e.after, e.before); err != nil {
			return err
		}
	}
	return r.awaitCopiedPackages(ctx)
}

func (r *run) revertFunctions(ctx context.Context) error {
	functions := slices.DeleteFunc(r.plan.entriesOf(kind.Function), func(e *entry) bool { return e.before == nil || !e.needsWrite() })
	for _, e := range functions {
		if _, err := r.revert(ctx, e, e.after, e.before); err != nil {
			return err
		}
	}
	for _, e := range functions {
		if e.OldVersion == "" || r.View.Functions.Get(e.key) == nil {
			continue
		}
		if err := r.awaitState(ctx, e, condition.Ready); err != nil {
			return err
		}
	}
	return nil
}

// liftRestrictions gives routes their old states, unless keepsRestrictions is set. It always deletes the routes of new functions.
func (r *run) liftRestrictions(ctx context.Context, keepsRestrictions bool) error {
	for _, restricted := range r.plan.restrictions() {
		if keepsRestrictions {
			r.warnf("%s keeps the restrictions that the release gave it", restricted.entry)
		} else if err := r.revertAndSync(ctx, restricted.entry, restricted.during, restricted.before); err != nil {
			return err
		}
	}
	for _, e := range r.plan.entriesOf(kind.HTTPTrigger) {
		if !isNewProtectedRoute(e) || (keepsRestrictions && !r.callsNewFunction(e.after)) {
			continue
		}
		if err := r.revertAndSync(ctx, e, e.after, nil); err != nil {
			return err
		}
	}
	return nil
}

// callsNewFunction reports whether a trigger calls a function that the release has created.
func (r *run) callsNewFunction(trigger v1.Object) bool {
	return slices.ContainsFunc(kind.Callees(trigger), func(callee kind.Callee) bool {
		e := r.plan.byID[idFor(trigger, kind.Reference{Kind: kind.Function, Name: callee.Function})]
		return e != nil && e.before == nil
	})
}

// deleteNewObjects deletes the functions and the inputs that the release has created, unless another writer has put an input to use.
func (r *run) deleteNewObjects(ctx context.Context) error {
	for _, e := range slices.Backward(r.plan.entriesOf(append(slices.Clone(inputKinds), kind.Function)...)) {
		if e.before != nil || e.after == nil || (e.kind != kind.Function && r.View.Functions.AnyUsing(e.kind, e.key)) {
			continue
		}
		if _, err := r.revert(ctx, e, e.after, nil); err != nil {
			return err
		}
	}
	return nil
}
