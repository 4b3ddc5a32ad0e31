// Package shellwords splits a shell command into words, if the command is simple enough to run without a shell.
package shellwords

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxCommandLength bounds the work of the parser, which runs in the server.
const maxCommandLength = 4096

// braceList matches an opening brace that does not belong to a variable. Package expand would turn {1..999999} into that many words.
var braceList = regexp.MustCompile(`(^|[^$])\{`)

// A Simple command is one program with its arguments, after any assignments to variables.
type Simple struct {
	Variables map[string]string
	Args      []string
}

// Split parses a command, and expands the variables in it with environment, a list of NAME=VALUE.
// It reports false for a command that needs a shell, such as a pipeline, a list or a command with a glob.
func Split(command string, environment []string) (Simple, bool) {
	call := parseCall(command)
	if call == nil {
		return Simple{}, false
	}
	config := &expand.Config{Env: expand.ListEnviron(environment...)}
	simple := Simple{Variables: map[string]string{}}
	for _, assignment := range call.Assigns {
		value, err := expand.Literal(config, assignment.Value)
		if err != nil {
			return Simple{}, false
		}
		simple.Variables[assignment.Name.Value] = value
	}
	args, err := expand.Fields(config, call.Args...)
	if err != nil || len(args) == 0 {
		return Simple{}, false
	}
	simple.Args = args
	return simple, true
}

// parseCall returns a command that is one call of a program, and nil for any other command.
func parseCall(command string) *syntax.CallExpr {
	if len(command) > maxCommandLength || strings.ContainsAny(command, "*?[~") || braceList.MatchString(command) {
		return nil
	}
	parser := syntax.NewParser(syntax.Variant(syntax.LangPOSIX))
	file, err := parser.Parse(strings.NewReader(command), "")
	if err != nil || len(file.Stmts) != 1 {
		return nil
	}
	statement := file.Stmts[0]
	if len(statement.Redirs) > 0 || statement.Background || statement.Negated {
		return nil
	}
	call, _ := statement.Cmd.(*syntax.CallExpr)
	return call
}
