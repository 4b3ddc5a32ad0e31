// Package launch chooses what to run in a function's code. It follows one [order], and refuses if that leaves several candidates.
//
// The fetcher calls it before each load, so the choice is the same however the function was created, and it sees what the build made.
package launch

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes"
)

// order lists the rules that choose what to run in a directory. The first rule that finds something decides.
var order = []rule{
	// The function's flags.
	{"", "from --static", (*project).fromStaticFlag},
	{"", "from --command", (*project).fromCommandFlag},
	{"node", "from --entrypoint", (*project).fromNodeEntryPoint},
	{"python", "from --entrypoint", (*project).fromPythonEntryPoint},
	{"go", "from --entrypoint", (*project).fromGoEntryPoint},
	{"binary", "from --entrypoint", (*project).fromBinaryEntryPoint},

	// What the project declares.
	{"", "from the Procfile", (*project).fromProcfile},
	{"node", "from the start script in package.json", (*project).fromStartScript},
	{"node", "from main in package.json", (*project).fromPackageMain},
	{"go", "the only main package", (*project).fromGoPackages},

	// Conventional file names.
	{"node", byFileName, (*project).fromNodeFileNames},
	{"python", byFileName, (*project).fromPythonFileNames},
	{"binary", "there is an index.html, and only files for browsers", (*project).fromIndexPage},
	{"binary", byFileName, (*project).fromBinaryFileNames},
}

const byFileName = "chosen by file name"

// A rule is one way to find what to run.
type rule struct {
	// runtime is the name of the only runtime that the rule is for. It is empty if the rule is for all runtimes.
	runtime string
	// reason tells the user why the rule's result was chosen.
	reason string
	// find returns nil if the rule finds nothing.
	find func(*project) (*Choice, error)
}

// Flags are the settings of a function that say what to run. Each may be empty.
type Flags struct {
	Entry            string
	Style, Command   string `json:",omitempty"`
	Static, Fallback string `json:",omitempty"`
}

// A Choice is what to run, and why.
type Choice struct {
	runtimes.Plan
	// Project is the project's directory, relative to the top of the code.
	Project string
	// Variables are the environment variables that the project's start command sets.
	Variables map[string]string
	// Description names what runs. An interpreter replaces it, once it has seen what the file exports.
	Description string
	Reason      string
	Warnings    []string

	// VersionRules say which interpreter the project asks for. BuiltWith is the version that built the code, or "".
	VersionRules codebase.VersionRules
	BuiltWith    string
}

// A project is the directory in which the rules look.
type project struct {
	Flags
	runtime string
	// root is the top of the code, and dir is the project's directory at or below it. Both are absolute.
	root, dir string
	record    codebase.Record
}

// Choose returns what a runtime is to run. path is the code, which is a directory or a single file with the original name filename.
// An error is a message for the function's author.
func Choose(runtime, path, filename string, flags Flags) (*Choice, error) {
	if err := checkStyle(runtime, flags.Style); err != nil {
		return nil, err
	}
	if !codebase.IsDir(path, ".") {
		return chooseInFile(runtime, filename, flags), nil
	}
	record, err := codebase.ReadRecord(path)
	if err != nil {
		return nil, err
	}
	p := &project{Flags: flags, runtime: runtime, root: path, dir: filepath.Join(path, record.Project), record: record}
	choice, err := p.firstMatch(order)
	if err != nil {
		return nil, err
	}
	return choice, p.addRuntimePaths(choice)
}

func (p *project) firstMatch(rules []rule) (*Choice, error) {
	for _, rule := range rules {
		if rule.runtime != "" && rule.runtime != p.runtime {
			continue
		}
		choice, err := rule.find(p)
		if err != nil {
			return nil, err
		}
		if choice != nil {
			if choice.Reason == "" {
				choice.Reason = rule.reason
			}
			return choice, nil
		}
	}
	return nil, fmt.Errorf("cannot find anything to run in the code; %s", howToChoose)
}

// chooseInFile returns the choice for code that is a single file.
func chooseInFile(runtime, filename string, flags Flags) *Choice {
	choice := &Choice{Description: filename, Reason: "the only file"}
	switch {
	case flags.Static != "":
		choice = staticChoice(".", flags.Fallback)
		choice.Reason = "from --static"
	case flags.Command != "":
		choice = commandChoice(flags.Command)
		choice.Reason = "from --command"
	case runtime == "node":
		choice.Export, choice.ExportIsOptional = nodeExportInFile(flags.Entry)
	case runtime == "python":
		_, choice.Export = splitPythonEntry(flags.Entry)
	}
	choice.Style = flags.Style
	return choice
}

// stylesByRuntime lists the values of --style that each runtime has.
var stylesByRuntime = map[string][]string{
	"node":   {"fission", "fetch", "node", "lambda"},
	"python": {"fission", "lambda"},
}

func checkStyle(runtime, style string) error {
	if style == "" || slices.Contains(stylesByRuntime[runtime], style) {
		return nil
	}
	return fmt.Errorf("the %s runtime has no --style %s; --style '' clears the setting", runtime, style)
}

// onlyCandidate returns the one candidate, or "" if there is none. It returns an error that lists the candidates if there are several.
func onlyCandidate(candidates []string) (string, error) {
	const maxListed = 20
	candidates = slices.Compact(slices.Sorted(slices.Values(candidates)))
	switch len(candidates) {
	case 0:
		return "", nil
	case 1:
		return candidates[0], nil
	}
	listed := strings.Join(candidates[:min(len(candidates), maxListed)], ", ")
	if len(candidates) > maxListed {
		listed += fmt.Sprintf(" and %d more", len(candidates)-maxListed)
	}
	return "", fmt.Errorf("cannot tell which of these to run: %s; %s", listed, howToChoose)
}

const howToChoose = "name a file with --entrypoint, or a start command with --command"

// fromProcfile runs the Procfile's web process. A --style shows that the user wants a handler, and not a server.
func (p *project) fromProcfile() (*Choice, error) {
	commands, err := codebase.ReadProcfile(p.dir)
	if err != nil || commands["web"] == "" || p.Style != "" {
		return nil, err
	}
	choice, err := p.fromDeclaredCommand(commands["web"])
	if err != nil {
		return nil, err
	}
	delete(commands, "web")
	if len(commands) > 0 {
		others := strings.Join(slices.Sorted(maps.Keys(commands)), ", ")
		choice.Warnings = append(choice.Warnings, fmt.Sprintf("only the Procfile's web process runs, and not %.200s", others))
	}
	return choice, nil
}

// fromDeclaredCommand returns the choice for a project's own start command. A warm runtime loads the code itself where it can.
func (p *project) fromDeclaredCommand(command string) (*Choice, error) {
	switch p.runtime {
	case "node":
		return p.fromNodeCommand(command)
	case "python":
		return p.fromPythonCommand(command), nil
	}
	return commandChoice(p.withBuiltProgram(command)), nil
}

func (p *project) fromCommandFlag() (*Choice, error) {
	if p.Command == "" {
		return nil, nil
	}
	if p.runtime == "python" {
		return commandChoice(withoutToolRun(p.Command)), nil
	}
	return commandChoice(p.withBuiltProgram(p.Command)), nil
}

func commandChoice(command string) *Choice {
	return &Choice{Plan: runtimes.Plan{Command: command}, Description: fmt.Sprintf("the command %.200q", command)}
}

func fileChoice(file string) *Choice {
	return &Choice{Plan: runtimes.Plan{Files: []string{file}}, Description: file}
}

// hasFile reports whether a path that the user wrote names a regular file of the code.
func (p *project) hasFile(name string) bool {
	return codebase.Contains(p.root, filepath.Join(p.dir, name)) && codebase.IsFile(p.dir, name)
}
