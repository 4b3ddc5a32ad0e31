package spec

import (
	"path"
	"slices"
	"strings"
)

// secretNames are patterns for the files and directories in which tools keep credentials.
var secretNames = []string{
	".env", ".env.*", ".env-*", ".env_*", ".envrc", ".flaskenv", ".dev.vars", ".dev.vars.*", "local.settings.json",
	".git", ".git-credentials", ".netrc", ".pypirc", ".pgpass", ".aws", ".ssh",
}

// MayHoldSecrets reports whether a file, at a slash-separated path, is left out of archives unless it is
// named outright. Whoever can read a function can read its code.
func MayHoldSecrets(name string, isDir bool) bool {
	base := strings.Trim(strings.ToLower(path.Base(name)), "~#") // an editor's backup has the same secrets
	if !isDir && path.Ext(base) == ".env" && !strings.Contains(name, "node_modules/") {
		return true
	}
	return slices.ContainsFunc(secretNames, func(pattern string) bool {
		matched, _ := path.Match(pattern, base) // the patterns are well formed
		return matched
	})
}
