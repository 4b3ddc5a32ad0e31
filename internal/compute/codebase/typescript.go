package codebase

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
)

// typeScriptName matches the name of a TypeScript file.
var typeScriptName = regexp.MustCompile(`(?i)\.(?:[cm]?ts|tsx)$`)

// notForServers matches the TypeScript files that no server imports: declarations, tests and tools' settings.
var notForServers = regexp.MustCompile(`(?i)\.(?:d|test|spec)\.[cm]?tsx?$|^(?:vite|vitest|jest|next|eslint|playwright|tailwind)\.config\.`)

// CompiledExtensions are appended to the name of a TypeScript file to name the JavaScript that is compiled from it.
// So main.ts becomes main.ts.cjs or main.ts.mjs, which cannot replace a file of the project. They are in order of preference.
var CompiledExtensions = []string{".cjs", ".mjs"}

// CompileErrorExtension is appended to the name of a TypeScript file to name the file that says why it could not be compiled.
const CompileErrorExtension = ".error"

// IsTypeScript reports whether a file name has one of TypeScript's extensions.
func IsTypeScript(name string) bool { return typeScriptName.MatchString(name) }

// TypeScriptFiles returns the project's own TypeScript files at or below dir.
func TypeScriptFiles(dir string) []string {
	var files []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // A directory that cannot be read is reported when it is packed.
		}
		name := entry.Name()
		if entry.IsDir() && path != dir && (name == "node_modules" || strings.HasPrefix(name, ".")) {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && IsTypeScript(name) && !notForServers.MatchString(name) {
			files = append(files, path)
		}
		return nil
	})
	return files
}

// CompiledName returns the name of the JavaScript file that was compiled from a TypeScript file in dir, or "" if there is none.
func CompiledName(dir, name string) string {
	for _, extension := range CompiledExtensions {
		if IsFile(dir, name+extension) {
			return name + extension
		}
	}
	return ""
}
