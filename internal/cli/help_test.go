package cli

import (
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/cli/clitest"
	"github.com/stokefn/stoke/internal/resource/kind"
)

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

func TestEveryCommandAndFlagIsDescribed(t *testing.T) {
	walk(Tree(), func(cmd *cobra.Command) {
		if cmd.Short == "" {
			t.Errorf("%s has no description", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Usage == "" && !f.Hidden {
				t.Errorf("%s --%s has no description", cmd.CommandPath(), f.Name)
			}
		})
	})
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	walk(Tree(), func(cmd *cobra.Command) {
		shown := cmd.HasSubCommands() // A group needs no example, because its help lists its commands.
		for line := range strings.Lines(cmd.Example) {
			calls := clitest.Calls(line)
			if len(calls) == 0 || !strings.HasPrefix(line, "  ") {
				t.Errorf("%s: %q is not an indented call of stoke", cmd.CommandPath(), line)
			}
			for _, args := range calls {
				if called, err := clitest.Parse(Tree(), args); err != nil {
					t.Errorf("%s: %q: %v", cmd.CommandPath(), line, err)
				} else if called.CommandPath() == cmd.CommandPath() {
					shown = true
				}
			}
		}
		if !shown {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
	})
}

// The race detector reports any state that two command trees share.
func TestTreesCanBeBuiltAndUsedAtOnce(t *testing.T) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if _, err := clitest.Parse(Tree(), []string{"mqtrigger", "list", "-o", "wide"}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestEveryDurationTakesDays(t *testing.T) {
	walk(Tree(), func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if value, _ := pflag.UnquoteUsage(f); value == "duration" && f.Value.Set("2d") != nil {
				t.Errorf("%s --%s refuses 2d", cmd.CommandPath(), f.Name)
			}
		})
	})
	serve, err := clitest.Parse(Tree(), []string{"serve", "--log-retention=2d"})
	if err != nil || serve.Flag("log-retention").Value.String() != "48h0m0s" {
		t.Errorf("--log-retention=2d is not 48 hours: %v", err)
	}
}

func TestMistakenExamplesDoNotParse(t *testing.T) {
	for _, line := range []string{
		"stoke fn lsit",
		"stoke fn list --colour",
		"stoke fn list -o xml",
		"stoke fn test hello again",
		`curl "$(stoke deploy f.js --concurrency many)/path"`,
		"stoke route list -o yaml | sudo stoke apply --from -",
	} {
		refused := false
		for _, args := range clitest.Calls(line) {
			_, err := clitest.Parse(Tree(), args)
			refused = refused || err != nil
		}
		if !refused {
			t.Errorf("%q parses", line)
		}
	}
	got := clitest.Calls("stoke a 'b | c' \\\n --d=\"e f\" > g # stoke h")
	if want := [][]string{{"a", "b | c", "--d=e f"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Messages and examples tell the user to run "stoke " + kind.Command, so that group must exist.
func TestEveryKindHasItsCommandGroup(t *testing.T) {
	root := Tree()
	for _, k := range kind.All {
		if k.Command == "" {
			continue
		}
		group, unmatched, err := root.Find(strings.Fields(k.Command))
		if err != nil || len(unmatched) > 0 || !group.HasSubCommands() {
			t.Errorf("kind %s names the command group %q, which newRoot does not add", k.Name, k.Command)
		}
	}
}
