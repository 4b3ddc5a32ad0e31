package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/backend/kube/admin"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

var checkColumns = []command.Column[v1.Check]{
	command.NewColumn("CHECK", func(c v1.Check) any { return c.Name }),
	command.NewColumn("STATUS", func(c v1.Check) any {
		if c.Healthy && c.Degraded {
			return "reduced"
		}
		if c.Healthy {
			return "ok"
		}
		return "FAILED"
	}),
	command.NewColumn("MESSAGE", func(c v1.Check) any { return c.Message }),
}

func newCheckCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Check the health of the platform and its resources",
		Example: "  stoke check\n  stoke check --kube-context prod\n  stoke check --pre",
		Args:    command.MaxArgs(0),
	}
	pre := cmd.Flags().Bool("pre", false, "check that Stoke can be installed in a cluster (default: the kubeconfig's current context)")
	output := command.AddFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), a.Timeout)
		defer cancel()
		var checks []v1.Check
		if *pre {
			cluster, err := admin.Connect(a.KubeContext())
			if err != nil {
				return err
			}
			checks = admin.Preflight(ctx, cluster)
		} else {
			checks = runChecks(ctx, a)
		}
		if err := command.PrintList(a.Out, output, checks, checkColumns); err != nil {
			return err
		}
		failed := slices.DeleteFunc(slices.Clone(checks), func(c v1.Check) bool { return c.Healthy })
		if len(failed) > 0 {
			return fmt.Errorf("%d of %d checks failed", len(failed), len(checks))
		}
		return nil
	}
	return cmd
}

// runChecks checks the cluster if one was chosen, then the API, the server's components and the resources.
// It stops early if it cannot reach the cluster or the API.
func runChecks(ctx context.Context, a *command.App) (checks []v1.Check) {
	if a.KubeContext() != "" {
		cluster, err := a.FindCluster(ctx)
		if err != nil {
			return []v1.Check{condition.HealthCheck("cluster", "", err)}
		}
		checks = append(admin.Preflight(ctx, cluster), admin.Inspect(ctx, cluster, a.Installation)...)
	}
	var info v1.ServerInfo
	var serverChecks []v1.Check
	err := a.Connect(ctx)
	if err == nil {
		info, err = a.Client.Info(ctx)
	}
	if err == nil {
		serverChecks, err = a.Client.Checks(ctx)
	}
	checks = append(checks, condition.HealthCheck("api", "version "+info.Version, err))
	if err != nil {
		return checks
	}
	return slices.Concat(checks, serverChecks, checkResources(ctx, a))
}

// checkResources returns a check for each object, in any namespace, that the server does not consider healthy.
func checkResources(ctx context.Context, a *command.App) []v1.Check {
	report, err := a.Client.Health(ctx, client.AllNamespaces, client.HealthOptions{})
	if err != nil {
		return []v1.Check{condition.HealthCheck("resources", "", err)}
	}
	var checks []v1.Check
	for _, health := range report {
		hasProblem := health.Level == v1.HealthDegraded || health.Level == v1.HealthOutdated || health.Level == v1.HealthFailing
		if !hasProblem {
			continue
		}
		// Failed calls are listed, but do not fail the command, because any caller can cause them.
		onlyCallsFailed := health.Reason == ""
		noun := health.Kind
		if k := kind.Named(health.Kind); k != nil {
			noun = k.Noun
		}
		checks = append(checks, v1.Check{
			Name:     noun + " " + health.Name + " in " + health.Namespace,
			Healthy:  onlyCallsFailed,
			Degraded: onlyCallsFailed,
			Message:  command.DescribeState(condition.State{Reason: cmp.Or(health.Reason, health.Summary), Message: health.Message}),
		})
	}
	return checks
}
