package agent

import (
	"debug/buildinfo"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// functionBuildTag is the build tag with which the agent compiles Go functions.
// The tag identifies an executable that accepts a [host.Handover].
const functionBuildTag = "stoke_function"

// NoDebugInfo is the go command flag that stops the compiler from generating debugging information.
// It saves compile time and loses nothing, because Stoke's linker flags strip that information anyway.
const NoDebugInfo = "-gcflags=all=-dwarf=false"

// A GoProgram is the compiled code of a Go function. It is either an executable that the agent built, or a Go plugin.
type GoProgram struct {
	Path      string
	GoVersion string
	// Plugin is set if the program was built with -buildmode=plugin.
	Plugin bool
	// TrimPath is set if the program was built with -trimpath.
	TrimPath bool
}

var errNotBuilt = errors.New("the code is neither a Go plugin nor an executable from Stoke's builder; give Go files as the package's source (--src), and run other programs with --env binary")

// FindGoProgram returns the Go function's program at path.
// If path is a directory, it returns the first such program in order of file name, as Fission does.
func FindGoProgram(path string) (GoProgram, error) {
	candidates := []string{path}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		candidates = append(candidates, filepath.Join(path, entry.Name()))
	}
	for _, candidate := range candidates {
		version, settings := readBuildInfo(candidate)
		program := GoProgram{
			Path:      candidate,
			GoVersion: version,
			Plugin:    settings["-buildmode"] == "plugin",
			TrimPath:  settings["-trimpath"] == "true",
		}
		tags := strings.Split(settings["-tags"], ",")
		if program.Plugin || slices.Contains(tags, functionBuildTag) {
			return program, nil
		}
	}
	return GoProgram{}, errNotBuilt
}

// readBuildInfo returns the Go version and build settings that are recorded in a file. Both are empty if the file is not a Go binary.
func readBuildInfo(path string) (version string, settings map[string]string) {
	defer func() { _ = recover() }() // debug/elf may panic on a damaged file
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return "", nil
	}
	settings = map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	return info.GoVersion, settings
}

// PluginHostName returns the file name of the plugin host that can load this plugin. Plugin hosts are in the agent's directory.
// There are two hosts because a plugin and its host must agree on -trimpath.
func (p GoProgram) PluginHostName() string {
	if p.TrimPath {
		return "plugin-host-trimpath"
	}
	return "plugin-host"
}
