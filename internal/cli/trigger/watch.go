package trigger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/resource/kind"
)

type watchTrigger = *v1.KubernetesWatchTrigger

var watchColumns = append([]command.Column[watchTrigger]{
	command.NewColumn("TYPE", func(t watchTrigger) any { return t.Spec.Type }),
	command.NewColumn("SELECTOR", func(t watchTrigger) any { return labels.Set(t.Spec.LabelSelector) }),
}, consumerColumns(func(t watchTrigger) *v1.ConsumerStatus { return &t.Status })...)

func addWatchSettings(cmd *cobra.Command) *command.Settings[watchTrigger] {
	s := addTargetSettings[watchTrigger](cmd)
	watched := s.Flags.String("type", "", "the kind of object to watch, such as configmap, route or fn (default pod)")
	s.On("type", func(t watchTrigger) error {
		t.Spec.Type = resolveKindName(cmd.Root(), *watched)
		return nil
	})
	s.List("selector", "l", "watch only objects with these labels, as KEY=VALUE,...; KEY- removes one", func(t watchTrigger, pairs []string) (err error) {
		t.Spec.LabelSelector, err = command.MergePairs(t.Spec.LabelSelector, command.SplitCommas(pairs))
		return err
	})
	s.Int("maxretries", "how many times to retry a failed event", func(t watchTrigger) *int { return &t.Spec.MaxRetries })
	return s
}

// resolveKindName returns the name of the kind that a word stands for. The word may be the name or an alias of the kind's
// command group, such as "fn", or the kind's plural noun. Any other word is returned unchanged.
func resolveKindName(root *cobra.Command, word string) string {
	lower := strings.ToLower(word)
	for _, cmd := range root.Commands() {
		names := append([]string{cmd.Name()}, cmd.Aliases...)
		for _, k := range kind.All {
			if slices.Contains(names, k.Command) && (slices.Contains(names, lower) || lower == k.Nouns()) {
				return k.Name
			}
		}
	}
	return word
}

// NewWatchCommand returns the watch group.
func NewWatchCommand(a *command.App) *cobra.Command {
	return command.NewGroup("watch", "Manage watches, which call a function when objects change", []string{"w"}, command.Verbs[watchTrigger]{
		Settings:      addWatchSettings,
		Columns:       watchColumns,
		RequiredFlags: []string{"function"},
		SetDefaults:   func(t watchTrigger) { t.Spec.Type = cmp.Or(t.Spec.Type, "pod") },
		CreateExample: "  stoke watch create pods --function audit --type pod --selector team=web",
		UpdateExample: "  stoke watch update pods --selector team-",
	}.Commands(a)...)
}
