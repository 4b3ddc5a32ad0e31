package agent

import (
	"debug/buildinfo"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// goTag is the build tag that marks an executable as one that takes a [host.Handover].
const goTag = "stoke_function"

// NoDebugInfo is the flag of the go command that saves the compiler the time of writing
// debugging information. Stoke has the linker leave that information out anyway.
const NoDebugInfo = "-gcflags=all=-dwarf=false"

// A GoProgram is the code of a Go function: an executable that a build made, or a plugin.
type GoProgram struct {
	Path, GoVersion  string
	Plugin, TrimPath bool
}

var errNotBuilt = errors.New("the code is neither a Go plugin nor what Stoke's builder makes; give Go files as the package's source (--src), and run other programs with --env binary")

// FindGoProgram examines a file, or as Fission does a directory's files in order of name.
func FindGoProgram(path string) (GoProgram, error) {
	paths := []string{path}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(path, entry.Name()))
	}
	for _, path := range paths {
		version, settings := builtWith(path)
		p := GoProgram{path, version, settings["-buildmode"] == "plugin", settings["-trimpath"] == "true"}
		if p.Plugin || slices.Contains(strings.Split(settings["-tags"], ","), goTag) {
			return p, nil
		}
	}
	return GoProgram{}, errNotBuilt
}

func builtWith(path string) (version string, settings map[string]string) {
	defer func() { _ = recover() }() // debug/elf may panic on a damaged file
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return "", nil
	}
	settings = map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	return info.GoVersion, settings
}

// HostName is the name of the program, beside the agent, that can load a plugin.
func (p GoProgram) HostName() string {
	if p.TrimPath {
		return "plugin-host-trimpath"
	}
	return "plugin-host"
}
