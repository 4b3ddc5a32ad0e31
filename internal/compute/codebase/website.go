package codebase

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// This file decides whether a directory is a static site. A wrong yes would publish a server's source or its settings,
// so every file must be of a kind that is meant for browsers. Any other site needs --static.

var (
	pageExtensions = []string{
		".html", ".htm", ".css", ".webmanifest", ".pdf", ".ico", ".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif",
		".mp4", ".webm", ".mp3", ".woff", ".woff2", ".ttf", ".otf",
	}
	pageNames = []string{"robots.txt", "sitemap.xml", "manifest.json", "readme.md", "license", "cname"}

	// assetExtensions belong to files that are for browsers only if they are below one of assetDirs.
	assetExtensions = []string{".js", ".mjs", ".map", ".wasm"}
	assetDirs       = []string{"js", "assets", "static", "_astro", "_app", "_next"}
)

// IsPageFile reports whether only a browser has a use for a file. name is the file's path in its site.
func IsPageFile(name string) bool {
	name = strings.ToLower(name)
	topDir, _, _ := strings.Cut(name, "/")
	isAsset := slices.Contains(assetDirs, topDir) && slices.Contains(assetExtensions, path.Ext(name))
	return isAsset || slices.Contains(pageExtensions, path.Ext(name)) || slices.Contains(pageNames, name)
}

// IsWebsite reports whether a directory has an index.html, and only files for browsers. Hidden files are never served, and so do not count.
func IsWebsite(dir string) bool {
	if !IsFile(dir, "index.html") {
		return false
	}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		isHidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil:
			return err
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case isHidden || entry.IsDir() || IsPageFile(name):
			return nil
		}
		return fs.ErrInvalid
	})
	return err == nil
}
