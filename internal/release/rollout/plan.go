package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A plan has an entry for each object that a release changes or must try.
type plan struct {
	*Controller
	request *request
	// entries are in the order of the request's changes. byID holds the same entries.
	entries []*entry
	byID    map[objectID]*entry
	// skippedChanges has a warning for each object that is not created or not deleted, although the request asks for that.
	skippedChanges []string
	// usersByID is the cache of newUsers.
	usersByID map[objectID][]v1.Object
}

// newPlan compares a request with the stored objects. It returns an error if the request cannot be carried out.
func (c *Controller) newPlan(ctx context.Context, q *request) (*plan, error) {
	p := &plan{Controller: c, request: q, byID: map[objectID]*entry{}}
	if q.Spec.Rollback != nil {
		if err := p.addRollback(ctx); err != nil {
			return nil, err
		}
	}
	if err := p.addChanges(); err != nil {
		return nil, err
	}
	p.keepFunctionsPrivate()
	p.dropDefaultRoutes(p.servesWorkflow)
	if q.Spec.Prune {
		p.keepTopicTriggers()
		p.pruneUndeclared()
	}
	p.pruneOwnedObjects()
	// A change of live settings does not wait for other releases, so it could take their new packages for old packages.
	if !q.changesOnlyLiveSettings() {
		p.pruneOldPackages()
	}
	p.keepObjectsInUse()
	return p, p.analyze()
}

// current returns a stored object, or nil. An object that is only staged counts as missing.
func (p *plan) current(id objectID) v1.Object {
	if obj := p.View.Get(id.kind, id.key); obj != nil && !kind.IsStaged(obj) {
		return obj
	}
	return nil
}

// result returns an object as the release leaves it, or nil.
func (p *plan) result(id objectID) v1.Object {
	if e := p.byID[id]; e != nil {
		return e.after
	}
	return p.current(id)
}

// entryFor returns an object's entry. If the plan has no entry for the object, it gets an entry that changes nothing.
func (p *plan) entryFor(id objectID) *entry {
	if e := p.byID[id]; e != nil {
		return e
	}
	e := &entry{objectID: id}
	e.setStored(p.current(id))
	e.after = e.before
	p.add(e)
	return e
}

func (p *plan) add(e *entry) {
	p.entries = append(p.entries, e)
	p.byID[e.objectID] = e
}

// entriesOf returns the entries of some kinds, kind by kind.
func (p *plan) entriesOf(kinds ...*kind.Kind) []*entry {
	var found []*entry
	for _, k := range kinds {
		for _, e := range p.entries {
			if e.kind == k {
				found = append(found, e)
			}
		}
	}
	return found
}

func (p *plan) hasChanges() bool { return slices.ContainsFunc(p.entries, (*entry).needsWrite) }

// summary returns the objects to list in the release's status, and the number of objects that change.
func (p *plan) summary() (listed []v1.ReleasedObject, changeCount int) {
	const maxListed = 200
	var unchanged []v1.ReleasedObject
	for _, e := range p.entriesOf(kind.All...) {
		obj := v1.ReleasedObject{Kind: e.kind.Name, Namespace: e.key.Namespace, Name: e.key.Name, Effect: e.effect(), PreviousVersion: e.OldVersion}
		if obj.Effect != v1.EffectUnchanged {
			listed = append(listed, obj)
		} else if e.after != nil {
			unchanged = append(unchanged, obj)
		}
	}
	changeCount = len(listed)
	listed = append(listed, unchanged...)
	return listed[:min(len(listed), maxListed)], changeCount
}

func (p *plan) addChanges() error {
	var errs []error
	var versions []*v1.FunctionVersion
	for _, change := range p.request.changes {
		if version, isVersion := change.object.(*v1.FunctionVersion); isVersion {
			versions = append(versions, version)
		} else if err := p.addChange(change); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return joinFirstFew(errs)
	}
	return p.addRestoredVersions(versions)
}

func (p *plan) addChange(c change) error {
	e := p.entryFor(idOf(c.object))
	e.isRequested = true
	wanted := userState(c.object)
	switch {
	case c.action == v1.ActionDelete:
		if e.before != nil && labels.SelectorFromSet(wanted.GetLabels()).Matches(labels.Set(e.before.GetLabels())) {
			e.after = nil
		}
		return nil
	case c.action == v1.ActionCreate && e.before != nil:
		return fail(v1.ReasonConflict, "%s already exists; change it with 'stoke %s update'", e, e.kind.Command)
	case c.action == v1.ActionUpdate && e.before == nil:
		return fail(v1.ReasonConflict, "%s does not exist in namespace %s", e, e.key.Namespace)
	}
	if err := p.checkNotTakenOver(c, e.before); err != nil {
		return err
	}

	fields := c.fields
	if c.action == v1.ActionDeclare {
		fields = p.declare(wanted, e.before, fields)
	}
	if e.before == nil || c.action == v1.ActionReplace {
		e.after = replacement(e.before, wanted)
	} else {
		after, err := copyFields(e.before, wanted, fields)
		if err != nil {
			return err
		}
		e.after = after
	}
	if fn, isFunction := c.object.(*v1.Function); isFunction {
		p.adjustFunction(e, fn, fields)
	}
	return nil
}

// replacement returns the state of an object that is replaced as a whole. before may be nil.
func replacement(before, wanted v1.Object) v1.Object {
	wanted.Default()
	if before == nil || !kind.IsLimited(before) {
		return wanted
	}
	// The server adds this annotation to what a limited token writes. Without it here, such an object would always seem changed.
	if hasSameSpec(before, wanted) {
		kind.SetAnnotation(wanted, kind.LimitedAnnotation, "true")
	}
	return wanted
}

// checkNotTakenOver returns an error if a deploy would take over an object that has the same name but serves another purpose.
func (p *plan) checkNotTakenOver(c change, stored v1.Object) error {
	if stored == nil || p.request.isRestore() {
		return nil
	}
	title := kind.Title(stored)
	if c.action == v1.ActionDeclare {
		project := stored.GetLabels()[kind.ProjectLabel]
		if project != "" && project != p.request.subject.Name {
			return fail(v1.ReasonConflict, "%s belongs to project %s; rename it here, or first delete its function", title, project)
		}
		if stored.GetAnnotations()[kind.SpecDirectoryAnnotation] != "" {
			return fail(v1.ReasonConflict, "%s was applied from a spec directory; delete it, or choose another name", title)
		}
	}
	function := c.object.GetLabels()[kind.DeployedLabel]
	switch k := kind.Of(stored); {
	case function == "" || c.action == v1.ActionReplace:
		return nil
	case k.IsTrigger() && !kind.Uses(stored, kind.Function, function):
		return fail(v1.ReasonConflict, "%s exists and calls another function; rename function %s, or delete the %s", title, function, k.Noun)
	case k == kind.Secret && stored.GetLabels()[kind.DeployedLabel] != function:
		return fail(v1.ReasonConflict, "%s exists, and --env-file did not make it; use it with --env-from secret/%s, or delete it", title, stored.GetName())
	}
	return nil
}

// declare marks wanted as belonging to the request's subject, and records its declared fields in it.
// It returns the fields to set, which include the fields of the stored object's last declaration. stored may be nil.
func (p *plan) declare(wanted, stored v1.Object, fields []string) []string {
	wanted.SetLabels(labels.Merge(wanted.GetLabels(), labels.Set{kind.ProjectLabel: p.request.subject.Name}))
	encoded, _ := json.Marshal(fieldmask.Union(fields)) // A list of strings can always be encoded.
	kind.SetAnnotation(wanted, kind.DeclaredFieldsAnnotation, string(encoded))

	earlier := slices.DeleteFunc(declaredFields(stored), func(path string) bool { return fieldmask.Check(wanted, path) != nil })
	marks := []string{"metadata.labels[" + kind.ProjectLabel + "]", "metadata.annotations[" + kind.DeclaredFieldsAnnotation + "]"}
	return fieldmask.Union(fields, earlier, marks)
}

// declaredFields returns the fields that an object's last declaration listed. obj may be nil.
func declaredFields(obj v1.Object) []string {
	var fields []string
	if obj != nil {
		_ = json.Unmarshal([]byte(obj.GetAnnotations()[kind.DeclaredFieldsAnnotation]), &fields) // An object may have no such list.
	}
	return fields
}

// adjustFunction fills in what depends on a function's serving version. wanted is the function as it was submitted.
func (p *plan) adjustFunction(e *entry, wanted *v1.Function, fields []string) {
	if p.request.isRestore() && e.before == nil {
		e.Version = wanted.Status.Version
	}
	// A canary for one release must start from the version that serves now, which may be newer than the version that the client saw.
	versioning := e.after.(*v1.Function).Spec.Versioning
	isForThisRelease := versioning != nil && versioning.Canary != nil && versioning.Canary.From != ""
	if isForThisRelease && e.stored != nil && slices.Contains(fields, "spec.versioning.canary") {
		versioning.Canary.From = cmp.Or(e.stored.(*v1.Function).Status.Version, versioning.Canary.From)
	}
}

// addRestoredVersions gives each new function its versions from a dump. A function that exists already keeps its own versions.
func (p *plan) addRestoredVersions(versions []*v1.FunctionVersion) error {
	for _, version := range versions {
		version = kind.WithoutServerAnnotations(version)
		version.Default()
		if problems := version.Validate(); len(problems) > 0 {
			return fail(v1.ReasonInvalid, "%s is invalid: %v", kind.Title(version), problems.ToAggregate())
		}
		if version.Name != kind.NumberedVersionName(version.Spec.FunctionName, version.Spec.Sequence) {
			return fail(v1.ReasonInvalid, "%s is not named for its function and its sequence number", kind.Title(version))
		}
		e := p.byID[objectID{kind.Function, store.SameNamespace(version, version.Spec.FunctionName)}]
		if e != nil && e.before == nil {
			e.restoredVersions = append(e.restoredVersions, version)
		}
	}
	for _, e := range p.entriesOf(kind.Function) {
		if p.request.isRestore() {
			e.PinsVersion = slices.ContainsFunc(e.restoredVersions, func(version *v1.FunctionVersion) bool { return version.Name == e.Version })
			if !e.PinsVersion {
				e.Version = ""
				e.restoredVersions = nil
			}
		}
	}
	return nil
}
