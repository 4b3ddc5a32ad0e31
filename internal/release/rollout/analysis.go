package rollout

import (
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/runtimes"
)

// This file checks a plan whose states are known, and decides what must be built and tried.

// analyze returns an error if the plan cannot be carried out. Otherwise it fills in the switch data that does not depend on a build.
func (p *plan) analyze() error {
	if err := p.admitChanges(); err != nil {
		return err
	}
	if err := p.checkStateIsKept(); err != nil {
		return err
	}
	p.addAffectedObjects()
	if err := p.checkDependencies(); err != nil {
		return err
	}
	p.chooseTrials()
	return p.checkRoutes()
}

// admitChanges applies the rules of the API to each object that changes.
func (p *plan) admitChanges() error {
	var errs []error
	for _, e := range p.entries {
		if !e.isChange() {
			continue
		}
		err := checkNamespace(p.request.Caller, e.objectID)
		if err == nil && e.after != nil {
			err = admission.Admit(p.request.Caller, e.stored, e.after)
		}
		if err != nil {
			errs = append(errs, err)
		}
	}
	return joinFirstFew(errs)
}

// affectsInstances reports whether a change to a value, an environment or a package gives its functions new instances.
func (e *entry) affectsInstances() bool {
	if e.after == nil || e.before == nil {
		return e.after != nil
	}
	if env, isEnvironment := e.after.(*v1.Environment); isEnvironment {
		return !pool.IsSameRevision(e.before.(*v1.Environment), env)
	}
	return !hasSameSpec(e.before, e.after)
}

// addAffectedObjects adds the source packages and the serving functions that use a changed object, so that they are tried too.
func (p *plan) addAffectedObjects() {
	for _, e := range p.entriesOf(kind.Environment) {
		if !e.affectsInstances() {
			continue
		}
		for _, key := range p.View.Packages.Using(kind.Environment, e.key) {
			if pkg, exists := p.current(objectID{kind.Package, key}).(*v1.Package); exists && kind.IsSource(pkg) {
				p.entryFor(idOf(pkg))
			}
		}
	}
	for _, e := range p.entriesOf(inputKinds...) {
		if !p.changesInput(e.objectID) {
			continue
		}
		for _, key := range p.View.Functions.Using(e.kind, e.key) {
			if fn, exists := p.current(objectID{kind.Function, key}).(*v1.Function); exists && condition.Ready(fn).IsTrue() {
				p.entryFor(idOf(fn))
			}
		}
	}
}

// inputKinds are the kinds that functions are made from.
var inputKinds = kind.Where((*kind.Kind).PrecedesFunctions)

// changesInput reports whether the release changes what an object gives to its functions.
func (p *plan) changesInput(id objectID) bool {
	e := p.byID[id]
	if e == nil || e.after == nil || !id.kind.PrecedesFunctions() {
		return false
	}
	if pkg, isPackage := e.after.(*v1.Package); isPackage && kind.IsSource(pkg) && p.changesInput(builderOf(pkg)) {
		return true
	}
	return e.affectsInstances()
}

// builderOf returns the environment that builds a package.
func builderOf(pkg *v1.Package) objectID {
	return idFor(pkg, kind.Reference{Kind: kind.Environment, Name: pkg.Spec.Environment.Name})
}

// inputsOf returns the values, the environment and the package that a function names.
func inputsOf(fn v1.Object) []objectID {
	var ids []objectID
	for _, ref := range kind.Dependencies(fn) {
		if ref.Kind.PrecedesFunctions() {
			ids = append(ids, idFor(fn, ref))
		}
	}
	return ids
}

// notFoundReasons has the reason of a failure for each kind of object that must exist before a release is tried.
var notFoundReasons = map[*kind.Kind]string{
	kind.Environment: v1.ReasonEnvironmentNotFound,
	kind.Package:     v1.ReasonPackageNotFound,
	kind.Function:    v1.ReasonFunctionNotFound,
	kind.Secret:      v1.ReasonValueNotFound,
	kind.ConfigMap:   v1.ReasonValueNotFound,
}

// checkDependencies returns an error for each requested object that could not take effect, unless the release is lenient.
func (p *plan) checkDependencies() error {
	if p.request.Spec.Lenient || p.request.changesOnlyLiveSettings() {
		return nil
	}
	var errs []error
	for _, e := range p.entries {
		if !e.isRequested || e.after == nil {
			continue
		}
		if err := p.checkCanTakeEffect(e.after); err != nil {
			errs = append(errs, err)
		}
	}
	return joinFirstFew(errs)
}

// checkCanTakeEffect returns an error if an object will lack a dependency, or is a function that this backend cannot run.
func (p *plan) checkCanTakeEffect(obj v1.Object) error {
	var optional []kind.Reference
	switch obj := obj.(type) {
	case *v1.Function:
		if err := p.CheckSupported(obj); err != nil {
			return fail(v1.ReasonUnsupported, "%s cannot run: %v", kind.Title(obj), err)
		}
		optional = kind.OptionalValueSources(&obj.Spec)
	case *v1.Package:
		if !kind.IsSource(obj) {
			return nil
		}
	}
	for _, ref := range kind.Dependencies(obj) {
		isBuiltIn := ref.Kind == kind.Environment && runtimes.Named(ref.Name) != nil
		reason := notFoundReasons[ref.Kind]
		if reason == "" || isBuiltIn || slices.Contains(optional, ref) || p.isWorkflowResource(obj, ref) {
			continue
		}
		if needed := idFor(obj, ref); p.result(needed) == nil {
			return fail(reason, "%s needs %s, which does not exist in namespace %s", kind.Title(obj), needed, needed.key.Namespace)
		}
	}
	return nil
}

// chooseTrials marks the functions that must be tried, and the changed objects that those trials need.
// It runs again after a rebase, so it first forgets what no longer holds.
func (p *plan) chooseTrials() {
	for _, e := range p.entries {
		e.trial = nil
		e.IsNewVersion = false
		e.NeedsHold = false
		e.HasCanaryOfValues = false
		if e.after == nil {
			e.NeedsTrial = false
			e.IsCopied = false
		}
	}
	for _, e := range p.entriesOf(kind.Function) {
		if stored, exists := e.stored.(*v1.Function); exists {
			e.OldVersion = stored.Status.Version
		}
		if !e.PinsVersion {
			e.Version = e.OldVersion
		}
		e.NeedsTrial = e.after != nil && p.mustTry(e)
		if !e.NeedsTrial {
			continue
		}
		for _, input := range inputsOf(e.after) {
			p.markForTrials(input)
		}
	}
	for _, e := range p.entriesOf(kind.Package) {
		if e.isRequested && !p.request.Spec.Lenient {
			p.markForTrials(e.objectID)
		}
		if stored, exists := e.stored.(*v1.Package); exists && builder.OfferOutput(stored) != "" {
			e.OldAnnotations = map[string]string{kind.BuiltAnnotation: builder.OfferOutput(stored)}
		}
	}
}

// mustTry reports whether a function must be shown to load before the switch.
func (p *plan) mustTry(e *entry) bool {
	if p.request.changesOnlyLiveSettings() {
		return false
	}
	if e.isRequested && !p.request.Spec.Lenient {
		return true
	}
	// Otherwise the trial only protects a version that serves. A function that lacks something gets no new version anyway.
	isAffected := e.isChange() || slices.ContainsFunc(inputsOf(e.after), p.changesInput)
	return isAffected && e.OldVersion != "" && p.checkCanTakeEffect(e.after) == nil
}

// markForTrials makes an input take part in the trials, if the release changes it.
func (p *plan) markForTrials(id objectID) {
	e := p.byID[id]
	if !p.changesInput(id) || e.NeedsTrial {
		return
	}
	e.NeedsTrial = true
	// A new package or environment can be staged under its own name, unless a function is already waiting for that name.
	e.IsCopied = e.before != nil || e.kind.IsCore() || p.View.Functions.AnyUsing(e.kind, e.key)
	if pkg, isPackage := e.after.(*v1.Package); isPackage && kind.IsSource(pkg) {
		p.markForTrials(builderOf(pkg))
	}
}
