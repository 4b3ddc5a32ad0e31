//go:build unix

package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// convertPoetryDependencies converts the tool.poetry.dependencies table of a pyproject.toml to pip requirements.
// It skips optional dependencies, and the constraint on Python's version.
func convertPoetryDependencies(table map[string]any) ([]string, error) {
	var requirements []string
	for _, name := range slices.Sorted(maps.Keys(table)) {
		// A dependency is either a version string or a table with a version key.
		details, _ := table[name].(map[string]any)
		version, isString := table[name].(string)
		if !isString {
			version, _ = details["version"].(string)
		}
		if name == "python" || details["optional"] == true {
			continue
		}
		if version == "" || strings.Contains(version, "|") {
			return nil, fmt.Errorf("pyproject.toml: the Poetry dependency %s cannot be converted to a pip requirement; run 'poetry export -o requirements.txt'", name)
		}
		requirement := name
		if extras, ok := details["extras"].([]any); ok {
			requirement += strings.ReplaceAll(fmt.Sprint(extras), " ", ",")
		}
		requirement += convertPoetryConstraint(strings.TrimSpace(version))
		if markers := details["markers"]; markers != nil {
			requirement += fmt.Sprint("; ", markers)
		}
		requirements = append(requirements, requirement)
	}
	return requirements, nil
}

// convertPoetryConstraint converts a Poetry version constraint to pip's syntax. For example, ^1.2.3 becomes >=1.2.3,==1.*.
func convertPoetryConstraint(constraint string) string {
	version := strings.TrimLeft(constraint, "^~ ")
	parts := strings.Split(version, ".")
	var fixedParts int
	switch {
	case constraint == "*" || constraint == "":
		return ""
	case constraint[0] >= '0' && constraint[0] <= '9':
		return "==" + constraint
	case constraint[0] == '^':
		// A caret allows no change to the version's parts up to and including the first nonzero part.
		fixedParts = 1
		for fixedParts < len(parts) && parts[fixedParts-1] == "0" {
			fixedParts++
		}
	case constraint[0] == '~' && !strings.HasPrefix(constraint, "~="):
		// A tilde allows no change to the major version, nor to the minor version if the constraint has one.
		fixedParts = min(len(parts), 2)
	default:
		return constraint
	}
	return ">=" + version + ",==" + strings.Join(parts[:fixedParts], ".") + ".*"
}
