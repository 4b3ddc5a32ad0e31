package blob

import (
	"fmt"
	"regexp"
)

var (
	validNamespace = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
	validSum       = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// IsNamespace reports whether s has the form of a namespace name. Such a string is safe to use in a path.
func IsNamespace(s string) bool { return validNamespace.MatchString(s) }

// IsSum reports whether s is a SHA-256 in lower-case hex. Such a string is safe to use in a path.
func IsSum(s string) bool { return validSum.MatchString(s) }

// CheckNamespace returns an error if [IsNamespace] rejects s.
func CheckNamespace(s string) error {
	if !IsNamespace(s) {
		return fmt.Errorf("%q is not a valid namespace name", s)
	}
	return nil
}
