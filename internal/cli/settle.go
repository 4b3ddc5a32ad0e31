package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/condition"
	"github.com/stokefn/stoke/internal/kind"
	"github.com/stokefn/stoke/internal/server"
)

// strictness says what to make of an object that waits for another.
type strictness bool

const (
	// lenient warns, so that objects can be created in any order.
	lenient strictness = false
	strict  strictness = true
)

var waitingReasons = []string{
	v1.ReasonEnvironmentNotFound, v1.ReasonEnvironmentNotReady, v1.ReasonPackageNotFound,
	v1.ReasonFunctionNotFound, v1.ReasonFunctionNotReady, v1.ReasonValueNotFound,
}

// A notReadyError is an object that is stored, but not in effect.
type notReadyError struct {
	obj v1.Object
}

func (e notReadyError) Error() string {
	state := condition.Ready(e.obj)
	switch {
	case state.Reason != v1.ReasonLoadFailed:
		return fmt.Sprintf("%s is not ready: %s", title(e.obj), state.Message)
	case condition.Of(e.obj, v1.ConditionHealthy).Reason == v1.ReasonLoadFailed:
		return state.Message // the version before does not load either
	}
	return fmt.Sprintf("%s\n%s is still serving", state.Message, e.obj.(*v1.Function).Status.Version)
}

// settle waits, up to --timeout, until objects are in effect or cannot be.
func (a *app) settle(ctx context.Context, mode strictness, objects ...v1.Object) error {
	objects, err := a.withSources(ctx, objects)
	if err == nil {
		err = a.followBuilds(ctx, objects)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	settled := slices.Clone(objects)
	// What failed is looked at again: a later object may have moved out of its way.
	for pass := range 2 {
		for i, written := range objects {
			if pass > 0 && condition.Ready(settled[i]).IsTrue() {
				continue
			}
			var err error
			if settled[i], err = a.await(ctx, written); err != nil {
				return a.explainWait(err, settled[i])
			}
		}
	}

	var errs []error
	failed := map[kind.Reference]bool{}
	for _, obj := range settled {
		state := condition.Ready(obj)
		if exposed := condition.Of(obj, v1.ConditionExposed); state.IsTrue() && exposed.IsFalse() {
			errs = append(errs, fmt.Errorf("%s is served, but not exposed: %s", title(obj), exposed.Message))
		}
		if state.IsTrue() {
			continue
		}
		failed[kind.Reference{Kind: kind.Of(obj), Name: obj.GetName()}] = true
		switch {
		case slices.ContainsFunc(kind.References(obj), func(ref kind.Reference) bool { return failed[ref] }):
			// Its cause has been reported.
			if fn, ok := obj.(*v1.Function); ok && fn.Status.Version != "" && state.Reason == v1.ReasonPackageNotReady {
				errs = append(errs, fmt.Errorf("%s is still serving", fn.Status.Version))
			}
		case mode == lenient && (kind.Of(obj) == kind.Environment || slices.Contains(waitingReasons, state.Reason)):
			a.warnf("%v", notReadyError{obj})
		default:
			errs = append(errs, notReadyError{obj})
		}
	}
	return errors.Join(errs...)
}

func (a *app) explainWait(err error, last v1.Object) error {
	if errors.Is(err, context.DeadlineExceeded) && last != nil {
		return fmt.Errorf("%s is stored, but was not in effect within --timeout (%v): %s", title(last), a.timeout, standing(last).Message)
	}
	return err
}

// await returns an object once its status is final, and reflects the objects
// that it depends on as they are now.
func (a *app) await(ctx context.Context, written v1.Object) (v1.Object, error) {
	current := func(v1.Object) bool { return true }
	var err error
	switch written := written.(type) {
	case *v1.Function:
		current, err = a.functionIsCurrent(ctx, written)
	case *v1.HTTPTrigger:
		current, err = a.routeIsCurrent(ctx, written)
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
		like := ref.Kind.New()
		like.SetNamespace(obj.GetNamespace())
		if other, err := a.client.Like(like).Get(ctx, ref.Name); err == nil {
			found = append(found, other)
		} else if !apierrors.IsNotFound(err) {
			return nil, false, err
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
		case v1.ReasonPackageNotFound, v1.ReasonPackageNotReady:
			return hasSeenPackage(status)
		}
		return hasSeenPackage(status) && status.ObservedEnvironmentGeneration >= generations[kind.Environment]
	}, err
}

// isAhead reports whether obj is a Secret or a ConfigMap that a function's status is behind.
func isAhead(obj v1.Object, status *v1.FunctionStatus) bool {
	observed, _ := strconv.ParseUint(status.ObservedValues[kind.Reference{Kind: kind.Of(obj), Name: obj.GetName()}.String()], 10, 64)
	stored, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	return kind.Of(obj).IsCore() && observed < stored
}

func (a *app) routeIsCurrent(ctx context.Context, t *v1.HTTPTrigger) (func(v1.Object) bool, error) {
	found, serving, err := a.referred(ctx, t)
	for _, obj := range found {
		switch obj := obj.(type) {
		case *v1.Function:
			serving = serving && obj.Status.Version != ""
		case *v1.FunctionVersion:
			serving = serving && obj.Spec.FunctionName == t.Spec.FunctionReference.Name
		}
	}
	var info v1.ServerInfo
	if err == nil && (t.Spec.CreateIngress || t.Spec.RouteConfig != nil) {
		info, err = a.client.Info(ctx)
	}
	return func(obj v1.Object) bool {
		reason := condition.Ready(obj).Reason
		if info.Backend == server.Kubernetes && reason == v1.ReasonReady {
			return condition.Of(obj, v1.ConditionExposed).Reason != v1.ReasonProgressing
		}
		return !serving || (reason != v1.ReasonVersionNotFound && !slices.Contains(waitingReasons, reason))
	}, err
}

// settleRelease is settle for a function whose code is meant to run now. A
// version that is known to have failed is tried again, since what it lacked may
// have been installed; with load, so is a first version, which has no trial.
func (a *app) settleRelease(ctx context.Context, fn *v1.Function, load bool) error {
	err := a.settle(ctx, strict, fn)
	var failed notReadyError
	retry := errors.As(err, &failed) && condition.Ready(failed.obj).Reason == v1.ReasonLoadFailed &&
		failed.obj.(*v1.Function).Status.LatestVersion == fn.Status.LatestVersion && condition.Ready(fn).IsFalse()
	if !retry && (err != nil || !load) {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if err := a.client.Load(ctx, fn.Namespace, fn.Name); err != nil {
		if now, _ := a.client.Functions(fn.Namespace).Get(context.WithoutCancel(ctx), fn.Name); now != nil {
			fn = now // it may say what the load waits for
		}
		return a.explainWait(err, fn)
	}
	_, err = a.client.Functions(fn.Namespace).Await(ctx, fn.Name, func(fn *v1.Function) bool { return condition.Ready(fn).IsTrue() })
	return a.explainWait(err, fn)
}

// withUsers returns obj, and the functions that use it.
func (a *app) withUsers(ctx context.Context, obj v1.Object) ([]v1.Object, error) {
	functions, err := list[*v1.Function](ctx, a, obj.GetNamespace())
	objects := []v1.Object{obj}
	for _, fn := range functions {
		if kind.Uses(fn, kind.Of(obj), obj.GetName()) {
			objects = append(objects, fn)
		}
	}
	return objects, err
}

func (a *app) settleWithUsers(ctx context.Context, mode strictness, obj v1.Object) error {
	objects, err := a.withUsers(ctx, obj)
	if err != nil {
		return err
	}
	return a.settle(ctx, mode, objects...)
}

// createAndSettle is the end of every create command.
func (a *app) createAndSettle(ctx context.Context, objects ...v1.Object) error {
	if a.draft.on() {
		return a.writeDraft(objects)
	}
	created, err := a.create(ctx, objects...)
	if err != nil {
		return err
	}
	if k := kind.Of(created[0]); len(created) == 1 && k != kind.Function && k != kind.HTTPTrigger {
		return a.settleWithUsers(ctx, lenient, created[0])
	}
	return a.settle(ctx, lenient, created...)
}
