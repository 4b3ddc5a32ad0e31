//go:build unix

package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

func init() { recipes["python"] = buildPython }

// buildPython installs a Python project's dependencies beside its code, and compiles all modules to bytecode.
func buildPython(b *build) error {
	requirementArgs, err := b.pipRequirementArgs()
	if err != nil || len(requirementArgs) == 0 {
		return err
	}
	b.setDefaultVariable("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	b.setDefaultVariable("PIP_ROOT_USER_ACTION", "ignore")
	// The target is the source directory, because both Fission's and Stoke's Python runtimes look for libraries there.
	pipInstall := []string{"python3", "-m", "pip", "install", "--no-input", "--no-compile", "--target", "."}
	if err := b.run(append(pipInstall, requirementArgs...)...); err != nil {
		return err
	}
	// A running function cannot cache bytecode in its read-only directory, so a module that is not compiled now is compiled at every cold start.
	// Compile errors are ignored. A broken file may never be imported, and if it is, the import reports the error.
	_ = b.execute("python3", io.Discard, []string{"python3", "-m", "compileall", "-qq", "-f", "--invalidation-mode", "unchecked-hash", "."})
	return nil
}

// A pyproject holds the fields of a pyproject.toml that declare dependencies.
type pyproject struct {
	Project struct{ Dependencies, Dynamic []string }
	Tool    struct {
		Poetry struct{ Dependencies map[string]any }
	}
}

// requirements returns the project's dependencies as lines of a pip requirements file.
func (p *pyproject) requirements() ([]string, error) {
	if len(p.Tool.Poetry.Dependencies) == 0 && slices.Contains(p.Project.Dynamic, "dependencies") {
		// Only the project's build backend can compute dynamic dependencies, so pip must install the project itself.
		return []string{"."}, nil
	}
	if len(p.Project.Dependencies) > 0 {
		return p.Project.Dependencies, nil
	}
	return convertPoetryDependencies(p.Tool.Poetry.Dependencies)
}

// pipRequirementArgs returns the arguments for 'pip install' that name the source's dependencies.
// It uses requirements.txt if the source has that file. Otherwise it generates requirement files from pyproject.toml and any lock file.
// It returns no arguments if there is nothing to install.
func (b *build) pipRequirementArgs() ([]string, error) {
	if b.hasFile("requirements.txt") {
		return []string{"-r", "requirements.txt"}, nil
	}
	var project pyproject
	if err := b.readTOML("pyproject.toml", &project); err != nil {
		return nil, err
	}
	pins, err := b.readPinnedVersions()
	if err != nil {
		return nil, err
	}
	requirements, err := project.requirements()
	if err != nil || len(requirements) == 0 {
		return nil, err
	}
	var args []string
	if len(pins) > 0 {
		if err := writeLines(b.path("pins.txt"), pins); err != nil {
			return nil, err
		}
		args = append(args, "-c", b.path("pins.txt"))
	}
	if err := writeLines(b.path("dependencies.txt"), requirements); err != nil {
		return nil, err
	}
	return append(args, "-r", b.path("dependencies.txt")), nil
}

func writeLines(path string, lines []string) error {
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644)
}

// A lockedPackage is an entry in a Python lock file.
type lockedPackage struct {
	Name, Version string
	Source        lockedSource
}

// A lockedSource is the origin of a locked package. It is the zero value for a package from a package index.
type lockedSource struct{ Editable, Virtual, Directory, Git string }

// readPinnedVersions returns the versions in the source's lock file, as pip constraints.
// It reads the lock files of pip, uv, Poetry and PDM, and uses the first file that lists any packages.
func (b *build) readPinnedVersions() ([]string, error) {
	for _, name := range []string{"pylock.toml", "uv.lock", "poetry.lock", "pdm.lock"} {
		var lock struct{ Package, Packages []lockedPackage }
		if err := b.readTOML(name, &lock); err != nil {
			return nil, err
		}
		if packages := slices.Concat(lock.Package, lock.Packages); len(packages) > 0 {
			return pinVersions(packages), nil
		}
	}
	return nil, nil
}

// pinVersions returns a NAME==VERSION constraint for each locked package that comes from a package index.
func pinVersions(packages []lockedPackage) []string {
	var pins []string
	for _, pkg := range packages {
		// A package may be locked at different versions for different platforms. Such a package is not pinned, so pip chooses its version.
		hasSeveralVersions := slices.ContainsFunc(packages, func(other lockedPackage) bool {
			return other.Name == pkg.Name && other.Version != pkg.Version
		})
		isFromIndex := pkg.Source == lockedSource{}
		if pkg.Version != "" && isFromIndex && !hasSeveralVersions {
			pins = append(pins, pkg.Name+"=="+pkg.Version)
		}
	}
	return pins
}

// readTOML decodes a TOML file in the working directory. A missing file is not an error.
func (b *build) readTOML(name string, into any) error {
	if _, err := toml.DecodeFile(filepath.Join(b.workDir, name), into); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
