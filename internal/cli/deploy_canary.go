package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// canaryFlags adds --canary, and the flags that describe it.
func (d *deployment) canaryFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.canary, "canary", false, "have the new version take the calls over in steps, and roll it back if too many fail")
	d.steps = newSettings[*v1.Function](cmd.Flags())
	stepSettings(d.steps, func(fn *v1.Function) *v1.CanarySteps { return &fn.Spec.Versioning.Canary.CanarySteps })
}

// planCanary asks for one that replaces the version that serves now. Without --canary
// it ends one that an earlier deploy asked for, and leaves one that is for every release.
func (d *deployment) planCanary(fn *v1.Function) error {
	standing := fn.Spec.Versioning != nil && fn.Spec.Versioning.Canary != nil && fn.Spec.Versioning.Canary.From == ""
	switch {
	case !d.canary && d.steps != nil && d.steps.given():
		return usagef("the flags that describe a canary need --canary")
	case d.canary && fn.Status.Version != "":
		if !standing {
			ensure(&fn.Spec.Versioning).Canary = &v1.VersionCanary{From: fn.Status.Version}
		}
		return d.steps.apply(fn)
	case fn.Spec.Versioning != nil && !standing:
		fn.Spec.Versioning.Canary = nil
	}
	return nil
}

// followRelease waits for a function's canary, if it has one. If that fails, the function's spec goes back too.
func (a *app) followRelease(ctx context.Context, name string) error {
	fn, err := get[*v1.Function](ctx, a, name)
	if err != nil || fn.Status.Canary == nil {
		return err
	}
	ctx, cancel := a.ifTimeoutGiven(ctx)
	defer cancel()
	candidate := fn.Status.Canary.Version
	report := a.stepReporter(candidate)
	fn, err = a.client.Functions(fn.Namespace).Await(ctx, name, func(fn *v1.Function) bool {
		c := fn.Status.Canary
		if c != nil && c.Version == candidate {
			report(c.CanaryProgress)
		}
		return condition.Ready(fn).Reason != v1.ReasonProgressing && (c == nil || c.Version != candidate || c.Status == v1.CanaryFailed)
	})
	switch {
	case err != nil:
		return stillGoing(err, "the canary of "+candidate)
	case fn.Status.Version == candidate:
		a.notef("%s takes all calls", candidate)
		return nil
	case fn.Status.Canary == nil || fn.Status.Canary.Version != candidate:
		return fmt.Errorf("the canary of %s was ended by another change to %s", candidate, title(fn))
	}
	if _, err := a.rollback(ctx, fn, fn.Status.Version); err != nil {
		return fmt.Errorf("%s: %w", condition.Ready(fn).Message, err)
	}
	return fmt.Errorf("%s\n%s is serving; see why with 'stoke fn log %s --version %s'", condition.Ready(fn).Message, fn.Status.Version, name, candidate)
}

// clearFailure gives up a release whose canary has failed, so that the same code can have another.
func (a *app) clearFailure(ctx context.Context, fn *v1.Function) (*v1.Function, error) {
	if fn == nil || fn.Status.Canary == nil || fn.Status.Canary.Status != v1.CanaryFailed {
		return fn, nil
	}
	if _, err := a.rollback(ctx, fn, fn.Status.Version); err != nil {
		return nil, err
	}
	return get[*v1.Function](ctx, a, fn.Name)
}
