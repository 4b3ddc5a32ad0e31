//go:build unix

package agent

import "strings"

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
