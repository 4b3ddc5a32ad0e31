package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

func milliseconds(seconds float64) string { return fmt.Sprintf("%.1fms", seconds*1000) }

func (a *app) functionStats() *cobra.Command {
	cmd := &cobra.Command{Use: "stats [NAME]", Short: "Show functions' calls, errors and latency, the most failing first", Example: "  stoke fn stats -A\n  stoke fn stats hello --window 24h -o json"}
	nameOf, output := nameFlag(cmd, "function"), formatFlag(cmd)
	window := cmd.Flags().Duration("window", 15*time.Minute, "how far back to go, up to 24h")
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "show every namespace")
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		namespace := client.AllNamespaces
		if !*all {
			namespace = a.namespace
		}
		if err == nil && name != "" && !*all {
			_, err = get[*v1.Function](ctx, a, name)
		}
		if err != nil {
			return err
		}
		stats, err := a.client.Stats(ctx, namespace, client.StatsOptions{Function: name, Window: *window})
		if err != nil {
			return err
		}
		slices.SortStableFunc(stats, func(x, y v1.Stats) int {
			return cmp.Or(cmp.Compare(y.Total.Errors, x.Total.Errors), cmp.Compare(y.Total.Requests, x.Total.Requests))
		})
		return printList(a.out, output, stats, []column[v1.Stats]{
			{"NAMESPACE", !*all, func(s v1.Stats) any { return s.Namespace }},
			{"NAME", false, func(s v1.Stats) any { return s.Function }},
			{"CALLS", false, func(s v1.Stats) any { return s.Total.Requests }},
			{"ERRORS", false, func(s v1.Stats) any { return s.Total.Errors }},
			{"P50", false, func(s v1.Stats) any { return milliseconds(s.Total.P50) }},
			{"P95", false, func(s v1.Stats) any { return milliseconds(s.Total.P95) }},
			{"P99", false, func(s v1.Stats) any { return milliseconds(s.Total.P99) }},
			{"COLD_STARTS", false, func(s v1.Stats) any { return s.Total.ColdStarts }},
			{"INSTANCES", false, func(s v1.Stats) any { return s.Total.Instances }},
		})
	})
	return cmd
}
