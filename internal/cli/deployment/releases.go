package deployment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

type release = *v1.Release

// releaseColumns returns the columns of a table of releases. One subject's releases go by their numbers, and others by their names.
func releaseColumns(isOneSubject, showNamespace bool) []command.Column[release] {
	return []command.Column[release]{
		command.NewColumn("NAMESPACE", func(r release) any { return r.Namespace }).WideUnless(showNamespace),
		command.NewColumn("RELEASE", func(r release) any {
			if isOneSubject {
				return r.Spec.Number
			}
			return r.Name
		}),
		command.NewColumn("TIME", func(r release) any { return command.FormatTime(r.Spec.SubmittedAt.Time) }),
		command.NewColumn("TOKEN", func(r release) any { return r.Spec.Token }),
		command.NewColumn("COMMIT", func(r release) any { return shortCommit(r.Spec.Commit) }),
		command.NewColumn("OUTCOME", func(r release) any { return describeOutcome(r) }),
		command.NewColumn("DETAIL", func(r release) any { return describeRelease(r) }),
	}
}

func describeOutcome(r release) string {
	if r.HasEnded() && condition.Ready(r).Reason == v1.ReasonCancelled {
		return "Cancelled"
	}
	return cmp.Or(r.Status.Phase, "Starting")
}

func shortCommit(commit string) string {
	const shownDigits = 12
	hash, isDirty := strings.CutSuffix(commit, "-dirty")
	hash = hash[:min(len(hash), shownDigits)]
	if isDirty {
		return hash + "-dirty"
	}
	return hash
}

// describeRelease returns a few words about what a release did, why it failed, or what it waits for.
func describeRelease(r release) string {
	const maxRunes = 100
	ready := condition.Ready(r)
	switch {
	case !ready.IsTrue():
		firstLine, _, _ := strings.Cut(ready.Message, "\n")
		return command.Excerpt([]byte(firstLine), maxRunes)
	case r.Spec.Rollback != nil:
		return "rollback to " + r.Spec.Rollback.To
	}
	var changed []string
	for _, obj := range r.Status.Objects {
		if k := kind.Named(obj.Kind); k != nil && k != kind.Package && remote.IsChanged(obj) {
			changed = append(changed, k.Noun+" "+obj.Name+" "+obj.Effect)
		}
	}
	return command.Excerpt([]byte(strings.Join(changed, ", ")), maxRunes)
}

// NewReleasesCommand returns the releases command.
func NewReleasesCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "releases",
		Aliases: []string{"release"},
		Short:   "List releases, with their time, token, git commit and outcome",
		Long: "List releases, oldest first, with their time, token, git commit and outcome.\n" +
			"In the directory of a project or of specs, list its releases. Elsewhere, list every release of the namespace.",
		Example: "  stoke releases\n  stoke releases --stage production\n  stoke releases -A",
		Args:    command.MaxArgs(0),
	}
	history := addHistoryFlags(cmd)
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "list the releases of every namespace")
	output := command.AddFormatFlag(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, _ []string) error {
		subject, err := history.findSubject(a)
		if err != nil {
			return err
		}
		namespace := a.Namespace
		if *all {
			namespace = client.AllNamespaces
		}
		releases, err := remote.List[release](ctx, a.Session(), namespace)
		if err != nil {
			return err
		}
		releases = slices.DeleteFunc(releases, func(r release) bool { return subject != "" && r.Spec.Subject != subject })
		if len(releases) == 0 && subject != "" && !*all {
			a.Notef("%s has no releases in namespace %s; choose a stage with --stage, or list every namespace with -A", subject, namespace)
		}
		slices.SortFunc(releases, func(x, y release) int { return x.Spec.SubmittedAt.Compare(y.Spec.SubmittedAt.Time) })
		return command.PrintList(a.Out, output, releases, releaseColumns(subject != "", *all))
	})
	cmd.AddCommand(newFollowCommand(a), newCancelCommand(a))
	return cmd
}

// runWithRelease makes cmd call do with the release that its argument names, by name or by number. It returns cmd.
func runWithRelease(a *command.App, cmd *cobra.Command, do func(context.Context, release) error) *cobra.Command {
	history := addHistoryFlags(cmd)
	cmd.Args = command.MaxArgs(1)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			return command.Usagef("give the release's name or number; see 'stoke releases'")
		}
		name := args[0]
		isNumber := strings.Trim(name, "0123456789") == ""
		if isNumber || cmd.Flags().Changed("stage") {
			subject, err := history.findSubject(a)
			if err != nil {
				return err
			}
			if isNumber && subject != "" {
				name = subject + "-" + name
			}
		}
		found, err := remote.Find[release](ctx, a.Session(), name)
		if err != nil {
			return err
		}
		if found == nil {
			return fmt.Errorf("release %s does not exist in namespace %s; see 'stoke releases'", name, a.Namespace)
		}
		return do(ctx, found)
	})
	return cmd
}

func newFollowCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "follow RELEASE",
		Aliases: []string{"show", "wait"},
		Short:   "Wait until a release has ended, show what it did, and fail if it failed",
		Example: "  stoke releases follow 4 --stage production\n  stoke releases follow function.hello-2",
	}
	return runWithRelease(a, cmd, func(ctx context.Context, r release) error {
		ended, err := a.Session().FollowRelease(ctx, r, remote.FollowCanary)
		if err != nil {
			return err
		}
		a.Session().NoteEffects(ended, remote.IsChanged)
		fmt.Fprintln(a.Out, ended.Status.Phase)
		return nil
	})
}

func newCancelCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel RELEASE",
		Short:   "End a release that is queued, building, loading or in a canary",
		Example: "  stoke releases cancel 4 --stage production",
	}
	return runWithRelease(a, cmd, func(ctx context.Context, r release) error {
		if err := a.Client.CancelRelease(ctx, r.Namespace, r.Name); err != nil {
			return err
		}
		_, err := a.Session().Quiet().FollowRelease(ctx, r, remote.FollowCanary)
		if remote.FailureReason(err) == v1.ReasonCancelled {
			a.Notef("release %s cancelled", r.Name)
			return nil
		}
		return cmp.Or(err, fmt.Errorf("release %s was already switching, and is in effect; undo it with a rollback", r.Name))
	})
}
