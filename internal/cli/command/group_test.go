package command

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestAMistypedSubcommandGetsEverySimilarName(t *testing.T) {
	var commands []*cobra.Command
	for _, name := range []string{"delete", "get", "list"} {
		commands = append(commands, &cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	group := NewGroup("fn", "", nil, commands...)
	const want = `unknown command "lst"; did you mean "get" or "list"?`
	if err := group.RunE(group, []string{"lst"}); err == nil || err.Error() != want {
		t.Errorf("the error is %v, want %s", err, want)
	}
}
