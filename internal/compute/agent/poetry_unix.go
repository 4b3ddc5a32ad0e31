//go:build unix

package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// fromPoetry turns the table tool.poetry.dependencies into requirements for pip.
func fromPoetry(table map[string]any) (requirements []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		details, _ := table[name].(map[string]any)
		version, plain := table[name].(string)
		if !plain {
			version, _ = details["version"].(string)
		}
		if name == "python" || details["optional"] == true {
			continue
		} else if version == "" || strings.Contains(version, "|") {
			return nil, fmt.Errorf("pyproject.toml: pip cannot be told what Poetry is for %s; run 'poetry export -o requirements.txt'", name)
		}
		if extras, ok := details["extras"].([]any); ok {
			name += strings.ReplaceAll(fmt.Sprint(extras), " ", ",")
		}
		if name += specifier(strings.TrimSpace(version)); details["markers"] != nil {
			name += fmt.Sprint("; ", details["markers"])
		}
		requirements = append(requirements, name)
	}
	return requirements, nil
}

// specifier spells one of Poetry's constraints as pip does.
func specifier(constraint string) string {
	version := strings.TrimLeft(constraint, "^~ ")
	parts := strings.Split(version, ".")
	kept := min(len(parts), 2)
	switch {
	case constraint == "*" || constraint == "":
		return ""
	case constraint[0] >= '0' && constraint[0] <= '9':
		return "==" + constraint
	case constraint[0] == '^':
		for kept = 1; kept < len(parts) && parts[kept-1] == "0"; {
			kept++
		}
	case constraint[0] != '~' || strings.HasPrefix(constraint, "~="):
		return constraint
	}
	return ">=" + version + ",==" + strings.Join(parts[:kept], ".") + ".*"
}
