package cli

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
	"github.com/stokefn/stoke/internal/resource/schedule"
)

type timer = *v1.TimeTrigger

const cronUsage = "when to call it: five fields, six with seconds first, @daily or '@every 90s', after any CRON_TZ=ZONE"

var timerColumns = []column[timer]{
	{"CRON", false, func(t timer) any { return t.Spec.Cron }},
	{"METHOD", true, func(t timer) any { return t.Spec.Method }},
	{"SUBPATH", true, func(t timer) any { return t.Spec.Subpath }},
	{"OVERLAP", true, func(t timer) any { return t.Spec.Overlap }},
	{"DEADLINE", true, func(t timer) any { return t.Spec.Deadline.Duration }},
	{"RETRIES", true, func(t timer) any { return t.Spec.MaxRetries }},
	{"RUNNING", true, func(t timer) any { return len(t.Status.Pending) }},
	{"LAST_RESULT", false, func(t timer) any { return lastRun(t).Result }},
	{"LAST_RUN", false, func(t timer) any { return ago(lastRun(t).Time.Time) }},
	{"LAST_ERROR", true, func(t timer) any { return lastRun(t).Message }},
	{"NEXT_RUN", false, func(t timer) any { return instant(t.Status.NextRun.Time) }},
}

func lastRun(t timer) *v1.FiringResult { return cmp.Or(t.Status.LastRun, &v1.FiringResult{}) }

func timerSettings(cmd *cobra.Command) *settings[timer] {
	s := targetSettings[timer](cmd)
	s.text("cron", cronUsage, func(t timer) *string { return &t.Spec.Cron })
	s.text("method", "the HTTP method (default POST)", func(t timer) *string { return &t.Spec.Method })
	s.text("subpath", "the path that the function sees (default /)", func(t timer) *string { return &t.Spec.Subpath })
	s.text("overlap", "what to do when it is due while it still runs: allow (the default), skip or wait", func(t timer) *string { return &t.Spec.Overlap })
	s.duration("deadline", "how late a firing may begin, as after downtime (default 1h)", func(t timer) **metav1.Duration { return &t.Spec.Deadline })
	s.number("maxretries", "how many more times a firing that fails is tried", func(t timer) *int { return &t.Spec.MaxRetries })
	return s
}

func (a *app) timerCommands() *cobra.Command {
	commands := plainKind[timer]{
		settings: timerSettings, columns: timerColumns, required: []string{"function", "cron"},
		create: "  stoke timer create nightly --function report --cron 'CRON_TZ=Europe/Berlin 30 2 * * *' --overlap skip",
		update: "  stoke timer update nightly --cron @hourly",
	}.commands(a)
	return group("timer", "Manage the schedules on which functions run", []string{"timetrigger", "tt"}, append(commands, a.runTimer(), a.showSchedule())...)
}

func (a *app) runTimer() *cobra.Command {
	cmd := &cobra.Command{Use: "run NAME", Short: "Fire a timer now, and print the function's answer", Example: "  stoke timer run nightly"}
	return runOn(a, cmd, func(ctx context.Context, t timer) error {
		ctx, cancel := context.WithTimeout(ctx, a.timeout)
		defer cancel()
		run, err := a.client.RunTimer(ctx, t.Namespace, t.Name)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%s is still running after --timeout (%v); see 'stoke timer get %s'", title(t), a.timeout, t.Name)
		case err != nil:
			return err
		case run.Result == v1.FiringSkipped:
			return fmt.Errorf("%s was not run: %s", title(t), run.Message)
		case run.Result != v1.FiringSucceeded:
			return fmt.Errorf("%s failed: %s", run.ID, printable(run.Message))
		}
		err = a.printAnswer(bytes.NewReader(run.Response.Body))
		a.notef("%s succeeded", run.ID)
		return err
	})
}

func (a *app) showSchedule() *cobra.Command {
	cmd := &cobra.Command{
		Use: "showschedule [NAME]", Aliases: []string{"show"}, Short: "Print the next times of a timer, or of a cron expression",
		Long:    "Print the next times of a timer, or of a cron expression.\nWithout CRON_TZ they are in the server's zone, or if no server answers in this machine's.",
		Example: "  stoke timer showschedule --cron '0 9 * * MON-FRI' --round 5\n  stoke timer showschedule nightly",
	}
	nameOf := nameFlag(cmd, "timer")
	cron, rounds := cmd.Flags().String("cron", "", cronUsage), cmd.Flags().Int("round", 1, "how many times to print")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := nameOf(args)
		switch {
		case err != nil:
			return err
		case (name == "") == (*cron == ""):
			return usagef("give either a timer's name or --cron")
		case *rounds < 1 || *rounds > 1000:
			return usagef("--round must be between 1 and 1000")
		}
		times, err := a.upcoming(cmd.Context(), name, *cron, *rounds)
		for _, t := range times {
			fmt.Fprintln(a.out, t.Format("Mon "+time.RFC3339))
		}
		return err
	}
	return cmd
}

// upcoming returns the next times of the named timer, or with no name of an expression.
func (a *app) upcoming(ctx context.Context, name, cron string, n int) (times []time.Time, err error) {
	var first time.Time
	if err = a.connect(ctx); name != "" {
		if err != nil {
			return nil, err
		}
		t, err := get[timer](ctx, a, name)
		if err != nil {
			return nil, err
		}
		cron, first = t.Spec.Cron, t.Status.NextRun.Local()
	}
	s, invalid := schedule.Parse(cron)
	switch {
	case invalid != nil:
		return nil, fmt.Errorf("%q is not a schedule: %w", cron, invalid)
	case s.IsInterval() && !first.IsZero():
		return append([]time.Time{first}, s.Upcoming(first, n-1)...), nil
	case err == nil:
		if times, err = a.client.Schedule(ctx, cron, n); err == nil {
			return times, nil
		}
	}
	a.notef("no server answered, so this is by this machine's clock and zone")
	return s.Upcoming(time.Now(), n), nil
}
