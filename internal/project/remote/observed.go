package remote

import (
	"context"
	"slices"
	"strconv"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A controller may write an object's status before it has seen the latest change to that object's dependencies.
// The functions in this file recognize such a stale status, so that a command does not report it.

// awaitFinalStatus returns an object once its status is final, and reflects the current state of its dependencies.
func (s *Session) awaitFinalStatus(ctx context.Context, written v1.Object) (v1.Object, error) {
	isCurrent := func(v1.Object) bool { return true }
	var err error
	if fn, isFunction := written.(*v1.Function); isFunction {
		isCurrent, err = s.functionStatusCheck(ctx, fn)
	} else if kind.Of(written).CallsFunctions {
		isCurrent, err = s.callerStatusCheck(ctx, written)
	}
	if err != nil {
		return written, err
	}
	return s.Client.Like(written).Await(ctx, written.GetName(), func(obj v1.Object) bool {
		if condition.Ready(obj).Reason == v1.ReasonProgressing {
			return false
		}
		hasChangedAgain := obj.GetGeneration() > written.GetGeneration()
		return hasChangedAgain || isCurrent(obj)
	})
}

// fetchDependencies returns those of an object's dependencies that exist, and reports whether all of them do.
func (s *Session) fetchDependencies(ctx context.Context, obj v1.Object) (found []v1.Object, allExist bool, err error) {
	refs := kind.Dependencies(obj)
	for _, ref := range refs {
		dependency, err := s.Lookup(ctx, ref.Kind, store.SameNamespace(obj, ref.Name))
		if err != nil {
			return nil, false, err
		}
		if dependency != nil {
			found = append(found, dependency)
		}
	}
	return found, len(found) == len(refs), nil
}

// functionStatusCheck returns a test of whether a function's status reflects its package, its environment and its values as they are now.
func (s *Session) functionStatusCheck(ctx context.Context, written *v1.Function) (func(v1.Object) bool, error) {
	dependencies, _, err := s.fetchDependencies(ctx, written)
	var pkg *v1.Package
	var environmentGeneration int64
	for _, dependency := range dependencies {
		switch dependency := dependency.(type) {
		case *v1.Package:
			pkg = dependency
		case *v1.Environment:
			environmentGeneration = dependency.Generation
		}
	}
	return func(obj v1.Object) bool {
		fn := obj.(*v1.Function)
		if !hasObservedValues(fn, dependencies) {
			return false
		}
		switch condition.Ready(fn).Reason {
		case v1.ReasonInvalid, v1.ReasonUnsupported:
			return true
		case v1.ReasonPackageNotFound:
			return hasObservedPackage(fn, pkg)
		case v1.ReasonPackageNotReady:
			return hasObservedPackage(fn, pkg) && !s.hasPackageRecovered(ctx, fn)
		}
		return hasObservedPackage(fn, pkg) && fn.Status.ObservedEnvironmentGeneration >= environmentGeneration
	}, err
}

// hasObservedPackage reports whether a function's status reflects a package, which may be nil.
// A rebuild does not change a package's generation, so for a finished build the digests are compared too.
func hasObservedPackage(fn *v1.Function, pkg *v1.Package) bool {
	if pkg == nil {
		return true
	}
	isBuilt := kind.IsSource(pkg) && condition.Ready(pkg).Reason != v1.ReasonProgressing
	if isBuilt && fn.Status.ObservedPackageGeneration == pkg.Generation {
		return fn.Status.ObservedPackageDigest == pkg.Status.ContentHash
	}
	return fn.Status.ObservedPackageGeneration >= pkg.Generation
}

// hasPackageRecovered reports whether the package that a function's status blames is no longer failing.
// Uploading a lost archive again repairs a package, and does not change its generation.
func (s *Session) hasPackageRecovered(ctx context.Context, fn *v1.Function) bool {
	pkg, err := s.Client.Packages(fn.Namespace).Get(ctx, fn.Spec.Package.PackageRef.Name)
	return err == nil && !condition.Ready(pkg).IsFalse()
}

// hasObservedValues reports whether a function's status reflects every Secret and ConfigMap among its dependencies.
func hasObservedValues(fn *v1.Function, dependencies []v1.Object) bool {
	for _, dependency := range dependencies {
		ref := kind.Reference{Kind: kind.Of(dependency), Name: dependency.GetName()}
		if ref.Kind.IsCore() && isOlder(fn.Status.ObservedValues[ref.String()], dependency.GetResourceVersion()) {
			return false
		}
	}
	return true
}

// isOlder compares two resource versions. An empty resource version is the oldest.
func isOlder(a, b string) bool {
	numberA, _ := strconv.ParseUint(a, 10, 64)
	numberB, _ := strconv.ParseUint(b, 10, 64)
	return numberA < numberB
}

// callerStatusCheck is functionStatusCheck for a trigger, an alias or a canary.
// If everything that the caller needs is serving, a status which says that something is missing must be stale.
func (s *Session) callerStatusCheck(ctx context.Context, caller v1.Object) (func(v1.Object) bool, error) {
	dependencies, allExist, err := s.fetchDependencies(ctx, caller)
	if err != nil {
		return nil, err
	}
	allServe := allExist && allAreServing(caller, dependencies)
	var secretVersion string
	for _, dependency := range dependencies {
		if kind.Of(dependency) == kind.Secret {
			secretVersion = dependency.GetResourceVersion()
		}
	}
	getsIngress, err := s.getsIngress(ctx, caller)

	return func(obj v1.Object) bool {
		if trigger, ok := obj.(*v1.MessageQueueTrigger); ok && isOlder(trigger.Status.ObservedSecret, secretVersion) {
			return false
		}
		reason := condition.Ready(obj).Reason
		if getsIngress && reason == v1.ReasonReady {
			return condition.Of(obj, v1.ConditionExposed).Reason != v1.ReasonProgressing
		}
		blamesDependency := reason == v1.ReasonVersionNotFound || slices.Contains(waitingReasons, reason)
		return !allServe || !blamesDependency
	}, err
}

// allAreServing reports whether the functions, versions and aliases that a caller depends on can all take its calls.
func allAreServing(caller v1.Object, dependencies []v1.Object) bool {
	if alias, ok := caller.(*v1.FunctionAlias); ok && alias.Spec.PackageDigest != "" {
		return false // perhaps no version has that digest
	}
	for _, dependency := range dependencies {
		isServing := true
		switch dependency := dependency.(type) {
		case *v1.Function:
			isServing = dependency.Status.Version != ""
		case *v1.FunctionVersion:
			isServing = kind.Uses(caller, kind.Function, dependency.Spec.FunctionName)
		case *v1.FunctionAlias:
			isServing = kind.Uses(caller, kind.Function, dependency.Spec.FunctionName) && dependency.Status.ResolvedVersion != ""
		}
		if !isServing {
			return false
		}
	}
	return true
}

// AsksForIngress reports whether obj is a route that asks for an Ingress or an HTTPRoute.
func AsksForIngress(obj v1.Object) bool {
	route, isRoute := obj.(*v1.HTTPTrigger)
	return isRoute && (route.Spec.CreateIngress || route.Spec.RouteConfig != nil)
}

// getsIngress reports whether obj is a route for which the server creates an Ingress or an HTTPRoute.
func (s *Session) getsIngress(ctx context.Context, obj v1.Object) (bool, error) {
	if !AsksForIngress(obj) {
		return false, nil
	}
	info, err := s.Client.Info(ctx)
	return info.Backend == v1.BackendKubernetes, err
}
