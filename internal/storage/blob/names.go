package blob

import (
	"fmt"
	"regexp"
)

var (
	validNamespace = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
	validSum       = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// ReleaseRecords takes the place of a namespace for the server's records of releases. No user's namespace can have this name.
const ReleaseRecords = "_releases"

// IsNamespace reports whether s has the form of a namespace name, or is [ReleaseRecords]. Such a string is safe to use in a path.
func IsNamespace(s string) bool { return s == ReleaseRecords || validNamespace.MatchString(s) }

// IsSum reports whether s is a SHA-256 in lower-case hex. Such a string is safe to use in a path.
func IsSum(s string) bool { return validSum.MatchString(s) }

// CheckNamespace returns an error if [IsNamespace] rejects s.
func CheckNamespace(s string) error {
	if !IsNamespace(s) {
		return fmt.Errorf("%q is not a valid namespace name", s)
	}
	return nil
}
