package runtimes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// A NodeProject is what a package.json says about building.
type NodeProject struct {
	Dependencies, OptionalDependencies, Scripts map[string]string
	PackageManager                              string
	Workspaces                                  any
}

// ParseNodeProject reads a package.json.
func ParseNodeProject(text []byte) (p NodeProject, err error) {
	text = bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
	err = json.Unmarshal(text, &p)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return p, fmt.Errorf("package.json:%d: %w", 1+bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n")), err)
	}
	return p, nil // a field of another type is for npm to judge
}

// NeedsBuild reports whether there is anything to install or to run.
func (p NodeProject) NeedsBuild() bool {
	return len(p.Dependencies)+len(p.OptionalDependencies) > 0 || p.Scripts["build"] != "" || p.Workspaces != nil
}
