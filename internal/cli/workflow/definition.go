package workflow

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file has the commands for Workflow resources.

var definitionColumns = []command.Column[*v1.Workflow]{
	command.NewColumn("START", func(w *v1.Workflow) any { return w.Spec.StartAt }),
	command.NewColumn("STATES", func(w *v1.Workflow) any { return len(w.Spec.States) }),
}

// A definitionFlags holds the flags that name a Workflow and its file.
type definitionFlags struct {
	app    *command.App
	path   *string
	nameOf func(args []string) (string, error)
}

func addDefinitionFlags(a *command.App, cmd *cobra.Command) *definitionFlags {
	return &definitionFlags{
		app:    a,
		path:   cmd.Flags().StringP("file", "f", "", "a YAML or JSON file with one Workflow, or only its spec; - is stdin"),
		nameOf: command.AddNameFlag(cmd, kind.Workflow.Noun),
	}
}

// readFile reads the Workflow in the file. defaultName, if set, is its name if neither the flags nor the file give one.
func (f *definitionFlags) readFile(args []string, defaultName string) (*v1.Workflow, error) {
	name, err := f.nameOf(args)
	if err != nil {
		return nil, err
	}
	if *f.path == "" {
		return nil, command.Usagef("give the workflow's file with --file")
	}
	data, err := readInput("", *f.path, limit.Defaults().Release)
	if err != nil {
		return nil, err
	}
	key := store.Key{Name: name}
	if f.app.GlobalFlags.Changed("namespace") {
		key.Namespace = f.app.Namespace
	}
	return manifest.ReadWorkflow(*f.path, data, key, store.Key{Namespace: f.app.Namespace, Name: defaultName})
}

// readInput reads a flag's text, or else a file, up to a size.
func readInput(text, path string, maxSize limit.Limit) ([]byte, error) {
	input, err := command.OpenInput(text, path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	data, err := io.ReadAll(io.LimitReader(input, maxSize.Max+1))
	if err == nil && int64(len(data)) > maxSize.Max {
		err = fmt.Errorf("%s is larger than %s", path, &maxSize)
	}
	return data, err
}

// runWithDefinition makes cmd call do with the Workflow in its file, or else with the stored Workflow that it names.
// It connects to the server only if it needs the stored Workflow, or if needsServer returns true.
func runWithDefinition(a *command.App, cmd *cobra.Command, needsServer func() bool, do func(context.Context, *v1.Workflow) error) *cobra.Command {
	flags := addDefinitionFlags(a, cmd)
	find := func(ctx context.Context, args []string) error {
		name, err := flags.nameOf(args)
		if err != nil {
			return err
		}
		var definition *v1.Workflow
		if *flags.path == "" && name != "" {
			definition, err = command.Get[*v1.Workflow](ctx, a, name)
		} else {
			definition, err = flags.readFile(args, "unnamed")
		}
		if err != nil {
			return err
		}
		return do(ctx, definition)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (*flags.path == "" && (len(args) > 0 || cmd.Flags().Changed("name"))) || (*flags.path != "" && needsServer()) {
			return a.RunConnected(find)(cmd, args)
		}
		a.ResolveNamespace()
		return find(cmd.Context(), args)
	}
	return cmd
}

func newCreateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create [NAME]",
		Short:   "Create a Workflow resource from a file",
		Long:    "Create a Workflow resource from a file.\nA workflow that is written in code is a function, so 'stoke deploy' creates it.",
		Example: "  stoke workflow create -f order.yaml",
	}
	flags := addDefinitionFlags(a, cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		definition, err := flags.readFile(args, "")
		if err != nil {
			return err
		}
		return a.CreateAndAwait(ctx, definition)
	})
	return a.WithDraftFlags(cmd)
}

func newUpdateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update [NAME]",
		Short:   "Replace a Workflow resource's spec; runs that have started keep the old spec",
		Example: "  stoke workflow update -f order.yaml",
	}
	flags := addDefinitionFlags(a, cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		definition, err := flags.readFile(args, "")
		if err != nil {
			return err
		}
		a.Namespace = definition.Namespace
		updated, err := remote.Update(ctx, a.Session(), definition.Name, func(stored *v1.Workflow) error {
			stored.Spec = definition.Spec
			return nil
		})
		if err != nil {
			return err
		}
		return a.Session().AwaitReady(ctx, remote.Lenient, updated)
	})
	return cmd
}

func newValidateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "validate [NAME]",
		Short:   "Check a Workflow resource, and warn of any function that it calls and that does not exist",
		Example: "  stoke workflow validate -f order.yaml --offline",
	}
	isOffline := cmd.Flags().Bool("offline", false, "check only the file, with no server")
	return runWithDefinition(a, cmd, func() bool { return !*isOffline }, func(ctx context.Context, definition *v1.Workflow) error {
		if err := remote.Validate(definition); err != nil {
			return err
		}
		for _, callee := range kind.Callees(definition) {
			if *isOffline {
				break
			}
			if err := warnIfMissing(ctx, a, definition.Namespace, callee.Function); err != nil {
				return err
			}
		}
		fmt.Fprintln(a.Out, "the workflow is valid")
		return nil
	})
}

func warnIfMissing(ctx context.Context, a *command.App, namespace, name string) error {
	_, err := a.Client.Functions(namespace).Get(ctx, name)
	if apierrors.IsNotFound(err) {
		_, err = a.Client.Workflows(namespace).Get(ctx, name)
	}
	if apierrors.IsNotFound(err) {
		a.Warnf("function %s does not exist in namespace %s", name, namespace)
		return nil
	}
	return err
}

// explainingWrongNames improves the error of a command that wants a Workflow's name, and is given a file or a workflow in code.
func explainingWrongNames(a *command.App, cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if err == nil || len(args) != 1 || a.Client == nil || cmd.Flags().Changed("file") {
			return err
		}
		name := args[0]
		if filepath.Ext(name) != "" && cmd.Flags().Lookup("file") != nil {
			return command.Usagef("to read a file, use --file %s", name)
		}
		workflows, _ := a.Client.WorkflowSummaries(cmd.Context(), a.Namespace) // Without them, the first error stands.
		if slices.ContainsFunc(workflows, func(w v1.WorkflowSummary) bool { return w.Name == name && w.Version != "" }) {
			return fmt.Errorf("%s is a workflow in code, and not a Workflow resource; manage it with 'stoke function'", name)
		}
		return err
	}
	return cmd
}
