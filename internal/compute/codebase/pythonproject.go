package codebase

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/stokefn/stoke/internal/textfile"
)

// A Pyproject holds the fields of a pyproject.toml that say what to install, and from where.
type Pyproject struct {
	Project struct {
		Name                  string
		Dependencies, Dynamic []string
		Scripts               map[string]any
	}
	BuildSystem map[string]any `toml:"build-system"`
	Tool        struct {
		// UV holds uv's settings as they are written, because many of them can change where a package comes from.
		UV     map[string]any
		Poetry struct {
			Dependencies, Scripts map[string]any
			Source                []PackageIndex
		}
		PDM struct{ Source []PackageIndex }
	}
}

// A Pipfile holds the fields of pipenv's Pipfile.
type Pipfile struct {
	Source   []PackageIndex
	Packages map[string]any
}

// A PackageIndex is a server from which a project installs Python packages.
type PackageIndex struct{ Name, URL string }

// UVSources returns the table tool.uv.sources, which maps a package's name to the place that it comes from.
func (p *Pyproject) UVSources() map[string]any {
	sources, _ := p.Tool.UV["sources"].(map[string]any)
	return sources
}

// ReadTOML decodes a TOML file in dir. A missing file is not an error.
// The server must not call it on a user's file, because the parser's memory has no bound.
func ReadTOML(dir, name string, into any) error {
	if !IsFile(dir, name) {
		return nil
	}
	text, err := textfile.Read(filepath.Join(dir, name))
	if err == nil {
		err = toml.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// PythonLocalPaths returns the files and directories that the Python project in dir names by a relative path, or needs from its workspace.
func PythonLocalPaths(dir string) ([]string, error) {
	paths, err := RequirementPaths(dir, "requirements.txt")
	if err != nil {
		return nil, err
	}
	var project Pyproject
	if err := ReadTOML(dir, "pyproject.toml", &project); err != nil {
		return nil, err
	}
	var pipfile Pipfile
	if err := ReadTOML(dir, "Pipfile", &pipfile); err != nil {
		return nil, err
	}
	for _, table := range []map[string]any{project.UVSources(), project.Tool.Poetry.Dependencies, pipfile.Packages} {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			details, _ := table[name].(map[string]any)
			if path, _ := details["path"].(string); path != "" && !filepath.IsAbs(path) {
				paths = append(paths, filepath.Join(dir, path))
			}
		}
	}
	if workspace := FindUVWorkspace(dir); workspace != nil {
		paths = append(paths, workspace.pathsNeededBy(&project)...)
	}
	return paths, nil
}

var (
	// includeLine matches a line of a requirements file that names another such file.
	includeLine = regexp.MustCompile(`^(?:-[rc]|--requirement|--constraint)[\s=]*([^\s:]+)(?:\s|$)`)
	// localPathLine matches a line of a requirements file that installs from a relative path.
	localPathLine = regexp.MustCompile(`^(?:(?:-[ef]|--editable|--find-links)[\s=]*|[\w.\[\],-]+\s*@\s*)?(?:file:)?(\.[^\s\[;#]*|[\w./-]+\.(?:whl|tar\.gz)\b)`)
)

// RequirementPaths returns the files and directories that a requirements file names by a relative path.
// It also reads the requirements files that the file includes.
func RequirementPaths(dir, name string) ([]string, error) {
	var paths []string
	files := []string{filepath.Join(dir, name)}
	for i := 0; i < len(files); i++ {
		text, err := ReadText(dir, Relative(dir, files[i]))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			// pip finds an included file from the file that names it, and a package from the working directory.
			if match := includeLine.FindStringSubmatch(line); match != nil && !filepath.IsAbs(match[1]) {
				included := filepath.Join(filepath.Dir(files[i]), match[1])
				if !slices.Contains(files, included) {
					files = append(files, included)
				}
			} else if match := localPathLine.FindStringSubmatch(line); match != nil && !filepath.IsAbs(match[1]) {
				paths = append(paths, filepath.Join(dir, match[1]))
			}
		}
	}
	return append(files[1:], paths...), nil
}
