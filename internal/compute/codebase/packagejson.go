package codebase

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A NodePackage is a directory, with the fields of its package.json that Stoke reads.
type NodePackage struct {
	Dir string `json:"-"`

	Name, Version, Main, Type, PackageManager           string
	Dependencies, OptionalDependencies, DevDependencies map[string]string
	Scripts, Engines                                    map[string]string
	// Workspaces is a list of patterns, or an object with such a list under "packages".
	Workspaces any
}

// ReadNodePackage reads the package.json in dir. If the file is missing, the package's fields are empty.
func ReadNodePackage(dir string) (*NodePackage, error) {
	pkg := &NodePackage{Dir: dir}
	text, err := ReadText(dir, "package.json")
	if err != nil || text == "" {
		return pkg, err
	}
	err = json.Unmarshal([]byte(text), pkg)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:max(0, syntax.Offset-1)], "\n")
		return pkg, fmt.Errorf("package.json:%d: %w", line, err)
	}
	return pkg, nil // npm reports a field of the wrong type.
}

// A dependency is one entry in a package's lists of dependencies.
type dependency struct{ name, specifier string }

// allDependencies returns the package's dependencies of every kind, sorted by name.
func (p *NodePackage) allDependencies() []dependency {
	specifiers := map[string]string{}
	for _, list := range []map[string]string{p.DevDependencies, p.OptionalDependencies, p.Dependencies} {
		maps.Copy(specifiers, list)
	}
	var all []dependency
	for _, name := range slices.Sorted(maps.Keys(specifiers)) {
		all = append(all, dependency{name: name, specifier: specifiers[name]})
	}
	return all
}

// localPath returns the relative path that a dependency is installed from, or "" if it comes from elsewhere.
func (d dependency) localPath() string {
	for _, protocol := range []string{"file:", "link:", "portal:"} {
		if path, found := strings.CutPrefix(d.specifier, protocol); found && !strings.HasPrefix(path, "/") {
			return path
		}
	}
	if strings.HasPrefix(d.specifier, "./") || strings.HasPrefix(d.specifier, "../") {
		return d.specifier
	}
	return ""
}

// installHooks are the scripts that a package manager runs during an install, in their order.
var installHooks = []string{"preinstall", "install", "postinstall", "prepare"}

// InstallHooks returns the names of the package's scripts that a package manager runs during an install.
func (p *NodePackage) InstallHooks() []string {
	return slices.DeleteFunc(slices.Clone(installHooks), func(name string) bool { return p.Scripts[name] == "" })
}

// StartScriptName returns the name of the script that starts the package.
// NestJS's own start script compiles the project first, which cannot work in a read-only directory.
func (p *NodePackage) StartScriptName() string {
	if strings.HasPrefix(p.Scripts["start"], "nest start") && p.Scripts["start:prod"] != "" {
		return "start:prod"
	}
	return "start"
}

var scriptCalls = regexp.MustCompile(`\b(?:npm|pnpm|yarn)(?: run| run-script)? ([\w:.-]+)`)

// StartWords returns the words of the commands that start the package, and of the scripts that those commands call.
func (p *NodePackage) StartWords() []string {
	procfile, _ := ReadProcfile(p.Dir) // A Procfile that cannot be read is reported when the code is loaded.
	commands := procfile["web"] + " " + p.Scripts["pre"+p.StartScriptName()] + " " + p.Scripts[p.StartScriptName()]
	// The build script does not count, because it runs before the development dependencies are removed.
	isIncluded := map[string]bool{"build": true, "start": true}
	for range len(p.Scripts) {
		for _, call := range scriptCalls.FindAllStringSubmatch(commands, -1) {
			if name := call[1]; !isIncluded[name] {
				isIncluded[name] = true
				commands += " " + p.Scripts[name]
			}
		}
	}
	return strings.FieldsFunc(commands, func(c rune) bool { return c == ' ' || c == '=' })
}

// StartUsesDevDependency reports whether the command that starts the package names one of its development dependencies,
// as "tsx watch main.ts" does. Such a package cannot start without them.
func (p *NodePackage) StartUsesDevDependency() bool {
	words := p.StartWords()
	for name := range p.DevDependencies {
		// The program nest comes from @nestjs/cli, and dotenv/config comes from dotenv.
		isProvider := func(word string) bool {
			return strings.HasPrefix(word+"/", name+"/") || (strings.HasPrefix(name, "@"+word) && strings.HasSuffix(name, "/cli"))
		}
		if slices.ContainsFunc(words, isProvider) {
			return true
		}
	}
	return false
}
