package runtimes

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/textfile"
)

//go:embed node/*.js node/package.json
var nodeSources embed.FS

var node = &Runtime{
	Name:           "node",
	Sources:        nodeSources,
	Tool:           "node",
	Locate:         []string{"-p", "process.execPath"},
	Interpreted:    true,
	Markers:        []string{"package.json"},
	Extensions:     []string{".js", ".mjs", ".cjs"},
	Manifests:      []string{"package.json"},
	NeedsBuild:     nodeNeedsBuild,
	MainFile:       "index.js",
	RequestsPerPod: 100,
	Debugger:       &Debugger{Protocol: InspectorProtocol, Port: 9229},
	Memory: &MemorySetting{
		Variable:  "NODE_OPTIONS",
		Value:     nodeHeapOptions,
		AtStart:   true,
		Exhausted: "JavaScript heap out of memory",
	},
}

// nodeHeapOptions sizes V8's heap for a memory limit. The young generation takes three semi-spaces.
// The memory that the two generations leave is for Node itself and for buffers.
func nodeHeapOptions(limit int64) string {
	const nodeItself, minOldSpace, maxSemiSpace = 16, 16, 16 // MiB
	mebibytes := limit >> 20
	semiSpace := min(max(mebibytes/32, 1), maxSemiSpace)
	oldSpace := max(mebibytes-mebibytes/8-3*semiSpace-nodeItself, minOldSpace)
	return fmt.Sprintf("--max-old-space-size=%d --max-semi-space-size=%d", oldSpace, semiSpace)
}

// A NodeProject holds the fields of a package.json that affect a build.
type NodeProject struct {
	Dependencies, OptionalDependencies, Scripts map[string]string
	PackageManager                              string
	Workspaces                                  any
}

// ParseNodeProject parses a package.json. It fails only on a syntax error.
func ParseNodeProject(data []byte) (NodeProject, error) {
	text := textfile.Decode(data)
	var project NodeProject
	err := json.Unmarshal(text, &project)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))
		return project, fmt.Errorf("package.json:%d: %w", line, err)
	}
	return project, nil // npm reports a field of the wrong type
}

func nodeNeedsBuild(dir string, isUploaded func(name string) bool) (bool, error) {
	data, err := os.ReadFile(filepath.Join(dir, "package.json"))
	if err != nil {
		return false, err
	}
	project, err := ParseNodeProject(data)
	if err != nil {
		return false, err
	}
	hasDependencies := len(project.Dependencies)+len(project.OptionalDependencies) > 0 || project.Workspaces != nil
	needsInstall := hasDependencies && !isUploaded("node_modules")
	return needsInstall || project.Scripts["build"] != "", nil
}
