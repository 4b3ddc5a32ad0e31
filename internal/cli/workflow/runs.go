package workflow

import (
	"context"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
)

// This file has the commands that list, cancel, retry and delete runs.

// runWithID makes cmd require the id of a run, connect to the server, and call do. It returns cmd.
func runWithID(a *command.App, cmd *cobra.Command, do func(ctx context.Context, id string) error) *cobra.Command {
	return command.RunWithName[*v1.WorkflowRun](a, cmd, do)
}

func addFilterFlags(cmd *cobra.Command) *client.RunFilter {
	filter := &client.RunFilter{}
	flags := cmd.Flags()
	flags.StringVar(&filter.Workflow, "workflow", "", "only the runs of this workflow")
	flags.StringVar(&filter.Status, "status", "", "only the runs that are running, succeeded, failed, cancelled or timedout")
	command.AddTimeFlag(flags, &filter.Since, "since", "only the runs that started since a `time`: an age such as 10m or 2d, or a date such as 2026-01-02T15:04:05Z")
	command.AddTimeFlag(flags, &filter.Until, "until", "only the runs that started before a `time`")
	return filter
}

func newListRunsCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List runs, newest first",
		Example: "  stoke workflow runs list --workflow order --status failed --since 1d",
		Args:    command.MaxArgs(0),
	}
	filter := addFilterFlags(cmd)
	pageSize := cmd.Flags().Int("limit", 50, "how many runs to list, up to 1000")
	cursor := cmd.Flags().String("cursor", "", "list the page that follows the page which printed this cursor")
	namespaceOf, all := addAllNamespacesFlag(a, cmd)
	output := command.AddFormatFlag(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, _ []string) error {
		page, err := a.Client.Runs(namespaceOf()).List(ctx, *filter, *pageSize, *cursor)
		if err != nil {
			return err
		}
		if output.IsStructured() {
			return output.Encode(a.Out, page)
		}
		err = command.PrintList(a.Out, output, page.Items, []command.Column[v1.Run]{
			command.NewColumn("NAMESPACE", func(run v1.Run) any { return run.Namespace }).WideUnless(*all),
			command.NewColumn("ID", func(run v1.Run) any { return run.ID }),
			command.NewColumn("WORKFLOW", func(run v1.Run) any { return run.Workflow }),
			command.NewWideColumn("VERSION", func(run v1.Run) any { return run.Version }),
			command.NewColumn("STATUS", func(run v1.Run) any { return run.Phase }),
			command.NewColumn("STARTED", func(run v1.Run) any { return command.FormatAgo(run.StartedAt) }),
			command.NewColumn("TOOK", func(run v1.Run) any { return formatTook(run.StartedAt, run.FinishedAt) }),
			command.NewColumn("MESSAGE", func(run v1.Run) any { return command.Excerpt([]byte(run.Message), 100) }),
		})
		if page.Cursor != "" {
			a.Notef("there are older runs; add --cursor %s for the next page", page.Cursor)
		}
		return err
	})
	return cmd
}

// formatTook returns the time between a start and an end, or "" if there is no end.
func formatTook(start, end time.Time) string {
	if end.IsZero() {
		return ""
	}
	took := end.Sub(start)
	if took > time.Minute {
		return took.Round(time.Second).String()
	}
	return max(took.Round(time.Millisecond), time.Millisecond).String()
}

func newCancelCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel RUN",
		Short:   "Cancel a run; its code gets an error from a step, and can clean up",
		Example: "  stoke workflow runs cancel order-1001",
	}
	isForced := cmd.Flags().Bool("force", false, "end the run now, and let no code clean up")
	return runWithID(a, cmd, func(ctx context.Context, id string) error {
		if err := a.Client.Runs(a.Namespace).Cancel(ctx, id, *isForced); err != nil {
			return err
		}
		a.Notef("run %s is being cancelled", id)
		return nil
	})
}

func newRetryCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry RUN",
		Short:   "Make a failed run go on from the step that failed",
		Example: "  stoke workflow runs retry order-1001 --latest --wait",
	}
	var opts client.RetryOptions
	cmd.Flags().BoolVar(&opts.Latest, "latest", false, "use the version that now serves, and not the run's own version")
	cmd.Flags().StringVar(&opts.From, "from", "", "begin with this failed step (default: the step whose error ended the run)")
	waits := cmd.Flags().Bool("wait", false, waitUsage)
	return runWithID(a, cmd, func(ctx context.Context, id string) error {
		if _, err := a.Client.Runs(a.Namespace).Retry(ctx, id, opts); err != nil {
			return err
		}
		a.Notef("run %s is running again", id)
		if !*waits {
			return nil
		}
		return awaitAndPrint(ctx, a, id)
	})
}

func newDeleteRunsCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete [RUN]",
		Short:   "Delete a run that has ended, or all such runs that a filter selects",
		Example: "  stoke workflow runs delete order-1001\n  stoke workflow runs delete --status succeeded --until 1d",
	}
	idOf := command.AddNameFlag(cmd, "run")
	filter := addFilterFlags(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		id, err := idOf(args)
		if err != nil {
			return err
		}
		if (id == "") == (*filter == client.RunFilter{}) {
			return command.Usagef("give either a run's id, or flags that select runs")
		}
		count := 1
		if id != "" {
			err = a.Client.Runs(a.Namespace).Delete(ctx, id)
		} else {
			count, err = a.Client.Runs(a.Namespace).DeleteEnded(ctx, *filter)
		}
		if err == nil {
			a.Notef("%s deleted", english.Plural(count, "run", ""))
		}
		return err
	})
	return cmd
}
