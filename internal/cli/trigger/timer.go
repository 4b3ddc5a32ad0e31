package trigger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/schedule"
)

type timer = *v1.TimeTrigger

// CronUsage is the help text of every --cron flag.
const CronUsage = "the schedule: five cron fields, six with seconds first, @daily or '@every 90s'; it may begin with CRON_TZ=ZONE"

var timerColumns = []command.Column[timer]{
	command.NewColumn("CRON", func(t timer) any { return t.Spec.Cron }),
	command.NewWideColumn("METHOD", func(t timer) any { return t.Spec.Method }),
	command.NewWideColumn("SUBPATH", func(t timer) any { return t.Spec.Subpath }),
	command.NewWideColumn("OVERLAP", func(t timer) any { return t.Spec.Overlap }),
	command.NewWideColumn("DEADLINE", func(t timer) any { return t.Spec.Deadline.Duration }),
	command.NewWideColumn("RETRIES", func(t timer) any { return t.Spec.MaxRetries }),
	command.NewWideColumn("RUNNING", func(t timer) any { return len(t.Status.Pending) }),
	command.NewColumn("LAST_RESULT", func(t timer) any { return lastRun(t).Result }),
	command.NewColumn("LAST_RUN", func(t timer) any { return command.FormatAgo(lastRun(t).Time.Time) }),
	command.NewWideColumn("LAST_ERROR", func(t timer) any { return lastRun(t).Message }),
	command.NewColumn("NEXT_RUN", func(t timer) any { return command.FormatTime(t.Status.NextRun.Time) }),
}

func lastRun(t timer) *v1.FiringResult { return cmp.Or(t.Status.LastRun, &v1.FiringResult{}) }

func addTimerSettings(cmd *cobra.Command) *command.Settings[timer] {
	s := addTargetSettings[timer](cmd)
	s.String("cron", CronUsage, func(t timer) *string { return &t.Spec.Cron })
	s.String("method", "the HTTP method (default POST)", func(t timer) *string { return &t.Spec.Method })
	s.String("subpath", "the path that the function sees (default /)", func(t timer) *string { return &t.Spec.Subpath })
	s.String("overlap", "what to do if the timer is due while its last call is still running: allow (the default), skip or wait",
		func(t timer) *string { return &t.Spec.Overlap })
	s.Duration("deadline", "how late a call may start, for example after downtime (default 1h)", func(t timer) **metav1.Duration { return &t.Spec.Deadline })
	s.Int("maxretries", "how many times to retry a failed call", func(t timer) *int { return &t.Spec.MaxRetries })
	return s
}

// NewTimerCommand returns the timer group.
func NewTimerCommand(a *command.App) *cobra.Command {
	commands := command.Verbs[timer]{
		Settings:      addTimerSettings,
		Columns:       timerColumns,
		RequiredFlags: []string{"function", "cron"},
		CreateExample: "  stoke timer create nightly --function report --cron 'CRON_TZ=Europe/Berlin 30 2 * * *' --overlap skip",
		UpdateExample: "  stoke timer update nightly --cron @hourly",
	}.Commands(a)
	commands = append(commands, newTimerRunCommand(a), newShowScheduleCommand(a))
	return command.NewGroup("timer", "Manage the schedules on which functions run", []string{"timetrigger", "tt"}, commands...)
}

func newTimerRunCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run NAME",
		Short:   "Fire a timer now, and print the function's response",
		Example: "  stoke timer run nightly",
	}
	return command.RunWithObject(a, cmd, func(ctx context.Context, t timer) error {
		ctx, cancel := context.WithTimeout(ctx, a.Timeout)
		defer cancel()
		run, err := a.Client.RunTimer(ctx, t.Namespace, t.Name)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%s is still running after --timeout (%v); see 'stoke timer get %s'", kind.Title(t), a.Timeout, t.Name)
		case err != nil:
			return err
		case run.Result == v1.FiringSkipped:
			return fmt.Errorf("%s was not run: %s", kind.Title(t), run.Message)
		case run.Result != v1.FiringSucceeded:
			return fmt.Errorf("%s failed: %s", run.ID, command.Printable(run.Message))
		}
		err = a.PrintResponse(bytes.NewReader(run.Response.Body))
		a.Notef("%s succeeded", run.ID)
		return err
	})
}

func newShowScheduleCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "showschedule [NAME]",
		Aliases: []string{"show"},
		Short:   "Print the next times of a timer, or of a cron expression",
		Long:    "Print the next times of a timer, or of a cron expression.\nWithout CRON_TZ, the times are in the server's time zone, or in this machine's time zone if no server answers.",
		Example: "  stoke timer showschedule --cron '0 9 * * MON-FRI' --round 5\n  stoke timer showschedule nightly",
	}
	nameOf := command.AddNameFlag(cmd, "timer")
	cron := cmd.Flags().String("cron", "", CronUsage)
	rounds := cmd.Flags().Int("round", 1, "how many times to print")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := nameOf(args)
		switch {
		case err != nil:
			return err
		case (name == "") == (*cron == ""):
			return command.Usagef("give either a timer's name or --cron")
		case *rounds < 1 || *rounds > 1000:
			return command.Usagef("--round must be between 1 and 1000")
		}
		times, err := upcomingTimes(cmd.Context(), a, name, *cron, *rounds)
		for _, t := range times {
			fmt.Fprintln(a.Out, t.Format("Mon "+time.RFC3339))
		}
		return err
	}
	return cmd
}

// upcomingTimes returns the next count times of the named timer, or of the cron expression if name is empty.
// The server computes the times if it can be reached, because its time zone may differ from this machine's.
func upcomingTimes(ctx context.Context, a *command.App, name, cron string, count int) ([]time.Time, error) {
	connectErr := a.Connect(ctx)
	var nextRun time.Time
	if name != "" {
		if connectErr != nil {
			return nil, connectErr
		}
		stored, err := command.Get[timer](ctx, a, name)
		if err != nil {
			return nil, err
		}
		cron = stored.Spec.Cron
		nextRun = stored.Status.NextRun.Local()
	}
	parsed, err := schedule.Parse(cron)
	if err != nil {
		return nil, fmt.Errorf("%q is not a schedule: %w", cron, err)
	}
	if parsed.IsInterval() && !nextRun.IsZero() {
		return append([]time.Time{nextRun}, parsed.Upcoming(nextRun, count-1)...), nil
	}
	if connectErr == nil {
		if times, err := a.Client.Schedule(ctx, cron, count); err == nil {
			return times, nil
		}
	}
	a.Notef("no server answered, so these times use this machine's clock and time zone")
	return parsed.Upcoming(time.Now(), count), nil
}
