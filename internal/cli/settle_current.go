package cli

import (
	"context"
	"slices"
	"strconv"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/server"
)

// This file says when an object's status has caught up with all that it depends on.

// await returns an object once its status is final, and reflects the objects
// that it depends on as they are now.
func (a *app) await(ctx context.Context, written v1.Object) (v1.Object, error) {
	current := func(v1.Object) bool { return true }
	var err error
	switch written := written.(type) {
	case *v1.Function:
		current, err = a.functionIsCurrent(ctx, written)
	case *v1.HTTPTrigger, *v1.TimeTrigger, *v1.MessageQueueTrigger, *v1.KubernetesWatchTrigger, *v1.FunctionAlias, *v1.CanaryConfig:
		current, err = a.triggerIsCurrent(ctx, written)
	}
	if err != nil {
		return written, err
	}
	return a.client.Like(written).Await(ctx, written.GetName(), func(obj v1.Object) bool {
		return condition.Ready(obj).Reason != v1.ReasonProgressing && (obj.GetGeneration() > written.GetGeneration() || current(obj))
	})
}

// referred returns the objects that obj refers to, and whether they all exist.
func (a *app) referred(ctx context.Context, obj v1.Object) (found []v1.Object, all bool, err error) {
	refs := kind.References(obj)
	for _, ref := range refs {
		other, err := a.live(ctx, named(ref.Kind, store.Beside(obj, ref.Name)))
		if err != nil {
			return nil, false, err
		} else if other != nil {
			found = append(found, other)
		}
	}
	return found, len(found) == len(refs), nil
}

func (a *app) functionIsCurrent(ctx context.Context, fn *v1.Function) (func(v1.Object) bool, error) {
	found, _, err := a.referred(ctx, fn)
	generations := map[*kind.Kind]int64{}
	var built *v1.Package
	for _, obj := range found {
		generations[kind.Of(obj)] = obj.GetGeneration()
		if pkg, ok := obj.(*v1.Package); ok && kind.IsSource(pkg) && condition.Ready(pkg).Reason != v1.ReasonProgressing {
			built = pkg
		}
	}
	hasSeenPackage := func(status *v1.FunctionStatus) bool {
		if built != nil && status.ObservedPackageGeneration == built.Generation {
			return status.ObservedPackageDigest == built.Status.ContentHash
		}
		return status.ObservedPackageGeneration >= generations[kind.Package]
	}
	return func(obj v1.Object) bool {
		status := &obj.(*v1.Function).Status
		if slices.ContainsFunc(found, func(source v1.Object) bool { return isAhead(source, status) }) {
			return false
		}
		switch condition.Ready(obj).Reason {
		case v1.ReasonInvalid, v1.ReasonUnsupported:
			return true
		case v1.ReasonVersionNotFound:
			return obj.GetAnnotations()[kind.RestoringAnnotation] != ""
		case v1.ReasonPackageNotFound:
			return hasSeenPackage(status)
		case v1.ReasonPackageNotReady:
			return hasSeenPackage(status) && !a.packageHasRecovered(ctx, obj.(*v1.Function))
		}
		return hasSeenPackage(status) && status.ObservedEnvironmentGeneration >= generations[kind.Environment]
	}, err
}

// packageHasRecovered reports whether the package that a function blames no longer fails.
// An upload of its lost archive does that, and leaves its generation as it was.
func (a *app) packageHasRecovered(ctx context.Context, fn *v1.Function) bool {
	pkg, err := a.client.Packages(fn.Namespace).Get(ctx, fn.Spec.Package.PackageRef.Name)
	return err == nil && !condition.Ready(pkg).IsFalse()
}

// isAhead reports whether obj is a Secret or a ConfigMap that a function's status is behind.
func isAhead(obj v1.Object, status *v1.FunctionStatus) bool {
	return kind.Of(obj).IsCore() && isBefore(status.ObservedValues[kind.Reference{Kind: kind.Of(obj), Name: obj.GetName()}.String()], obj.GetResourceVersion())
}

// isBefore compares resource versions, of which an empty one is the earliest.
func isBefore(a, b string) bool {
	x, _ := strconv.ParseUint(a, 10, 64)
	y, _ := strconv.ParseUint(b, 10, 64)
	return x < y
}

func (a *app) triggerIsCurrent(ctx context.Context, t v1.Object) (func(v1.Object) bool, error) {
	found, serving, err := a.referred(ctx, t)
	var secret string
	if al, ok := t.(alias); ok && al.Spec.PackageDigest != "" {
		serving = false // no version may have that code
	}
	for _, obj := range found {
		switch obj := obj.(type) {
		case *v1.Function:
			serving = serving && obj.Status.Version != ""
		case *v1.FunctionVersion:
			serving = serving && kind.Uses(t, kind.Function, obj.Spec.FunctionName)
		case *v1.FunctionAlias:
			serving = serving && kind.Uses(t, kind.Function, obj.Spec.FunctionName) && obj.Status.ResolvedVersion != ""
		case *v1.Secret:
			secret = obj.ResourceVersion
		}
	}
	var info v1.ServerInfo
	if t, ok := t.(route); ok && err == nil && (t.Spec.CreateIngress || t.Spec.RouteConfig != nil) {
		info, err = a.client.Info(ctx)
	}
	return func(obj v1.Object) bool {
		reason := condition.Ready(obj).Reason
		if t, ok := obj.(queueTrigger); ok && isBefore(t.Status.ObservedSecret, secret) {
			return false
		}
		if info.Backend == server.Kubernetes && reason == v1.ReasonReady {
			return condition.Of(obj, v1.ConditionExposed).Reason != v1.ReasonProgressing
		}
		return !serving || (reason != v1.ReasonVersionNotFound && !slices.Contains(waitingReasons, reason))
	}, err
}
