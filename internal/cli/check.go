package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/backend/kube/admin"
	"github.com/stokefn/stoke/internal/resource/condition"
)

var checkColumns = []column[v1.Check]{
	{"CHECK", false, func(c v1.Check) any { return c.Name }},
	{"STATUS", false, func(c v1.Check) any {
		if c.Healthy && c.Degraded {
			return "reduced"
		}
		return map[bool]string{true: "ok", false: "FAILED"}[c.Healthy]
	}},
	{"MESSAGE", false, func(c v1.Check) any { return c.Message }},
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check", Short: "Say what is unhealthy, in the platform and among its resources",
		Example: "  stoke check\n  stoke check --kube-context prod\n  stoke check --pre",
		Args:    atMost(0),
	}
	pre := cmd.Flags().Bool("pre", false, "check that Stoke can be installed in a cluster (default: the kubeconfig's current one)")
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
		defer cancel()
		var checks []v1.Check
		if *pre {
			cluster, err := admin.Connect(a.chosenContext())
			if err != nil {
				return err
			}
			checks = admin.Preflight(ctx, cluster)
		} else {
			checks = a.runChecks(ctx)
		}
		if err := printList(a.out, output, checks, checkColumns); err != nil {
			return err
		}
		if failed := slices.DeleteFunc(slices.Clone(checks), func(c v1.Check) bool { return c.Healthy }); len(failed) > 0 {
			return fmt.Errorf("%d of %d checks failed", len(failed), len(checks))
		}
		return nil
	}
	return cmd
}

// runChecks goes from the outside in, as far as it gets.
func (a *app) runChecks(ctx context.Context) (checks []v1.Check) {
	if a.chosenContext() != "" {
		cluster, err := a.locate(ctx)
		if err != nil {
			return []v1.Check{condition.Check("cluster", "", err)}
		}
		checks = append(admin.Preflight(ctx, cluster), admin.Inspect(ctx, cluster, a.installation)...)
	}
	var info v1.ServerInfo
	var inside []v1.Check
	err := a.connect(ctx)
	if err == nil {
		info, err = a.client.Info(ctx)
	}
	if err == nil {
		inside, err = a.client.Checks(ctx)
	}
	if checks = append(checks, condition.Check("api", "version "+info.Version, err)); err != nil {
		return checks
	}
	return slices.Concat(checks, inside,
		failing[*v1.Environment](ctx, a), failing[*v1.Package](ctx, a), failing[*v1.Function](ctx, a), failing[alias](ctx, a), failing[route](ctx, a),
		failing[timer](ctx, a), failing[queueTrigger](ctx, a), failing[watchTrigger](ctx, a))
}

// failing reports the objects of a kind, in every namespace, that have a failed condition.
func failing[T v1.Object](ctx context.Context, a *app) (checks []v1.Check) {
	objects, err := list[T](ctx, a, client.AllNamespaces)
	if err != nil {
		return []v1.Check{condition.Check("resources", "", err)}
	}
	for _, obj := range objects {
		if state := standing(obj); state.IsFalse() {
			checks = append(checks, v1.Check{Name: title(obj) + " in " + obj.GetNamespace(), Message: describeState(state)})
		}
	}
	return checks
}
