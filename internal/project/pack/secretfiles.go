package pack

import (
	"fmt"
	"path"
	"strings"
)

// secretNames are patterns for the files and directories in which tools keep credentials.
var secretNames = []string{
	".env", ".env.*", ".env-*", ".env_*", ".envrc", ".flaskenv", ".dev.vars", ".dev.vars.*", "local.settings.json",
	".git", ".git-credentials", ".netrc", ".pypirc", ".pgpass", ".aws", ".ssh",
}

// mayHoldSecrets reports whether the file at a slash-separated path is left out of archives unless the user names it exactly.
// Anyone who can read a function can also read its code.
func mayHoldSecrets(name string, isDir bool) bool {
	base := strings.Trim(strings.ToLower(path.Base(name)), "~#") // an editor's backup holds the same secrets
	if !isDir && path.Ext(base) == ".env" && !strings.Contains(name, "node_modules/") {
		return true
	}
	return matchesAny(secretNames, base)
}

// WithheldNote returns a note for the user about the files that were left out because they may hold secrets, or "" if there were none.
func (c Code) WithheldNote() string {
	const maxShown = 10
	if len(c.withheld) == 0 {
		return ""
	}
	names := strings.Join(c.withheld[:min(len(c.withheld), maxShown)], ", ")
	if len(c.withheld) > maxShown {
		names += fmt.Sprintf(" and %d more", len(c.withheld)-maxShown)
	}
	return fmt.Sprintf("left out %s, which may hold secrets. To give a function variables, use --env-file with deploy or fn update. %s",
		names, c.howToInclude)
}
