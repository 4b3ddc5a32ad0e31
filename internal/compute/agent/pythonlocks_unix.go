//go:build unix

package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/textfile"
)

// This file reads the versions that a Python project's lock file pins.

// A lockedPackage is an entry in the lock file of pip, uv, Poetry or PDM. Each tool has its own keys for a package's origin.
type lockedPackage struct {
	Name, Version string
	Source        struct{ Registry, Type, URL, Git, Path, Directory, Editable, Virtual string }
	Index, Git    string
	VCS           any
	Path          string
	Directory     any
}

func (p *lockedPackage) isLocal() bool {
	source := &p.Source
	return source.Path+source.Directory+source.Editable+source.Virtual+p.Path != "" || p.Directory != nil || source.Type == "directory" || source.Type == "file"
}

// addLockFile pins the versions in the first lock file that lists any packages.
func (t *translation) addLockFile(dir string) error {
	for _, name := range []string{"pylock.toml", "uv.lock", "poetry.lock", "pdm.lock"} {
		var lock struct{ Package, Packages []lockedPackage }
		if err := codebase.ReadTOML(dir, name, &lock); err != nil {
			return err
		}
		if packages := slices.Concat(lock.Package, lock.Packages); len(packages) > 0 {
			t.addLockedPackages(name, packages)
			return nil
		}
	}
	return t.addPipfileLock(dir)
}

func (t *translation) addLockedPackages(file string, packages []lockedPackage) {
	for _, pkg := range packages {
		if pkg.isLocal() {
			continue
		}
		// A requirement such as "name @ git+URL" names its own source, and pip honours that.
		isDirect := slices.ContainsFunc(t.requirements, func(requirement string) bool {
			name, _, hasURL := strings.Cut(requirement, "@")
			return hasURL && codebase.RequiredName(strings.TrimSpace(name)) == codebase.RequiredName(pkg.Name)
		})
		if isDirect {
			continue
		}
		if pkg.Source.Git+pkg.Git != "" || pkg.VCS != nil || !t.isDefaultIndex(pkg.Source.Registry+pkg.Source.URL+pkg.Index) {
			t.refuseSource(pkg.Name, "%s takes %s from elsewhere than the default index", file, pkg.Name)
		}
		// A package may be locked at different versions for different platforms. Such a package is not pinned, so pip chooses its version.
		hasSeveralVersions := slices.ContainsFunc(packages, func(other lockedPackage) bool { return other.Name == pkg.Name && other.Version != pkg.Version })
		if pkg.Version != "" && !hasSeveralVersions {
			t.pins = append(t.pins, pkg.Name+"=="+pkg.Version)
		}
	}
}

func (t *translation) addPipfileLock(dir string) error {
	if !codebase.IsFile(dir, "Pipfile.lock") {
		return nil
	}
	var lock struct {
		Default map[string]struct{ Version string }
	}
	text, err := textfile.Read(filepath.Join(dir, "Pipfile.lock"))
	if err == nil {
		err = json.Unmarshal(text, &lock)
	}
	if err != nil {
		return fmt.Errorf("cannot read Pipfile.lock: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(lock.Default)) {
		if version := lock.Default[name].Version; version != "" {
			t.pins = append(t.pins, name+version)
		}
	}
	return nil
}
