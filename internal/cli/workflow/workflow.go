// Package workflow implements the commands that define workflows, and that start, inspect and control their runs.
package workflow

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
)

// NewCommand returns the workflow group.
func NewCommand(a *command.App) *cobra.Command {
	runs := command.NewGroup("runs", "List, inspect and control the runs of workflows", nil,
		newListRunsCommand(a), newDescribeCommand(a), newHistoryCommand(a), newRunGraphCommand(a),
		newCancelCommand(a), newRetryCommand(a), newDeleteRunsCommand(a))
	group := command.NewGroup("workflow", "Manage durable workflows and their runs", []string{"wf"},
		newRunCommand(a), newSignalCommand(a), runs, newListCommand(a), newCreateCommand(a), newUpdateCommand(a))
	for _, cmd := range []*cobra.Command{
		newValidateCommand(a), newGraphCommand(a),
		command.NewGet(a, "get", definitionColumns), command.NewDelete[*v1.Workflow](a, nil), command.NewWait[*v1.Workflow](a),
	} {
		group.AddCommand(explainingWrongNames(a, cmd))
	}
	return group
}

func newListCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List workflows, both those in code and Workflow resources",
		Example: "  stoke workflow list -A",
		Args:    command.MaxArgs(0),
	}
	namespaceOf, all := addAllNamespacesFlag(a, cmd)
	output := command.AddFormatFlag(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, _ []string) error {
		workflows, err := a.Client.WorkflowSummaries(ctx, namespaceOf())
		if err != nil {
			return err
		}
		type summary = v1.WorkflowSummary
		return command.PrintList(a.Out, output, workflows, []command.Column[summary]{
			command.NewColumn("NAMESPACE", func(w summary) any { return w.Namespace }).WideUnless(*all),
			command.NewColumn("NAME", func(w summary) any { return w.Name }),
			command.NewColumn("DEFINED BY", func(w summary) any { return cmp.Or(w.Version, "a Workflow resource") }),
			command.NewColumn("RUNNING", func(w summary) any { return w.Running }),
			command.NewColumn("FAILED", func(w summary) any { return w.Failed }),
		})
	})
	return cmd
}

// addAllNamespacesFlag adds -A to a command. namespaceOf returns the namespace to list, once the command has connected.
func addAllNamespacesFlag(a *command.App, cmd *cobra.Command) (namespaceOf func() string, all *bool) {
	all = cmd.Flags().BoolP("all-namespaces", "A", false, "list every namespace")
	return func() string {
		if *all {
			return client.AllNamespaces
		}
		return a.Namespace
	}, all
}
