package codebase

import (
	"path"
	"slices"
	"strings"
)

// pageExtensions belong to files that only a browser reads. A script's extension is not among them, because a script may be a server's source.
var pageExtensions = []string{
	".html", ".htm", ".css", ".txt", ".md", ".xml", ".json", ".webmanifest", ".pdf",
	".ico", ".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".mp4", ".webm", ".mp3", ".woff", ".woff2", ".ttf",
}

// IsWebsite reports whether the names at the top of a directory are those of a static site: an index.html, and no code.
func IsWebsite(names []string) bool {
	mayBeCode := func(name string) bool {
		extension := strings.ToLower(path.Ext(name))
		isPage := extension == "" || strings.HasPrefix(name, ".") || slices.Contains(pageExtensions, extension)
		return !isPage || name == "package.json" || name == "requirements.txt" || name == "main"
	}
	return slices.Contains(names, "index.html") && !slices.ContainsFunc(names, mayBeCode)
}
