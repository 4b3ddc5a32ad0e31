package workflow

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/events/workflow/statemachine"
)

func newGraphCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{Use: "graph [NAME]", Short: "Print a Workflow resource as a Mermaid diagram", Example: "  stoke workflow graph -f order.yaml"}
	show := addOpenFlag(a, cmd)
	return runWithDefinition(a, cmd, func() bool { return false }, func(_ context.Context, definition *v1.Workflow) error {
		show(statemachine.Graph(&definition.Spec, nil))
		return nil
	})
}

func newRunGraphCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "graph RUN",
		Short:   "Print the run of a Workflow resource as a Mermaid diagram, with the states that it has visited in colour",
		Example: "  stoke workflow runs graph order-1001",
	}
	show := addOpenFlag(a, cmd)
	return runWithID(a, cmd, func(ctx context.Context, id string) error {
		runs := a.Client.Runs(a.Namespace)
		run, err := runs.Get(ctx, id)
		if err != nil {
			return err
		}
		events, err := runs.History(ctx, id, false)
		if err != nil {
			return err
		}
		var spec *v1.WorkflowSpec
		for _, event := range events {
			if event.Spec != nil {
				spec = event.Spec
			}
		}
		if spec == nil {
			return fmt.Errorf("run %s executes code, which has no diagram; see its steps with 'stoke workflow runs describe %[1]s'", id)
		}
		show(statemachine.Graph(spec, run.Steps))
		return nil
	})
}

// addOpenFlag adds --open to a command, and returns the function that prints a diagram and obeys the flag.
func addOpenFlag(a *command.App, cmd *cobra.Command) func(diagram string) {
	opensBrowser := cmd.Flags().Bool("open", false, "also draw the diagram in a browser, with the viewer at mermaid.live")
	return func(diagram string) {
		fmt.Fprint(a.Out, diagram)
		if !*opensBrowser {
			return
		}
		// The diagram is in the link's fragment, which a browser does not send to the site.
		state, _ := json.Marshal(map[string]string{"code": diagram, "mermaid": "{}"})
		link := "https://mermaid.live/view#base64:" + base64.RawURLEncoding.EncodeToString(state)
		if !command.OpenBrowser(link) {
			a.Notef("open %s", link)
		}
	}
}
