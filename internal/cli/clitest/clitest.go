// Package clitest checks command lines, as help and the docs show them, without running them.
package clitest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var (
	substitution = regexp.MustCompile(`[$<]\(([^()]*)\)`)
	word         = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	quoted       = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	redirection  = regexp.MustCompile(`^\d?[<>]`)
)

// Calls returns the arguments of each call of stoke in a line of shell, including calls in pipelines and substitutions.
// Shell operators must have spaces around them.
func Calls(line string) (calls [][]string) {
	for _, inner := range substitution.FindAllStringSubmatch(line, -1) {
		calls = append(calls, Calls(inner[1])...)
	}
	line = strings.ReplaceAll(substitution.ReplaceAllString(line, "OUTPUT"), "\\\n", " ")
	var command []string
	for _, w := range append(word.FindAllString(line, -1), ";") {
		comment := strings.HasPrefix(w, "#")
		if !comment && !redirection.MatchString(w) && !slices.Contains([]string{"|", "||", "&", "&&", ";"}, w) {
			command = append(command, quoted.ReplaceAllString(w, "$1$2"))
			continue
		}
		for _, program := range [][]string{{"stoke"}, {"sudo", "stoke"}, {"go", "run", "./cmd/stoke"}} {
			if len(command) >= len(program) && slices.Equal(command[:len(program)], program) {
				calls = append(calls, command[len(program):])
			}
		}
		command = nil
		if comment {
			break
		}
	}
	return calls
}

// Parse returns the command that args would run, or the error with which args would be rejected.
// Flags keep their parsed values, so each call needs a new root.
func Parse(root *cobra.Command, args []string) (*cobra.Command, error) {
	cmd, rest, err := root.Find(args)
	if err != nil {
		return nil, err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil {
		return nil, err
	}
	rest = cmd.Flags().Args()
	if cmd.HasSubCommands() && len(rest) > 0 {
		return nil, fmt.Errorf("%s has no command %q", cmd.CommandPath(), rest[0])
	}
	return cmd, cmd.ValidateArgs(rest)
}
