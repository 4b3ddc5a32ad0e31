//go:build unix

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
)

// This file translates the files of uv, Poetry, PDM and pipenv for pip, for a server that lacks the project's own tool.
// pip asks its index for every name, so a package that the project takes from elsewhere must be translated exactly, or refused.

// A translation is a project's dependencies in pip's terms.
type translation struct {
	// requirements are the lines of a requirements file, and pins are those of a constraints file.
	requirements, pins []string
	// pathRequirements maps the normalized name of each package that comes from a path to the line that installs it.
	pathRequirements map[string]string
	// index is the URL of the only index that the project uses, if that is not the default.
	index string
	// unsupported says what pip cannot do as the project asks, or is empty.
	unsupported string
	// hasUnsupportedSource is set if what is unsupported is where a package comes from.
	hasUnsupportedSource bool
	// sourcedNames are the normalized names of the packages that do not come from the default index. "" stands for every package.
	sourcedNames []string

	// trustedIndex is the operator's index, which a project may name too.
	trustedIndex string
}

// refuseSource records that pip cannot take a package from where the project says. An empty name stands for every package.
func (t *translation) refuseSource(name, format string, args ...any) {
	t.sourcedNames = append(t.sourcedNames, codebase.RequiredName(name))
	if !t.hasUnsupportedSource {
		t.unsupported = fmt.Sprintf(format, args...)
		t.hasUnsupportedSource = true
	}
}

func (p *pythonProject) translate() (*translation, error) {
	t := &translation{pathRequirements: map[string]string{}, trustedIndex: p.env["PIP_INDEX_URL"]}
	if err := t.addSourcesOf(p.workDir, p.topDir, nil); err != nil {
		return nil, err
	}
	if p.isUVMember {
		t.refuseSource("", "the project is a member of a uv workspace, whose root says where packages come from")
	}
	declared := &p.pyproject.Project
	poetry := p.pyproject.Tool.Poetry.Dependencies
	switch {
	case len(declared.Dependencies) > 0:
		t.requirements = slices.Clone(declared.Dependencies)
	case len(poetry) > 0:
		t.addTable("pyproject.toml", poetry, convertPoetryConstraint)
	case slices.Contains(declared.Dynamic, "dependencies") || p.hasSetupRequirements():
		// Only the project's build backend can compute these dependencies, so pip must install the project itself.
		t.requirements = []string{"-e ."}
	default:
		t.addPipfile(&p.pipfile, p.workDir)
	}
	if p.hasScripts() && !slices.Contains(t.requirements, "-e .") {
		t.requirements = append(t.requirements, "-e .")
	}
	return t, t.addLockFile(p.workDir)
}

// pinsEverySource matches a requirements file that leaves the default index no way to supply another package than the intended one.
var pinsEverySource = regexp.MustCompile(`(?m)^[^#\n]*(--hash|--no-index|(^|\s)(--index-url|-i)[\s=])`)

// isHonouredBy reports whether pip, given a requirements file, would take each package from where the project says.
func (t *translation) isHonouredBy(requirements string) bool {
	if pinsEverySource.MatchString(requirements) {
		return true
	}
	hasSource := map[string]bool{}
	for line := range strings.Lines(requirements) {
		line = strings.TrimSpace(strings.TrimPrefix(line, "-e "))
		if strings.HasPrefix(line, "./") || strings.HasPrefix(line, "../") {
			hasSource[codebase.RequiredName(filepath.Base(line))] = true
		} else if strings.Contains(line, " @ ") {
			hasSource[codebase.RequiredName(line)] = true
		}
	}
	return !slices.ContainsFunc(t.sourcedNames, func(name string) bool { return name == "" || !hasSource[name] })
}

// hasSetupRequirements reports whether only setuptools' own files list the project's dependencies.
func (p *pythonProject) hasSetupRequirements() bool {
	return !p.hasFile("Pipfile") && slices.ContainsFunc([]string{"setup.py", "setup.cfg"}, func(name string) bool {
		text, _ := codebase.ReadText(p.workDir, name) // A file that cannot be read lists nothing.
		return strings.Contains(text, "install_requires")
	})
}

// uvSourceSettings are uv's settings that change which package a name stands for.
var uvSourceSettings = []string{"index", "index-url", "extra-index-url", "find-links", "no-index", "override-dependencies", "constraint-dependencies"}

// addSourcesOf records where the project in dir takes its packages from. It also reads each project that is such a source.
func (t *translation) addSourcesOf(dir, top string, dependents []string) error {
	if slices.Contains(dependents, dir) || !codebase.Contains(top, dir) {
		return nil
	}
	var project codebase.Pyproject
	var uvSettings map[string]any
	if err := errors.Join(codebase.ReadTOML(dir, "pyproject.toml", &project), codebase.ReadTOML(dir, "uv.toml", &uvSettings)); err != nil {
		return err
	}
	for _, name := range uvSourceSettings {
		if project.Tool.UV[name] != nil || uvSettings[name] != nil {
			t.refuseSource("", "the project has uv's setting %s", name)
		}
	}
	for _, index := range slices.Concat(project.Tool.Poetry.Source, project.Tool.PDM.Source) {
		if !t.isDefaultIndex(index.URL) {
			t.refuseSource("", "pyproject.toml takes packages from the source %s", index.Name)
		}
	}

	for _, table := range []map[string]any{project.UVSources(), project.Tool.Poetry.Dependencies} {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			path := t.addSource("pyproject.toml", dir, name, table[name])
			if path == "" {
				continue
			}
			if err := t.addSourcesOf(path, top, append(dependents, dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// sourceKeys are the keys with which a dependency says that it does not come from the default index.
var sourceKeys = []string{"index", "source", "git", "url", "file", "workspace", "hg", "svn", "bzr"}

// addSource records where one dependency comes from, and returns its absolute path if it comes from a path.
func (t *translation) addSource(file, dir, name string, declaration any) string {
	if alternatives, isList := declaration.([]any); isList {
		for _, alternative := range alternatives {
			if t.addSource(file, dir, name, alternative) != "" {
				t.refuseSource(name, "%s takes %s from one of several places", file, name)
			}
		}
	}
	details, _ := declaration.(map[string]any)
	for _, key := range sourceKeys {
		if details[key] != nil && !strings.EqualFold(fmt.Sprint(details[key]), "pypi") {
			t.refuseSource(name, "%s says where %s comes from, with the key %s", file, name, key)
		}
	}
	path, _ := details["path"].(string)
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	line := path
	if details["editable"] == true || details["develop"] == true {
		line = "-e " + path
	}
	t.pathRequirements[codebase.RequiredName(name)] = line
	t.sourcedNames = append(t.sourcedNames, codebase.RequiredName(name))
	return path
}

func (t *translation) isDefaultIndex(url string) bool {
	url = strings.TrimSuffix(url, "/")
	return slices.Contains([]string{"", "https://pypi.org/simple", "https://pypi.python.org/simple", strings.TrimSuffix(t.trustedIndex, "/")}, url)
}

// addPipfile adds a Pipfile's packages. pip can honour its sources only if there is one.
func (t *translation) addPipfile(pipfile *codebase.Pipfile, dir string) {
	for _, source := range pipfile.Source {
		switch {
		case t.isDefaultIndex(source.URL):
		case len(pipfile.Source) == 1:
			t.index = source.URL
			t.sourcedNames = append(t.sourcedNames, "")
		default:
			t.refuseSource("", "Pipfile takes packages from several sources, such as %s", source.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pipfile.Packages)) {
		if details, _ := pipfile.Packages[name].(map[string]any); len(pipfile.Source) == 1 && details["index"] == pipfile.Source[0].Name {
			delete(details, "index")
		}
		t.addSource("Pipfile", dir, name, pipfile.Packages[name])
	}
	t.addTable("Pipfile", pipfile.Packages, func(constraint string) string { return strings.TrimPrefix(constraint, "*") })
}

// addTable adds the requirements in a table of Poetry or pipenv. It skips optional dependencies, and the constraint on Python's version.
func (t *translation) addTable(file string, table map[string]any, convertConstraint func(string) string) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		// A dependency is either a version string or a table with a version key.
		details, _ := table[name].(map[string]any)
		version, isString := table[name].(string)
		if !isString {
			version, _ = details["version"].(string)
		}
		if name == "python" || details["optional"] == true {
			continue
		}
		if (!isString && details == nil) || strings.Contains(version, "|") {
			t.unsupported = cmp.Or(t.unsupported, fmt.Sprintf("%s gives alternatives for the version of %s", file, name))
		}
		requirement := name
		if extras, ok := details["extras"].([]any); ok {
			requirement += strings.ReplaceAll(fmt.Sprint(extras), " ", ",")
		}
		requirement += convertConstraint(strings.TrimSpace(version))
		if markers := details["markers"]; markers != nil {
			requirement += fmt.Sprint("; ", markers)
		} else if platform := cmp.Or(details["sys_platform"], details["platform"]); platform != nil {
			requirement += platformMarker(fmt.Sprint(platform))
		}
		t.requirements = append(t.requirements, requirement)
	}
}

// platformMarker converts Poetry's "win32", or pipenv's "== 'win32'", to a marker.
func platformMarker(platform string) string {
	if !strings.Contains(platform, "=") {
		platform = "== '" + platform + "'"
	}
	return "; sys_platform " + platform
}

var requirementName = regexp.MustCompile(`^\s*([A-Za-z0-9][\w.-]*)\s*(\[[^\]]*\])?`)

// pipInstaller writes the translation to files, and returns the command that installs from them.
func (t *translation) pipInstaller(b *build) (pythonInstaller, error) {
	paths := maps.Clone(t.pathRequirements)
	var lines []string
	for _, requirement := range t.requirements {
		match := requirementName.FindStringSubmatch(requirement)
		if match != nil && paths[codebase.RequiredName(match[1])] != "" {
			paths[codebase.RequiredName(match[1])] += match[2] // The path keeps the requirement's extras.
		} else {
			lines = append(lines, requirement)
		}
	}
	lines = append(lines, slices.Sorted(maps.Values(paths))...)
	if len(lines) == 0 {
		return pythonInstaller{}, nil
	}

	installer := pipInstaller("-c", b.path("pins.txt"), "-r", b.path("dependencies.txt"))
	installer.installsOwnCode = slices.Contains(lines, "-e .")
	if t.index != "" {
		// The index is given in the file, where pip expands variables such as a token, and where the log does not show it.
		lines = append(lines, "--index-url "+t.index)
		delete(b.env, "PIP_EXTRA_INDEX_URL")
	}
	return installer, errors.Join(writeLines(b.path("pins.txt"), t.pins), writeLines(b.path("dependencies.txt"), lines))
}

func writeLines(path string, lines []string) error {
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644)
}
