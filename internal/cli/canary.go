package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

type canary = *v1.CanaryConfig

var canaryColumns = []column[canary]{
	{"ROUTE", false, func(c canary) any { return c.Spec.Trigger }},
	{"NEW", false, func(c canary) any { return c.Spec.NewFunction }},
	{"OLD", false, func(c canary) any { return c.Spec.OldFunction }},
	{"STEPS", true, func(c canary) any {
		return fmt.Sprintf("%d%% every %v, up to %d%% errors", c.Spec.WeightIncrement, c.Spec.Duration.Duration, *c.Spec.FailureThreshold)
	}},
	{"WEIGHT", false, func(c canary) any { return fmt.Sprint(c.Status.Weight, "%") }},
	{"RESULT", false, func(c canary) any { return c.Status.Status }},
	{"CALLS", true, func(c canary) any { return c.Status.Message }},
}

// stepSettings are the flags that say how a canary goes.
func stepSettings[T v1.Object](s *settings[T], of func(T) *v1.CanarySteps) {
	s.number("increment-step", "the percentage of calls that each step of the canary moves (default 20)", func(obj T) *int { return &of(obj).WeightIncrement })
	s.duration("increment-interval", "the least that a step lasts (default 2m)", func(obj T) **metav1.Duration { return &of(obj).Duration })
	s.optional("failure-threshold", "the percentage of a step's calls that may fail (default 10)", func(obj T) **int { return &of(obj).FailureThreshold })
	s.number("min-requests", "how many calls a step waits for (default 10)", func(obj T) *int { return &of(obj).MinRequests })
}

func canarySettings(cmd *cobra.Command) *settings[canary] {
	s := newSettings[canary](cmd.Flags())
	s.text("httptrigger", "the route whose requests are moved (also --route)", func(c canary) *string { return &c.Spec.Trigger })
	s.text("newfunction", "the function that the requests go to: NAME, NAME:VERSION or NAME:ALIAS", func(c canary) *string { return &c.Spec.NewFunction })
	s.text("oldfunction", "the function that the requests come from", func(c canary) *string { return &c.Spec.OldFunction })
	stepSettings(s, func(c canary) *v1.CanarySteps { return &c.Spec.CanarySteps })
	s.metadata()
	return s
}

func (a *app) canaryCommands() *cobra.Command {
	commands := plainKind[canary]{
		settings: canarySettings, columns: canaryColumns, required: []string{"httptrigger", "newfunction", "oldfunction"}, named: true,
		create: "  stoke canary create shop --httptrigger shop --newfunction shop-next --oldfunction shop --increment-interval 1m",
		update: "  stoke canary update shop --failure-threshold 2",
	}.commands(a)
	return group("canary", "Move a route's requests to another function in steps", []string{"canary-config"}, append(commands, a.followCanaryCommand())...)
}

func (a *app) followCanaryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "follow NAME", Short: "Show a canary's steps until it ends, and fail unless it succeeds", Example: "  stoke canary follow shop"}
	return runOn(a, cmd, func(ctx context.Context, c canary) error {
		ctx, cancel := a.ifTimeoutGiven(ctx)
		defer cancel()
		report := a.stepReporter(c.Spec.NewFunction)
		ended, err := a.client.CanaryConfigs(c.Namespace).Await(ctx, c.Name, func(c canary) bool {
			report(c.Status.CanaryProgress)
			return c.Status.Status != v1.CanaryPending && condition.Ready(c).Reason != v1.ReasonProgressing
		})
		switch {
		case err != nil:
			return stillGoing(err, title(c))
		case ended.Status.Status == "":
			return notReadyError{ended}
		case ended.Status.Status != v1.CanarySucceeded:
			return fmt.Errorf("%s %s: %s", title(c), map[string]string{v1.CanaryFailed: "was rolled back", v1.CanaryAborted: "was aborted"}[ended.Status.Status], ended.Status.Message)
		}
		a.notef("%s takes all calls (%s)", c.Spec.NewFunction, ended.Status.Message)
		return nil
	})
}

// stepReporter returns a function that notes each new weight of a canary, and when it lacks calls.
func (a *app) stepReporter(name string) func(v1.CanaryProgress) {
	var weight, idle int
	return func(p v1.CanaryProgress) {
		switch {
		case p.Status != v1.CanaryPending:
		case p.Weight != weight:
			weight = p.Weight
			a.notef("%s takes %d%% of the calls (%s)", name, p.Weight, p.Message)
		case p.Weight != idle && strings.Contains(p.Message, "waiting"):
			idle = p.Weight
			a.notef("%s", p.Message)
		}
	}
}

func stillGoing(err error, what string) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s has not ended within --timeout, and goes on in the server", what)
	}
	return err
}

func describeCanary(c *v1.VersionCanaryStatus) string {
	if c == nil {
		return ""
	}
	return fmt.Sprintf("%s at %d%%, %s (%s)", c.Version, c.Weight, c.Status, c.Message)
}
