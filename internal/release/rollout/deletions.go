package rollout

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file decides which objects a release deletes, besides the objects that its changes name.

// declaredObjects returns the stored objects that a subject's releases have declared.
func declaredObjects(view *store.View, subject store.Key) []v1.Object {
	return slices.DeleteFunc(view.InProject(subject), kind.IsStaged)
}

// pruneUndeclared deletes the objects that the subject's earlier releases declared, and that this release does not.
func (p *plan) pruneUndeclared() {
	for _, obj := range declaredObjects(p.View, p.request.subject) {
		if p.byID[idOf(obj)] == nil {
			p.entryFor(idOf(obj)).after = nil
		}
	}
}

// keepTopicTriggers handles a topic that moves to another function, as it does when its function is renamed.
// The topic's trigger is pointed at that function, and keeps its old name. A new trigger would lose the messages that are waiting.
func (p *plan) keepTopicTriggers() {
	declared := declaredObjects(p.View, p.request.subject)
	for _, e := range p.entriesOf(kind.MessageQueueTrigger) {
		wanted, isWanted := e.after.(*v1.MessageQueueTrigger)
		if !isWanted || e.before != nil {
			continue
		}
		i := slices.IndexFunc(declared, func(obj v1.Object) bool {
			old, isTrigger := obj.(*v1.MessageQueueTrigger)
			return isTrigger && p.byID[idOf(old)] == nil && old.Namespace == wanted.Namespace &&
				old.Spec.Topic == wanted.Spec.Topic && old.Spec.MessageQueueType == wanted.Spec.MessageQueueType
		})
		if i < 0 {
			continue
		}
		kept := userState(declared[i]).(*v1.MessageQueueTrigger)
		kept.Spec.FunctionReference = wanted.Spec.FunctionReference
		kept.Labels = labels.Merge(kept.Labels, wanted.Labels)
		p.entryFor(idOf(kept)).after = kept
		e.after = nil
	}
}

// pruneOwnedObjects deletes what belongs to the functions that are deleted. The server would delete those objects anyway,
// but a rollback can bring back only what is in the plan.
func (p *plan) pruneOwnedObjects() {
	for _, e := range p.entriesOf(kind.Function) {
		if e.before == nil || e.after != nil {
			continue
		}
		for _, obj := range p.View.OwnedBy(e.key) {
			callsOtherFunction := kind.Of(obj).IsTrigger() && !kind.Uses(obj, kind.Function, e.key.Name)
			if !callsOtherFunction {
				p.deleteIfUnused(idOf(obj))
			}
		}
	}
}

// pruneOldPackages deletes the packages that were deployed for a function, once the function has moved to a newer such package.
func (p *plan) pruneOldPackages() {
	for _, e := range p.entriesOf(kind.Function) {
		fn, exists := e.after.(*v1.Function)
		if !exists {
			continue
		}
		current := p.result(packageOf(fn))
		if current == nil || !kind.IsCreatedFor(current.(*v1.Package), fn.Name) {
			continue
		}
		for _, obj := range p.View.OwnedBy(e.key) {
			if kind.Of(obj) == kind.Package {
				p.deleteIfUnused(idOf(obj))
			}
		}
	}
}

// deleteIfUnused deletes an object, unless the plan has an entry for it or something will still need it.
func (p *plan) deleteIfUnused(id objectID) {
	if p.byID[id] == nil && p.current(id) != nil && p.findUser(id) == nil {
		p.entryFor(id).after = nil
	}
}

// keepObjectsInUse cancels the deletion of each object that another object, or a workflow run, will still need.
// It goes through the kinds from last to first, because an object that is kept needs objects of the earlier kinds.
func (p *plan) keepObjectsInUse() {
	for _, e := range slices.Backward(p.entriesOf(kind.All...)) {
		if e.before == nil || e.after != nil {
			continue
		}
		if user := p.findUser(e.objectID); user != nil {
			e.after = e.before
			p.skippedChanges = append(p.skippedChanges, describeKept(e, user))
		} else if need := p.describeNeedOfRuns(e.objectID); need != "" {
			e.after = e.before
			p.skippedChanges = append(p.skippedChanges, need)
		}
	}
}

func describeKept(e *entry, user v1.Object) string {
	return fmt.Sprintf("%s is used by %s, so it stays", e, kind.Title(user))
}

// findUser returns an object that will prevent the deletion of another object after the release, or nil.
func (p *plan) findUser(id objectID) v1.Object {
	candidates := slices.Clone(p.newUsers()[id])
	for _, user := range p.View.UsersOf(id.kind, id.key) {
		candidates = append(candidates, p.result(idOf(user)))
	}
	return firstBlockingUser(id, candidates)
}

// firstBlockingUser returns the first candidate that prevents the deletion of an object, or nil. A candidate may be nil.
func firstBlockingUser(id objectID, candidates []v1.Object) v1.Object {
	for _, user := range candidates {
		if user != nil && slices.Contains(kind.Of(user).BlocksDeletionOf, id.kind) && kind.Uses(user, id.kind, id.key.Name) {
			return user
		}
	}
	return nil
}

// newUsers maps each object to the objects that the release writes and that refer to it. It is computed at the first call.
func (p *plan) newUsers() map[objectID][]v1.Object {
	if p.usersByID != nil {
		return p.usersByID
	}
	p.usersByID = map[objectID][]v1.Object{}
	for _, e := range p.entries {
		if e.after == nil {
			continue
		}
		for _, ref := range kind.References(e.after) {
			used := idFor(e.after, ref)
			p.usersByID[used] = append(p.usersByID[used], e.after)
		}
	}
	return p.usersByID
}

func packageOf(fn *v1.Function) objectID {
	return objectID{kind.Package, store.SameNamespace(fn, fn.Spec.Package.PackageRef.Name)}
}

func environmentOf(fn *v1.Function) objectID {
	return objectID{kind.Environment, store.SameNamespace(fn, fn.Spec.Environment.Name)}
}
