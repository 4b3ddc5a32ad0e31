package rollout

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file takes in what other writers have changed while a release was building and loading.

// rebase takes in the changes that other writers have made to the plan's objects. It reports whether there were any.
// It returns an error if another writer has changed a field that the release changes too.
func (p *plan) rebase() (isOutdated bool, err error) {
	for _, e := range p.entries {
		hasChanged, err := e.rebase(p.current(e.objectID))
		if err != nil {
			return false, err
		}
		isOutdated = isOutdated || hasChanged
	}
	if isOutdated {
		return true, p.analyze()
	}
	// A route outside the plan may have been created, and a trial must not have been for nothing.
	return false, p.checkRoutes()
}

// rebase makes the entry start from the stored object, which may be nil.
func (e *entry) rebase(current v1.Object) (hasChanged bool, err error) {
	theirs := userState(current)
	isSameObject := e.stored != nil && current != nil && e.stored.GetUID() == current.GetUID()
	switch {
	case e.stored == nil && current == nil:
		return false, nil
	case isSameObject && areEqual(e.before, theirs):
		e.stored = current
		fn, isFunction := current.(*v1.Function)
		return isFunction && e.NeedsTrial && fn.Status.Version != e.OldVersion, nil
	case isSameObject:
		err = e.rebaseOnEdit(theirs)
	default:
		err = e.rebaseOnCreationOrDeletion(current)
	}
	e.setStored(current)
	return true, err
}

// rebaseOnEdit handles an object that another writer has edited. An object that is to be deleted is still deleted.
func (e *entry) rebaseOnEdit(theirs v1.Object) error {
	if e.after == nil {
		return nil
	}
	return e.merge(theirs)
}

// rebaseOnCreationOrDeletion handles an object that another writer has created, deleted, or deleted and created again.
func (e *entry) rebaseOnCreationOrDeletion(current v1.Object) error {
	isNeeded := e.isRequested && e.after != nil
	isDeletedAsPlanned := e.after == nil && current == nil
	// The server creates a built-in environment on first use, and the release's environment may replace that.
	isReplaceable := e.stored == nil && kind.IsAutomatic(current)
	switch {
	case !e.isChange() && !isNeeded:
		e.after = userState(current)
		return nil
	case isDeletedAsPlanned || isReplaceable:
		return nil
	case e.stored == nil:
		return fail(v1.ReasonConflict, "%s was created by someone else while the release ran", e)
	}
	return fail(v1.ReasonConflict, "%s was deleted while the release ran", e)
}

// merge makes the entry's changes on top of another writer's state of the object.
func (e *entry) merge(theirs v1.Object) error {
	merged, err := overwriteFields(theirs, e.before, e.after)
	if err != nil {
		return err
	}
	changedByThem := fieldmask.Changed(e.before, theirs)
	for _, path := range fieldmask.Changed(theirs, merged) {
		if fieldmask.Overlap(path, changedByThem) {
			return fail(v1.ReasonConflict, "%s of %s was changed by someone else while the release ran, and the release changes it too", path, e)
		}
	}
	e.after = merged
	return nil
}
