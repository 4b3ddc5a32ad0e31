package codebase

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// FindAbove returns the nearest directory from dir up to top that has a file of that name, or "".
func FindAbove(dir, top, name string) string {
	for _, candidate := range Ancestors(dir, top) {
		if IsFile(candidate, name) {
			return candidate
		}
	}
	return ""
}

// goCompanions returns what the Go code in dir needs from outside: the module around it, or else
// the modules that its go.mod replaces with directories and the modules that it imports from its workspace.
func goCompanions(dir string) ([]string, error) {
	if !IsFile(dir, "go.mod") {
		module := FindAbove(dir, "", "go.mod")
		if module == "" || !needsModule(dir, module) {
			return nil, nil
		}
		return []string{module}, nil
	}

	text, err := ReadText(dir, "go.mod")
	if err != nil {
		return nil, err
	}
	module, err := modfile.Parse("go.mod", []byte(text), func(_, version string) (string, error) { return version, nil })
	if err != nil {
		return nil, err
	}
	workspacePaths, err := goWorkspaceCompanions(dir)
	return append(replacementDirs(dir, module.Replace), workspacePaths...), err
}

// needsModule reports whether the code in dir imports anything but the standard library. If not, it can be built by itself.
func needsModule(dir, moduleDir string) bool {
	imports := importsBelow(dir)
	hasDomain := func(path string) bool {
		first, _, _ := strings.Cut(path, "/")
		return strings.Contains(first, ".")
	}
	return slices.ContainsFunc(imports, hasDomain) || importsModule(imports, moduleDir)
}

// goWorkspaceCompanions returns the files of the go.work that uses the module in dir. It returns none if there is no such go.work.
func goWorkspaceCompanions(dir string) ([]string, error) {
	root := FindAbove(dir, "", "go.work")
	if root == "" {
		return nil, nil
	}
	text, err := ReadText(root, "go.work")
	if err != nil {
		return nil, err
	}
	workspace, err := modfile.ParseWork("go.work", []byte(text), nil)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(workspace.Use, func(use *modfile.Use) bool { return filepath.Join(root, use.Path) == dir }) {
		return nil, nil
	}

	paths := append(replacementDirs(root, workspace.Replace), existingFiles(root, "go.work", "go.work.sum")...)
	imports := importsBelow(dir)
	for _, use := range workspace.Use {
		member := filepath.Join(root, use.Path)
		if importsModule(imports, member) {
			paths = append(paths, member)
		} else {
			// The go command reads the go.mod of every member.
			paths = append(paths, existingFiles(member, "go.mod", "go.sum")...)
		}
	}
	return paths, nil
}

func existingFiles(dir string, names ...string) []string {
	var paths []string
	for _, name := range names {
		if IsFile(dir, name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// replacementDirs returns the directories that replace directives name by a relative path.
func replacementDirs(dir string, directives []*modfile.Replace) []string {
	var dirs []string
	for _, directive := range directives {
		if strings.HasPrefix(directive.New.Path, ".") {
			dirs = append(dirs, filepath.Join(dir, directive.New.Path))
		}
	}
	return dirs
}

// importsModule reports whether any import path belongs to the module in moduleDir.
func importsModule(imports []string, moduleDir string) bool {
	goMod, _ := os.ReadFile(filepath.Join(moduleDir, "go.mod")) // The go command reports a missing file.
	prefix := modfile.ModulePath(goMod) + "/"
	return slices.ContainsFunc(imports, func(path string) bool { return strings.HasPrefix(path+"/", prefix) })
}

// importsBelow returns the import paths in the Go files at or below dir. It skips files that it cannot parse, which the build reports.
func importsBelow(dir string) []string {
	var imports []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "node_modules" || entry.Name() == "vendor" {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		if file, _ := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly); file != nil {
			for _, spec := range file.Imports {
				imports = append(imports, strings.Trim(spec.Path.Value, "\"`"))
			}
		}
		return nil
	})
	return imports
}
