package function

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
)

type canary = *v1.CanaryConfig

var canaryColumns = []command.Column[canary]{
	command.NewColumn("ROUTE", func(c canary) any { return c.Spec.Trigger }),
	command.NewColumn("NEW", func(c canary) any { return c.Spec.NewFunction }),
	command.NewColumn("OLD", func(c canary) any { return c.Spec.OldFunction }),
	command.NewWideColumn("STEPS", func(c canary) any {
		return fmt.Sprintf("%d%% every %v, up to %d%% errors", c.Spec.WeightIncrement, c.Spec.Duration.Duration, *c.Spec.FailureThreshold)
	}),
	command.NewColumn("WEIGHT", func(c canary) any { return fmt.Sprint(c.Status.Weight, "%") }),
	command.NewColumn("RESULT", func(c canary) any { return c.Status.Status }),
	command.NewWideColumn("CALLS", func(c canary) any { return c.Status.Message }),
}

// AddCanaryStepSettings adds the flags that set the size, length and pass criteria of a canary's steps.
func AddCanaryStepSettings[T v1.Object](s *command.Settings[T], steps func(T) *v1.CanarySteps) {
	s.Int("increment-step", "the percentage of calls that each step of the canary moves (default 20)", func(obj T) *int { return &steps(obj).WeightIncrement })
	s.Duration("increment-interval", "the minimum length of a step (default 2m)", func(obj T) **metav1.Duration { return &steps(obj).Duration })
	s.OptionalInt("failure-threshold", "the percentage of a step's calls that may fail (default 10)", func(obj T) **int { return &steps(obj).FailureThreshold })
	s.Int("min-requests", "how many calls a step waits for (default 10)", func(obj T) *int { return &steps(obj).MinRequests })
}

func addCanarySettings(cmd *cobra.Command) *command.Settings[canary] {
	s := command.NewSettings[canary](cmd.Flags())
	s.String("httptrigger", "the route whose requests are moved (also --route)", func(c canary) *string { return &c.Spec.Trigger })
	s.String("newfunction", "the function that the requests go to: NAME, NAME:VERSION or NAME:ALIAS", func(c canary) *string { return &c.Spec.NewFunction })
	s.String("oldfunction", "the function that the requests come from", func(c canary) *string { return &c.Spec.OldFunction })
	AddCanaryStepSettings(s, func(c canary) *v1.CanarySteps { return &c.Spec.CanarySteps })
	s.AddMetadataFlags()
	return s
}

// NewCanaryCommand returns the canary group.
func NewCanaryCommand(a *command.App) *cobra.Command {
	commands := command.Verbs[canary]{
		Settings:      addCanarySettings,
		Columns:       canaryColumns,
		RequiredFlags: []string{"httptrigger", "newfunction", "oldfunction"},
		RequiresName:  true,
		CreateExample: "  stoke canary create shop --httptrigger shop --newfunction shop-next --oldfunction shop --increment-interval 1m",
		UpdateExample: "  stoke canary update shop --failure-threshold 2",
	}.Commands(a)
	return command.NewGroup("canary", "Move a route's requests to another function in steps", []string{"canary-config"}, append(commands, newCanaryFollowCommand(a))...)
}

func newCanaryFollowCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "follow NAME",
		Short:   "Show a canary's steps until it ends, and fail unless it succeeds",
		Example: "  stoke canary follow shop",
	}
	return command.RunWithObject(a, cmd, func(ctx context.Context, c canary) error {
		return a.Session().FollowCanaryConfig(ctx, c)
	})
}

func describeCanary(c *v1.VersionCanaryStatus) string {
	if c == nil {
		return ""
	}
	return fmt.Sprintf("%s at %d%%, %s (%s)", c.Version, c.Weight, c.Status, c.Message)
}
