package blob

import (
	"fmt"
	"regexp"
)

var (
	validNamespace = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
	validSum       = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// IsNamespace reports whether s can be a namespace, and so is safe in a path.
func IsNamespace(s string) bool { return validNamespace.MatchString(s) }

// IsSum reports whether s is a SHA-256 in hex, and so is safe in a path.
func IsSum(s string) bool { return validSum.MatchString(s) }

// CheckNamespace is [IsNamespace] with an error.
func CheckNamespace(s string) error {
	if !IsNamespace(s) {
		return fmt.Errorf("%q is not a namespace", s)
	}
	return nil
}
