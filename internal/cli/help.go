package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/cli/command"
)

// Tree returns a new root command whose output is discarded. It is for generating docs and for checking command lines.
func Tree() *cobra.Command { return newRoot(&command.App{Out: io.Discard, ErrOut: io.Discard}) }

// addHelpAndCompletion adds cobra's help and completion commands, and gives them examples.
// Cobra would otherwise add them when the command runs, with no examples.
func addHelpAndCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, text := range map[string]string{
		"help":                  "stoke help fn create",
		"completion bash":       "source <(stoke completion bash)",
		"completion zsh":        "source <(stoke completion zsh)",
		"completion fish":       "stoke completion fish | source",
		"completion powershell": "stoke completion powershell | Out-String | Invoke-Expression",
	} {
		cmd, _, _ := root.Find(strings.Fields(path)) // The command was added above, so Find cannot fail.
		cmd.Example = "  " + text
	}
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Print a shell script that completes commands, flags and names"
	completion.Long = ""
}
