package function

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
)

func formatMilliseconds(seconds float64) string { return fmt.Sprintf("%.1fms", seconds*1000) }

func newStatsCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stats [NAME]",
		Short:   "Show functions' calls, errors and latency, sorted by number of errors",
		Example: "  stoke fn stats -A\n  stoke fn stats hello --window 24h -o json",
	}
	nameOf := command.AddNameFlag(cmd, "function")
	output := command.AddFormatFlag(cmd)
	window := cmd.Flags().Duration("window", 15*time.Minute, "how far back to go, up to 24h")
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "show every namespace")
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		namespace := client.AllNamespaces
		if !*all {
			namespace = a.Namespace
		}
		if err == nil && name != "" && !*all {
			_, err = command.Get[*v1.Function](ctx, a, name)
		}
		if err != nil {
			return err
		}
		stats, err := a.Client.Stats(ctx, namespace, client.StatsOptions{Function: name, Window: *window})
		if err != nil {
			return err
		}
		slices.SortStableFunc(stats, func(x, y v1.Stats) int {
			return cmp.Or(cmp.Compare(y.Total.Errors, x.Total.Errors), cmp.Compare(y.Total.Requests, x.Total.Requests))
		})
		return command.PrintList(a.Out, output, stats, []command.Column[v1.Stats]{
			command.NewColumn("NAMESPACE", func(s v1.Stats) any { return s.Namespace }).WideUnless(*all),
			command.NewColumn("NAME", func(s v1.Stats) any { return s.Function }),
			command.NewColumn("CALLS", func(s v1.Stats) any { return s.Total.Requests }),
			command.NewColumn("ERRORS", func(s v1.Stats) any { return s.Total.Errors }),
			command.NewColumn("P50", func(s v1.Stats) any { return formatMilliseconds(s.Total.P50) }),
			command.NewColumn("P95", func(s v1.Stats) any { return formatMilliseconds(s.Total.P95) }),
			command.NewColumn("P99", func(s v1.Stats) any { return formatMilliseconds(s.Total.P99) }),
			command.NewColumn("COLD_STARTS", func(s v1.Stats) any { return s.Total.ColdStarts }),
			command.NewColumn("INSTANCES", func(s v1.Stats) any { return s.Total.Instances }),
			command.NewColumn("WAKE_UPS", func(s v1.Stats) any { return s.Total.WakeUps }),
			command.NewColumn("SUSPENDED", func(s v1.Stats) any { return s.Suspended }),
		})
	})
	return cmd
}
