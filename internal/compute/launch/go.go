package launch

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file has the rules for Go. The build has compiled each main package, and has recorded whether it has a func main to run.

// fromGoEntryPoint takes the entry point as a main package, as the word "main", or as the name of a handler.
func (p *project) fromGoEntryPoint() (*Choice, error) {
	program := p.findProgram(p.Entry)
	switch {
	case p.Entry == "":
		return nil, nil
	case program != nil:
		return p.goChoice(*program), nil
	case p.Entry == "main":
		return p.goMainChoice()
	case strings.Contains(p.Entry, "/"):
		return nil, fmt.Errorf("the code has no main package %s, which --entrypoint names", p.Entry)
	}
	return p.goHandlerChoice(p.Entry)
}

func (p *project) goMainChoice() (*Choice, error) {
	program, err := p.onlyProgram()
	if program == nil {
		return nil, err
	}
	program.RunsMain = true
	return p.goChoice(*program), nil
}

func (p *project) goHandlerChoice(name string) (*Choice, error) {
	program, err := p.onlyProgram()
	if err != nil {
		return nil, err
	}
	choice := &Choice{}
	if program != nil {
		program.RunsMain = false
		choice = p.goChoice(*program)
	}
	choice.Export = name
	choice.Description = "the handler " + name
	return choice, nil
}

func (p *project) fromGoPackages() (*Choice, error) {
	program, err := p.onlyProgram()
	if err != nil {
		return nil, err
	}
	if program == nil {
		// The code was compiled elsewhere, as a plugin is. The runtime looks for it in the directory.
		return &Choice{Description: "the exported handler", Reason: "the only program"}, nil
	}
	choice := p.goChoice(*program)
	if !program.RunsMain {
		choice.Reason = "no func main uses it"
	} else if len(p.record.Programs) > 1 {
		choice.Reason = "the main package at the top"
	}
	return choice, nil
}

// onlyProgram returns a copy of the program at the top of the project, or else of its only program. It returns nil if the build recorded none.
func (p *project) onlyProgram() (*codebase.Program, error) {
	if top := p.findProgram("."); top != nil {
		return new(*top), nil
	}
	var packages []string
	for _, program := range p.record.Programs {
		packages = append(packages, program.Package)
	}
	only, err := onlyCandidate(packages)
	if only == "" {
		return nil, err
	}
	return new(p.record.Programs[0]), nil
}

// findProgram returns the program that a name or a package's directory refers to, or nil.
func (p *project) findProgram(name string) *codebase.Program {
	i := slices.IndexFunc(p.record.Programs, func(program codebase.Program) bool {
		return program.Package == path.Clean(name) || program.Name == name
	})
	if i < 0 {
		return nil
	}
	return &p.record.Programs[i]
}

func (p *project) goChoice(program codebase.Program) *Choice {
	choice := fileChoice(p.programPath(program))
	choice.IsMain = program.RunsMain
	choice.Description = "the exported handler"
	if program.RunsMain {
		choice.Description = "func main"
	}
	if program.Package != "." {
		choice.Description += " in " + program.Package
	}
	return choice
}

func (p *project) programPath(program codebase.Program) string {
	return path.Join(codebase.Relative(p.dir, p.root), codebase.ProgramsDir, path.Base(program.Name))
}

// firstProgram matches a command up to its program, or up to the package of a "go run".
// It captures any assignments, any "go run", and that program or package.
var firstProgram = regexp.MustCompile(`^((?:\w+=\S*\s+)*)(go\s+run\s+)?([\w./-]+)`)

// withBuiltProgram makes a command start the executable that the build made, wherever the command expects that executable to be.
// So "bin/api", "./api" and "go run ./cmd/api" all start the program from cmd/api.
func (p *project) withBuiltProgram(command string) string {
	match := firstProgram.FindStringSubmatch(command)
	if match == nil || p.hasFile(match[3]) {
		return command
	}
	assignments, isGoRun, named := match[1], match[2] != "", match[3]
	program := p.findProgram(path.Base(named))
	switch {
	case isGoRun && path.Ext(named) == ".go":
		program = p.findProgram(path.Dir(named))
	case isGoRun:
		program = p.findProgram(named)
	case program == nil && strings.Contains(named, "/") && !path.IsAbs(named) && len(p.record.Programs) == 1:
		program = &p.record.Programs[0] // The project's own build gives its only program another name.
	}
	if program == nil {
		return command
	}
	return assignments + program.Name + command[len(match[0]):] // The program's directory is on PATH.
}
