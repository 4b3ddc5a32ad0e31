package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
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
	v1.ReasonFunctionNotFound, v1.ReasonFunctionNotReady, v1.ReasonValueNotFound, v1.ReasonRouteNotFound,
}

// A notReadyError is an object that is stored, but not in effect.
type notReadyError struct {
	obj v1.Object
}

func (e notReadyError) Error() string {
	state := condition.Ready(e.obj)
	switch {
	case kind.Of(e.obj) != kind.Function || (state.Reason != v1.ReasonLoadFailed && state.Reason != v1.ReasonCanaryFailed):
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
		case mode == lenient && (kind.Of(obj) == kind.Environment || state.Reason == v1.ReasonSourceFailed || slices.Contains(waitingReasons, state.Reason)):
			a.warnf("%v", notReadyError{obj})
		default:
			errs = append(errs, notReadyError{obj})
		}
	}
	return errors.Join(errs...)
}

// ifTimeoutGiven bounds a wait that may rightly outlast the default.
func (a *app) ifTimeoutGiven(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.flags.Changed("timeout") {
		return context.WithTimeout(ctx, a.timeout)
	}
	return context.WithCancel(ctx)
}

func (a *app) explainWait(err error, last v1.Object) error {
	if errors.Is(err, context.DeadlineExceeded) && last != nil {
		return fmt.Errorf("%s is stored, but was not in effect within --timeout (%v): %s", title(last), a.timeout, standing(last).Message)
	}
	return err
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

// isLoadFailure reports whether settleRelease failed because a version did not load.
func isLoadFailure(err error) bool {
	if failed, ok := errors.AsType[notReadyError](err); ok {
		return condition.Ready(failed.obj).Reason == v1.ReasonLoadFailed
	}
	// The API gives that reason for a load that found no room, too.
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && refusal.ErrStatus.Reason == v1.ReasonLoadFailed && int(refusal.ErrStatus.Code) == failure.LoadFailed.Status
}

// withUsers returns obj, and the functions that use it.
func (a *app) withUsers(ctx context.Context, obj v1.Object) ([]v1.Object, error) {
	functions, err := usersOf[*v1.Function](ctx, a, obj)
	objects := []v1.Object{obj}
	for _, fn := range functions {
		objects = append(objects, fn)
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
	if len(created) == 1 && kind.Of(created[0]).PrecedesFunctions() {
		return a.settleWithUsers(ctx, lenient, created[0])
	}
	return a.settle(ctx, lenient, created...)
}
