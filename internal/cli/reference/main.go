// Reference prints docs/cli.md, from the commands' own help.
package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/cli"
)

const preface = `# Commands

<!-- Written by "make generate" from the help in internal/cli. Edit that. -->

Results go to stdout and all else to stderr, and a failure exits with 1. A name may be given as an argument or with ` + "`--name`" + `.
A duration is written as 90s, 1h30m or 7d. A flag that several commands have is described at the first.
`

func main() { fmt.Print(render(cli.Tree())) }

// A page is the reference so far.
type page struct {
	strings.Builder
	// described has the command under which each row of a table of flags stands.
	described map[string]*cobra.Command
}

func render(root *cobra.Command) string {
	p := &page{described: map[string]*cobra.Command{}}
	p.WriteString(preface + "\n| Command | Does |\n|---|---|\n")
	for _, cmd := range children(root) {
		p.WriteString(row(link(cmd), prose(cmd.Short)))
	}
	p.WriteString("\n## Flags of every command\n")
	p.WriteString(p.flags(root).String())
	for _, cmd := range children(root) {
		p.section(cmd, "##", p.flags(cmd))
	}
	return p.String()
}

func children(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

// section describes a command and those below it. One with little to say gets only a row of a table.
func (p *page) section(cmd *cobra.Command, level string, flags flagText) {
	fmt.Fprintf(p, "\n%s %s\n\n", level, name(cmd))
	if _, operands, found := strings.Cut(cmd.Use, " "); found {
		p.WriteString(code(name(cmd)+" "+operands) + ": ")
	}
	p.WriteString(description(cmd) + "\n")
	if cmd.Example != "" {
		fmt.Fprintf(p, "\n```sh\n%s\n```\n", example(cmd))
	}
	p.WriteString(flags.String())

	header := "\n| Command | Does | Example |\n|---|---|---|\n"
	var sections []func()
	for _, child := range children(cmd) {
		if cmd.Name() == "completion" {
			child.Long = "" // cobra's is a page for each shell
			child.ResetFlags()
		}
		flags := p.flags(child)
		if flags.rows != "" || child.Long != "" || child.HasSubCommands() || strings.Contains(child.Example, "\n") {
			sections = append(sections, func() { p.section(child, "###", flags) })
			continue
		}
		p.WriteString(header + row(code(child.Use), strings.TrimSpace(description(child)+" "+flags.shared), code(example(child))))
		header = ""
	}
	for _, write := range sections {
		write()
	}
}

func description(cmd *cobra.Command) string {
	text := prose(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")))
	if len(cmd.Aliases) > 0 {
		text += " Also " + code(cmd.Aliases...) + "."
	}
	return text
}

func example(cmd *cobra.Command) string {
	return strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n")
}

// A flagText has a table's rows for the flags that are new, and a sentence for the others.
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

func (p *page) flags(cmd *cobra.Command) (text flagText) {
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
		lists = append(lists, code(shared[owner]...)+" as for "+link(owner))
	}
	if lists != nil {
		text.shared = "Takes " + strings.Join(lists, "; ") + "."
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
	return row(code(spellings...), prose(usage))
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.NewReplacer("|", `\|`, "\n", " ").Replace(cell)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func code(texts ...string) string { return "`" + strings.Join(texts, "`, `") + "`" }

func name(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "stoke ") }

func link(cmd *cobra.Command) string {
	return "[" + name(cmd) + "](#" + strings.ReplaceAll(name(cmd), " ", "-") + ")"
}

var markup = regexp.MustCompile(`[*<$~]`)

// prose keeps Markdown from reading plain text as markup.
func prose(text string) string { return markup.ReplaceAllString(text, `\$0`) }
