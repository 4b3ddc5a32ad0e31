package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// Tree returns the commands, to be described or parsed against.
func Tree() *cobra.Command { return (&app{out: io.Discard, errOut: io.Discard}).root() }

// sampleNames are what examples call an object of each kind.
var sampleNames = map[*kind.Kind]string{
	kind.Environment: "node", kind.Package: "shop", kind.Function: "hello", kind.HTTPTrigger: "shop",
	kind.TimeTrigger: "nightly", kind.QueueTrigger: "orders", kind.WatchTrigger: "pods",
	kind.Alias: "prod", kind.Canary: "shop", kind.Secret: "db", kind.ConfigMap: "db",
}

// example is one of a command that many kinds have. NAME becomes a name that suits the kind.
func example[T v1.Object](rest string) string {
	k := kind.For[T]()
	return "  stoke " + groupNames[k] + " " + strings.Replace(rest, "NAME", sampleNames[k], 1)
}

// addCobraCommands adds help and completion ahead of cobra, whose own have no examples.
func addCobraCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, text := range map[string]string{
		"help":                  "stoke help fn create",
		"completion bash":       "source <(stoke completion bash)",
		"completion zsh":        "source <(stoke completion zsh)",
		"completion fish":       "stoke completion fish | source",
		"completion powershell": "stoke completion powershell | Out-String | Invoke-Expression",
	} {
		cmd, _, _ := root.Find(strings.Fields(path)) // they were just added
		cmd.Example = "  " + text
	}
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short, completion.Long = "Print a script with which a shell completes commands, flags and names", ""
}
