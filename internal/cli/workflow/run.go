package workflow

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilrand "k8s.io/apimachinery/pkg/util/rand"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/textfile"
)

// This file has the commands that start a run and send it events.

const waitUsage = "wait until the run ends, and print its output as JSON; fail if the run does not succeed"

func newRunCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run NAME",
		Short: "Start a run of a workflow, and print the run's id",
		Long: "Start a run of a workflow, and print the run's id.\n" +
			"With --id, a second start finds the run that has the id, and starts no other.\n" +
			"Without --id, the run of a Workflow resource is also a WorkflowRun resource, as it is in Fission.",
		Example: "  stoke workflow run order --input '{\"sku\": \"tea\"}' --id order-1001\n  stoke workflow run order --input @order.json --wait",
	}
	inputFlag := cmd.Flags().String("input", "", "the run's input: JSON, @FILE, or @- for stdin")
	id := cmd.Flags().String("id", "", "the run's id (default: the workflow's name and a random suffix)")
	waits := cmd.Flags().Bool("wait", false, waitUsage)
	return command.RunWithName[*v1.Workflow](a, cmd, func(ctx context.Context, name string) error {
		// An empty id, such as from an unset shell variable, must not start a second run.
		if cmd.Flags().Changed("id") && *id == "" {
			return command.Usagef("--id is empty")
		}
		input, err := readJSONFlag("input", *inputFlag)
		if err != nil {
			return err
		}
		run, err := startRun(ctx, a, v1.RunRequest{Workflow: name, ID: *id, Input: input})
		if err != nil {
			return err
		}
		if !*waits {
			fmt.Fprintln(a.Out, run.ID)
			return nil
		}
		if !run.HasEnded() {
			a.Notef("waiting for run %s", run.ID)
		}
		return awaitAndPrint(ctx, a, run.ID)
	})
}

// readJSONFlag returns the JSON that a flag gives, either directly or as @FILE. It returns nil for an empty flag.
func readJSONFlag(flag, value string) (json.RawMessage, error) {
	if value == "" {
		return nil, nil
	}
	source := "--" + flag
	path, isFile := strings.CutPrefix(value, "@")
	if isFile {
		source = path
	} else {
		path = ""
	}
	data, err := readInput(value, path, limit.Defaults().RunSize)
	if err != nil {
		return nil, err
	}
	data = textfile.Decode(data)
	if syntaxErr, isInvalid := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); isInvalid {
		line := bytes.Count(data[:syntaxErr.Offset], []byte("\n")) + 1
		return nil, fmt.Errorf("%s is not JSON: line %d: %w", source, line, syntaxErr)
	}
	return data, nil
}

func startRun(ctx context.Context, a *command.App, request v1.RunRequest) (v1.Run, error) {
	if request.ID == "" {
		definition, err := remote.Find[*v1.Workflow](ctx, a.Session(), request.Workflow)
		if err != nil {
			return v1.Run{}, err
		}
		if definition != nil {
			return createWorkflowRun(ctx, a, request)
		}
	}
	run, err := a.Client.Runs(a.Namespace).Start(ctx, request, 0)
	if err == nil && run.HasEnded() {
		a.Notef("run %s has already ended, as %s", run.ID, run.Phase)
	}
	return run, err
}

// createWorkflowRun creates a WorkflowRun, and waits until its run has started.
func createWorkflowRun(ctx context.Context, a *command.App, request v1.RunRequest) (v1.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	resource := &v1.WorkflowRun{Spec: v1.WorkflowRunSpec{WorkflowRef: request.Workflow, Input: request.Input}}
	resources := a.Client.WorkflowRuns(a.Namespace)
	for {
		resource.ObjectMeta = a.Session().Meta(request.Workflow + "-" + utilrand.String(5))
		if err := remote.Validate(resource); err != nil {
			return v1.Run{}, err
		}
		_, err := resources.Create(ctx, resource)
		if err == nil {
			break
		}
		if !apierrors.IsAlreadyExists(err) {
			return v1.Run{}, err
		}
	}
	started, err := resources.Await(ctx, resource.Name, func(run *v1.WorkflowRun) bool { return condition.IsCurrent(run) })
	if err == nil && !condition.Ready(started).IsTrue() {
		err = remote.NotReadyError{Object: started}
	}
	return v1.Run{ID: resource.Name}, err
}

// awaitAndPrint waits for a run, and prints its output. A run outlasts a restart of the server, so the wait does too, for up to --timeout.
func awaitAndPrint(ctx context.Context, a *command.App, id string) error {
	var run v1.Run
	var unreachableSince time.Time
	for {
		began := time.Now()
		var err error
		run, err = a.Client.Runs(a.Namespace).Await(ctx, id)
		if err == nil {
			break
		}
		if unreachableSince.IsZero() || time.Since(began) > time.Second {
			unreachableSince = time.Now()
		}
		isRefusal := errors.As(err, new(*apierrors.StatusError)) && !apierrors.IsServiceUnavailable(err)
		if isRefusal || time.Since(unreachableSince) > a.Timeout || !retry.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
	if run.Phase != v1.RunSucceeded {
		return fmt.Errorf("run %s has ended as %s: %s\nSee 'stoke workflow runs describe %[1]s'", id, run.Phase, command.Printable(run.Error.Summary()))
	}
	if run.Output == nil {
		run.Output = json.RawMessage("null")
	}
	_, err := fmt.Fprintf(a.Out, "%s\n", run.Output)
	return err
}

func newSignalCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "signal RUN EVENT",
		Short:   "Send a run an event, which it keeps until a step waits for it",
		Example: "  stoke workflow signal order-1001 approved --data '{\"by\": \"ana\"}'",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return command.Usagef("give the run's id and the event's name")
			}
			return command.MaxArgs(2)(cmd, args)
		},
	}
	dataFlag := cmd.Flags().String("data", "", "the event's data: JSON, @FILE, or @- for stdin")
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		data, err := readJSONFlag("data", *dataFlag)
		if err != nil {
			return err
		}
		if err := a.Client.Runs(a.Namespace).Signal(ctx, args[0], args[1], data); err != nil {
			return err
		}
		a.Notef("event %q sent to run %s", args[1], args[0])
		return nil
	})
	return cmd
}
