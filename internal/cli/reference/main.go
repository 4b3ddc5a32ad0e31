// Reference prints the command reference, docs/cli.md, which it generates from the commands' help.
// With the argument "schema" it prints docs/stoke.schema.json, whose keys come from the flags of stoke deploy.
package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/cli"
	"github.com/stokefn/stoke/internal/cli/deployment"
)

const preface = `# Commands

<!-- Written by "make generate" from the help in internal/cli. Edit that. -->

Results go to stdout, and everything else goes to stderr. A command that fails exits with status 1.
A name may be given as an argument or with ` + "`--name`" + `.
A duration is written as 90s, 1h30m or 7d. A flag that several commands have is described under the first of those commands.
`

func main() {
	if slices.Contains(os.Args[1:], "schema") {
		fmt.Print(string(deployment.ProjectSchema()))
		return
	}
	fmt.Print(render(cli.Tree()))
}

// A page is the Markdown that has been generated so far.
type page struct {
	strings.Builder
	// described maps a flag's table row to the first command whose section has that row.
	described map[string]*cobra.Command
}

func render(root *cobra.Command) string {
	p := &page{described: map[string]*cobra.Command{}}
	p.WriteString(preface + "\n| Command | Does |\n|---|---|\n")
	for _, cmd := range visibleSubcommands(root) {
		p.WriteString(tableRow(link(cmd), escapeMarkdown(cmd.Short)))
	}
	p.WriteString("\n## Flags of every command\n")
	p.WriteString(p.describeFlags(root).String())
	for _, cmd := range visibleSubcommands(root) {
		p.writeSection(cmd, "##", p.describeFlags(cmd))
	}
	return p.String()
}

func visibleSubcommands(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

// writeSection writes the section for a command and its subcommands.
// A subcommand with no new flags, long help, subcommands or multi-line example gets only a table row.
func (p *page) writeSection(cmd *cobra.Command, level string, flags flagText) {
	fmt.Fprintf(p, "\n%s %s\n\n", level, commandName(cmd))
	if _, operands, found := strings.Cut(cmd.Use, " "); found {
		p.WriteString(inlineCode(commandName(cmd)+" "+operands) + ": ")
	}
	p.WriteString(description(cmd) + "\n")
	if cmd.Example != "" {
		fmt.Fprintf(p, "\n```sh\n%s\n```\n", example(cmd))
	}
	p.WriteString(flags.String())

	header := "\n| Command | Does | Example |\n|---|---|---|\n"
	var sections []func()
	for _, child := range visibleSubcommands(cmd) {
		if cmd.Name() == "completion" {
			child.Long = "" // Cobra's help for each shell is a page long.
			child.ResetFlags()
		}
		flags := p.describeFlags(child)
		if flags.rows != "" || child.Long != "" || child.HasSubCommands() || strings.Contains(child.Example, "\n") {
			sections = append(sections, func() { p.writeSection(child, "###", flags) })
			continue
		}
		p.WriteString(header + tableRow(inlineCode(child.Use), strings.TrimSpace(description(child)+" "+flags.shared), inlineCode(example(child))))
		header = ""
	}
	for _, write := range sections {
		write()
	}
}

func description(cmd *cobra.Command) string {
	text := escapeMarkdown(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")))
	if len(cmd.Aliases) > 0 {
		text += " Also " + inlineCode(cmd.Aliases...) + "."
	}
	return text
}

func example(cmd *cobra.Command) string {
	return strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n")
}

// A flagText describes a command's flags. It has table rows for the flags that no earlier command has,
// and a sentence that links to the descriptions of the other flags.
type flagText struct{ rows, shared string }

func (t flagText) String() (text string) {
	if t.rows != "" {
		text = "\n| Flag | Meaning |\n|---|---|\n" + t.rows
	}
	if t.shared != "" {
		text += "\n" + t.shared + "\n"
	}
	return text
}

func (p *page) describeFlags(cmd *cobra.Command) (text flagText) {
	var owners []*cobra.Command
	shared := map[*cobra.Command][]string{}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || (f.Name == "name" && strings.HasSuffix(f.Usage, "as an argument")) {
			return
		}
		line := flagRow(f)
		owner := p.described[line]
		if owner == nil {
			p.described[line] = cmd
			text.rows += line
			return
		}
		if shared[owner] == nil {
			owners = append(owners, owner)
		}
		shared[owner] = append(shared[owner], "--"+f.Name)
	})
	var lists []string
	for _, owner := range owners {
		lists = append(lists, inlineCode(shared[owner]...)+" (see "+link(owner)+")")
	}
	if lists != nil {
		text.shared = "This command accepts " + strings.Join(lists, "; ") + "."
	}
	return text
}

func flagRow(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	spellings := []string{strings.TrimSpace("--" + f.Name + " " + value)}
	if f.Shorthand != "" {
		spellings = append(spellings, "-"+f.Shorthand)
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
		usage += " (default " + strings.Trim(f.DefValue, "[]") + ")"
	}
	return tableRow(inlineCode(spellings...), escapeMarkdown(usage))
}

func tableRow(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.NewReplacer("|", `\|`, "\n", " ").Replace(cell)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func inlineCode(texts ...string) string { return "`" + strings.Join(texts, "`, `") + "`" }

func commandName(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "stoke ") }

func link(cmd *cobra.Command) string {
	return "[" + commandName(cmd) + "](#" + strings.ReplaceAll(commandName(cmd), " ", "-") + ")"
}

var markup = regexp.MustCompile(`[*<$~]`)

// escapeMarkdown escapes the characters that Markdown would read as markup.
func escapeMarkdown(text string) string { return markup.ReplaceAllString(text, `\$0`) }
