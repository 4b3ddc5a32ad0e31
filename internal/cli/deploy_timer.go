package cli

import (
	"context"
	"fmt"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// planTimer returns the timer that --cron asks for, or nil if it is empty or was not given.
func (a *app) planTimer(ctx context.Context, d *deployment, fn *v1.Function) (timer, error) {
	if d.cron == "" {
		return nil, nil
	}
	t, err := find[timer](ctx, a, fn.Name)
	switch {
	case err != nil:
		return nil, err
	case t == nil:
		t = &v1.TimeTrigger{ObjectMeta: a.meta(fn.Name), Spec: v1.TimeTriggerSpec{FunctionReference: v1.FunctionReference{Name: fn.Name}}}
		t.Labels = map[string]string{kind.DeployedLabel: fn.Name}
	case !kind.Uses(t, kind.Function, fn.Name):
		return nil, fmt.Errorf("%s exists and calls another function; choose another --name, or use 'stoke timer create'", title(t))
	}
	t.Spec.Cron = d.cron
	return t, check(t)
}

func (a *app) deployTimer(ctx context.Context, d *deployment, function string, t timer) error {
	if t == nil && d.function.flags.Changed("cron") {
		return deleteIfDeployed[timer](ctx, a, function, function)
	} else if t == nil {
		return nil
	}
	stored, err := a.put(ctx, t)
	if err == nil {
		err = a.settle(ctx, strict, stored)
	}
	if err == nil {
		t, err = get[timer](ctx, a, function)
	}
	if err == nil {
		a.notef("next run at %s", instant(t.Status.NextRun.Time))
	}
	return err
}
