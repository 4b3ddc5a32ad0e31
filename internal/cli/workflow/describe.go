package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
)

// This file has the commands that show one run.

// These limit the characters of a value in a table's cell, and on a line of its own.
const (
	maxCellLength = 60
	maxLineLength = 2000
)

func newDescribeCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe RUN",
		Aliases: []string{"get"},
		Short:   "Show a run, what it waits for, and each of its steps",
		Example: "  stoke workflow runs describe order-1001\n  stoke workflow runs describe order-1001 -o json",
	}
	output := command.AddFormatFlag(cmd)
	return runWithID(a, cmd, func(ctx context.Context, id string) error {
		run, err := a.Client.Runs(a.Namespace).Get(ctx, id)
		if err != nil {
			return err
		}
		if output.IsStructured() {
			return output.Encode(a.Out, run)
		}
		if err := command.PrintFields(a.Out, runFields(&run)...); err != nil || len(run.Steps) == 0 {
			return err
		}
		fmt.Fprintln(a.Out)
		return command.PrintList(a.Out, output, run.Steps, stepColumns(cellLength(output)))
	})
}

func cellLength(output *command.Format) int {
	if *output == "wide" {
		return maxLineLength
	}
	return maxCellLength
}

func runFields(run *v1.Run) []command.Field {
	fields := []command.Field{
		command.NewField("Run", run.ID),
		command.NewField("Workflow", run.Workflow),
		command.NewField("Version", run.Version),
		command.NewField("Parent", run.Parent),
		command.NewField("Status", run.Phase),
		command.NewField("Started", command.FormatTime(run.StartedAt)),
		command.NewField("Finished", command.FormatTime(run.FinishedAt)),
		command.NewField("Took", formatTook(run.StartedAt, run.FinishedAt)),
		command.NewField("Trace", run.TraceID),
		command.NewField("Input", command.Excerpt(run.Input, maxLineLength)),
		command.NewField("Output", command.Excerpt(run.Output, maxLineLength)),
		command.NewField("Kept events", strings.Join(run.KeptEvents, ", ")),
	}
	if run.Error == nil {
		return append(fields, command.NewField("Now", run.Message))
	}
	if number := run.Error.FailedStep; number >= 1 && number <= len(run.Steps) {
		fields = append(fields, command.NewField("Failed step", run.Steps[number-1].Name))
	}
	return append(fields,
		command.NewField("Error", run.Error.Summary()),
		command.NewField("Cause", command.Excerpt(run.Error.Cause, maxLineLength)),
		command.NewField("Stack", run.Error.Stack))
}

func stepColumns(maxLength int) []command.Column[v1.RunStep] {
	return []command.Column[v1.RunStep]{
		command.NewColumn("#", func(step v1.RunStep) any { return step.Number }),
		command.NewColumn("STEP", func(step v1.RunStep) any { return v1.StepLabel(step.Name, step.Branch) }),
		command.NewColumn("KIND", func(step v1.RunStep) any {
			if step.Kind == v1.StepCall {
				return step.Kind + " " + cmp.Or(step.Child, step.Target)
			}
			return step.Kind
		}),
		command.NewColumn("STATUS", func(step v1.RunStep) any { return step.Status }),
		command.NewColumn("ATTEMPTS", func(step v1.RunStep) any { return formatCount(step.Attempts) }),
		command.NewWideColumn("STARTED", func(step v1.RunStep) any { return command.FormatTime(step.StartedAt) }),
		command.NewColumn("TOOK", func(step v1.RunStep) any { return formatTook(step.StartedAt, step.FinishedAt) }),
		command.NewColumn("INPUT", func(step v1.RunStep) any { return command.Excerpt(step.Input, maxLength) }),
		command.NewColumn("RESULT", func(step v1.RunStep) any { return command.Excerpt(describeResult(&step), maxLength) }),
	}
}

func describeResult(step *v1.RunStep) []byte {
	switch {
	case step.Error != nil:
		return []byte(step.Error.Summary())
	case !step.Due.IsZero():
		return []byte("until " + command.FormatTime(step.Due))
	}
	return step.Output
}

// formatCount returns "" for 0.
func formatCount(count int) string { return strings.TrimPrefix(strconv.Itoa(count), "0") }

func newHistoryCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history RUN",
		Short:   "List every event of a run, including each attempt of each step",
		Example: "  stoke workflow runs history order-1001 --io",
	}
	showsValues := cmd.Flags().Bool("io", false, "also show inputs and outputs")
	output := command.AddFormatFlag(cmd)
	return runWithID(a, cmd, func(ctx context.Context, id string) error {
		events, err := a.Client.Runs(a.Namespace).History(ctx, id, *showsValues)
		if err != nil {
			return err
		}
		columns := []command.Column[v1.RunEvent]{
			command.NewColumn("SEQ", func(event v1.RunEvent) any { return event.Seq }),
			command.NewColumn("TIME", func(event v1.RunEvent) any { return event.At.Local().Format("2006-01-02T15:04:05.000Z07:00") }),
			command.NewColumn("EVENT", func(event v1.RunEvent) any { return event.Type }),
			command.NewColumn("STEP", func(event v1.RunEvent) any { return v1.StepLabel(event.State, event.Branch) }),
			command.NewColumn("ATTEMPT", func(event v1.RunEvent) any { return formatCount(event.Attempt) }),
			command.NewColumn("NOTE", func(event v1.RunEvent) any {
				return command.Excerpt([]byte(describeEvent(&event)), 2*cellLength(output))
			}),
		}
		if *showsValues {
			show := func(value json.RawMessage) any { return command.Excerpt(value, maxLineLength) }
			columns = append(columns,
				command.NewColumn("INPUT", func(event v1.RunEvent) any { return show(event.Input) }),
				command.NewColumn("OUTPUT", func(event v1.RunEvent) any { return show(append(event.Output, event.Cause...)) }))
		}
		return command.PrintList(a.Out, output, events, columns)
	})
}

func describeEvent(event *v1.RunEvent) string {
	parts := []string{event.Version, event.Target, event.Child}
	if !event.Due.IsZero() {
		parts = append(parts, "due "+command.FormatTime(event.Due))
	}
	if event.IsReused {
		parts = append(parts, "the result from before the retry")
	}
	if event.RunError.Type != "" {
		parts = append(parts, event.Summary())
	}
	return strings.TrimSpace(strings.Join(parts, " "))
}
