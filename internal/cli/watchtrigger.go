package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
)

type watchTrigger = *v1.KubernetesWatchTrigger

var watchColumns = append([]column[watchTrigger]{
	{"TYPE", false, func(t watchTrigger) any { return t.Spec.Type }},
	{"SELECTOR", false, func(t watchTrigger) any { return labels.Set(t.Spec.LabelSelector) }},
}, consumerColumns(func(t watchTrigger) *v1.ConsumerStatus { return &t.Status })...)

func watchSettings(cmd *cobra.Command) *settings[watchTrigger] {
	s := targetSettings[watchTrigger](cmd)
	watched := s.flags.String("type", "", "the kind of object to watch, such as configmap, route or fn (default pod)")
	s.on("type", func(t watchTrigger) error {
		t.Spec.Type = kindCalled(cmd.Root(), *watched)
		return nil
	})
	s.list("selector", "l", "watch only objects with these labels, as KEY=VALUE,...; KEY- removes one", func(t watchTrigger, pairs []string) (err error) {
		t.Spec.LabelSelector, err = mergePairs(t.Spec.LabelSelector, splitCommas(pairs))
		return err
	})
	s.number("maxretries", "how many more times an event that fails is tried", func(t watchTrigger) *int { return &t.Spec.MaxRetries })
	return s
}

// kindCalled returns the name of the kind whose commands a word leads to, and any other word as it is.
func kindCalled(root *cobra.Command, word string) string {
	lower := strings.ToLower(word)
	for _, cmd := range root.Commands() {
		names := append([]string{cmd.Name()}, cmd.Aliases...)
		for k, group := range groupNames {
			if slices.Contains(names, group) && (slices.Contains(names, lower) || lower == k.Nouns()) {
				return k.Name
			}
		}
	}
	return word
}

func (a *app) watchCommands() *cobra.Command {
	return group("watch", "Manage the objects whose changes functions are told of", []string{"w"}, plainKind[watchTrigger]{
		settings: watchSettings, columns: watchColumns, required: []string{"function"},
		prepare: func(t watchTrigger) { t.Spec.Type = cmp.Or(t.Spec.Type, "pod") },
		create:  "  stoke watch create pods --function audit --type pod --selector team=web",
		update:  "  stoke watch update pods --selector team-",
	}.commands(a)...)
}
