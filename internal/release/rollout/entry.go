package rollout

import (
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// An entry is one object of a plan.
type entry struct {
	objectID
	// before and after are the object as the release finds it and as the release leaves it. Either is nil if the object does not exist.
	// Both have only the user's fields, with defaults and without the server's annotations.
	before, after v1.Object
	switchData

	// The remaining fields are used only until the switch begins.

	// stored is the whole object that before was taken from.
	stored v1.Object
	// isRequested is false for an object that is in the plan only because the release changes something that it uses.
	isRequested bool
	// restoredVersions are the versions that a new function gets from a dump.
	restoredVersions []*v1.FunctionVersion
	// trial is the version of a function that must be loaded before the switch, or nil.
	trial *v1.FunctionVersion
}

// switchData holds what the switch needs to know about an object, besides its two states. It is stored in the journal.
type switchData struct {
	// NewAnnotations are the server's annotations to set with the new state, and OldAnnotations those to set with the old state.
	// An empty value removes an annotation.
	NewAnnotations, OldAnnotations map[string]string `json:",omitempty"`
	// NeedsTrial is set if the object takes part in the builds and the trials.
	NeedsTrial bool `json:",omitempty"`
	// IsCopied is set if the trials use a staged copy of the object, because the object itself is in use.
	IsCopied bool `json:",omitempty"`

	// The remaining fields are for functions.

	// Version is the version that is to serve, and OldVersion is the version that served before.
	Version, OldVersion string `json:",omitempty"`
	// IsNewVersion is set if the release has created Version.
	IsNewVersion bool `json:",omitempty"`
	// PinsVersion is set if the function must serve the existing Version, with no canary. That is so in a rollback and in a restore.
	PinsVersion bool `json:",omitempty"`
	// HasCanaryOfValues is set if Version exists so that new values go through the function's canary, even with the same code.
	HasCanaryOfValues bool `json:",omitempty"`
	// NeedsHold is set if writing the function is not the only step of its switch.
	NeedsHold bool `json:",omitempty"`
}

// setStored makes obj, which may be nil, the object that the entry starts from.
func (e *entry) setStored(obj v1.Object) {
	e.stored = obj
	e.before = userState(obj)
}

// userState returns the fields of obj that an entry's states have. obj may be nil.
func userState(obj v1.Object) v1.Object {
	if obj == nil {
		return nil
	}
	return kind.WithoutServerAnnotations(obj)
}

func areEqual(a, b v1.Object) bool { return equality.Semantic.DeepEqual(a, b) }

// isChange reports whether the entry's two states differ.
func (e *entry) isChange() bool { return !areEqual(e.before, e.after) }

// needsWrite reports whether the switch has anything to do for the entry.
func (e *entry) needsWrite() bool {
	hasFissionFinalizer := e.stored != nil && len(kind.LiveFinalizers(e.stored)) < len(e.stored.GetFinalizers())
	return e.isChange() || len(e.NewAnnotations) > 0 || e.Version != e.OldVersion || (hasFissionFinalizer && e.isRequested)
}

func (e *entry) effect() string {
	switch {
	case !e.needsWrite():
		return v1.EffectUnchanged
	case e.before == nil:
		return v1.EffectCreated
	case e.after == nil:
		return v1.EffectDeleted
	}
	return v1.EffectUpdated
}

// overwriteFields returns current, with the fields in which from and to differ set as they are in to.
// The other fields keep whatever another writer has made of them.
func overwriteFields(current, from, to v1.Object) (v1.Object, error) {
	if areEqual(current, from) {
		return userState(to), nil
	}
	return mergeFields(current, to, fieldmask.Changed(from, to))
}

// setFieldsUnlessChanged is like overwriteFields, but leaves a field alone if another writer has changed it from its value in from.
func setFieldsUnlessChanged(current, from, to v1.Object) (v1.Object, error) {
	if areEqual(current, from) {
		return userState(to), nil
	}
	return mergeFields(current, to, fieldmask.Without(fieldmask.Changed(from, to), fieldmask.Changed(from, current)))
}

func mergeFields(current, to v1.Object, paths []string) (v1.Object, error) {
	merged, err := copyFields(current, to, paths)
	// The result may hold something that a limited token wrote, so it must stay limited.
	if err == nil && kind.IsLimited(current) && !hasSameSpec(merged, to) {
		kind.SetAnnotation(merged, kind.LimitedAnnotation, "true")
	}
	return merged, err
}

// hasSameSpec reports whether two objects differ only in their metadata and their status.
func hasSameSpec(a, b v1.Object) bool {
	withOtherSpec := userState(a)
	kind.CopySpec(withOtherSpec, b)
	return areEqual(withOtherSpec, userState(a))
}

func copyFields(target, source v1.Object, paths []string) (v1.Object, error) {
	result, err := fieldmask.Copy(target, source, paths)
	if err != nil {
		return nil, fail(v1.ReasonInvalid, "%s: %v", kind.Title(target), err)
	}
	result.Default()
	return result, nil
}
